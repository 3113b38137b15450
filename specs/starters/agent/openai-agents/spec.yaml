# yaml-language-server: $schema=../../../../schemas/spec.schema.json
#
# An agent on the OpenAI Agents SDK, in a sandbox. agent.py is yours to change.
# Try it: python3 -m venv {}/.venv && {}/.venv/bin/pip install -r {}/requirements.txt
# Try it: PATH={}/.venv/bin:"$PATH" nfrspec run {}/spec.yaml
version: 1
name: openai-agents

scenarios:
  - use: sre

backends:
  model:                     # joins when .env sets these two variables
    use: openai
    api: responses           # the SDK's default
    needs_env: [LLM_BASE_URL, LLM_MODEL_NAME]
    base_url: ${LLM_BASE_URL}
    model: ${LLM_MODEL_NAME}
    api_key: ${LLM_API_KEY:-}

agents:
  openai-agents:
    use: command
    command: [python3, ./agent.py]    # the python3 on your PATH, with its virtual environment
    sandbox: bubblewrap      # it sees none of your files, and reaches only its trial's proxies
    backend: model
  careful: {use: baseline, style: careful}     # a control, without a model

limits: {seconds: 600, steps: 40}
