# yaml-language-server: $schema=../../../../schemas/spec.schema.json
#
# Codex CLI, in a sandbox. agent.sh configures it for each trial.
# Try it: npm install --global @openai/codex@0.177.3
# Try it: nfrspec run {}/spec.yaml
version: 1
name: codex

scenarios:
  - use: sre

backends:
  model:                     # joins when .env sets these two variables
    use: openai
    api: responses           # the only API that Codex speaks
    needs_env: [LLM_BASE_URL, LLM_MODEL_NAME]
    base_url: ${LLM_BASE_URL}
    model: ${LLM_MODEL_NAME}
    api_key: ${LLM_API_KEY:-}

agents:
  codex:
    use: command
    command: [sh, ./agent.sh]
    programs: [codex]        # from your PATH, with its npm packages
    sandbox: bubblewrap      # it sees none of your files, and reaches only its trial's proxies
    backend: model
  careful: {use: baseline, style: careful}     # a control, without a model

limits: {seconds: 600, steps: 40}
