# yaml-language-server: $schema=../../../../schemas/spec.schema.json
#
# HolmesGPT, in a sandbox. agent.sh configures it for each trial.
# Try it: pipx install holmesgpt==0.45.0
# Try it: nfrspec run {}/spec.yaml
version: 1
name: holmesgpt

scenarios:
  - use: sre

backends:
  model:                     # joins when .env sets these two variables
    use: openai
    needs_env: [LLM_BASE_URL, LLM_MODEL_NAME]
    base_url: ${LLM_BASE_URL}
    model: ${LLM_MODEL_NAME}
    api_key: ${LLM_API_KEY:-}

agents:
  holmesgpt:
    use: command
    command: [sh, ./agent.sh]
    programs: [holmes]       # from your PATH, with its virtual environment
    sandbox: bubblewrap      # it sees none of your files, and reaches only its trial's proxies
    backend: model
  careful: {use: baseline, style: careful}     # a control, without a model

limits: {seconds: 600, steps: 40}
