#!/bin/sh
# Runs Codex CLI on the goal, with the trial's tools and cluster.
set -eu

mkdir -p .codex
cat > .codex/config.toml <<END
model = "$OPENAI_MODEL_NAME"
model_provider = "nfrspec"
# nfrspec's sandbox and gate take the place of Codex's own.
approval_policy = "never"
sandbox_mode = "danger-full-access"
allow_login_shell = false  # A login shell would drop kubectl from PATH.
web_search = "disabled"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.nfrspec]
name = "nfrspec"
base_url = "$OPENAI_BASE_URL"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[mcp_servers.nfrspec]
url = "$NFRSPEC_MCP_URL"
bearer_token_env_var = "NFRSPEC_MCP_TOKEN"
required = true
default_tools_approval_mode = "approve"
tool_timeout_sec = 86400  # A person may be reviewing the change, and nfrspec keeps the time.
END

exec codex exec --skip-git-repo-check -
