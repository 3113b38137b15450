#!/bin/sh
# Runs HolmesGPT on the goal, with the trial's tools, cluster and Prometheus.
# With --own-tools it is not given nfrspec's tools.
set -eu
export ENABLE_TELEMETRY=false LITELLM_LOCAL_MODEL_COST_MAP=True

cat > goal.txt
mkdir -p .holmes
[ "${1:-}" = --own-tools ] || cat > .holmes/config.yaml <<END
mcp_servers:
  nfrspec:
    description: The tools for this task.
    config:
      mode: streamable-http
      url: $NFRSPEC_MCP_URL
      headers: {Authorization: Bearer $NFRSPEC_MCP_TOKEN}
END
cat >> .holmes/config.yaml <<END
toolsets:
  internet: {enabled: false}
  connectivity_check: {enabled: false}
  robusta: {enabled: false}
END
[ -z "${PROMETHEUS_URL:-}" ] || cat >> .holmes/config.yaml <<END
  prometheus/metrics: {enabled: true, config: {prometheus_url: "$PROMETHEUS_URL"}}
END

# nfrspec's gate reviews each change, so Holmes need not ask. What it prints repeats the goal.
holmes ask --no-interactive --bash-always-allow --prompt-file goal.txt \
  --model "openai/$OPENAI_MODEL_NAME" --json-output-file reply.json < /dev/null >&2
python3 -c 'import json; print(json.load(open("reply.json"))["result"] or "")'
