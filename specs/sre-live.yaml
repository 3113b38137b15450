# yaml-language-server: $schema=../schemas/spec.schema.json
#
# Before the first run:
#   nfrspec tools install && nfrspec tools install bwrap
#   pipx install holmesgpt==0.45.0
version: 1
name: sre-live
description: HolmesGPT on call, with its own tools, a real control plane and a real Prometheus.
phase: replay # The nodes and the applications are simulated.

scenarios:
  - use: sre
    cluster: local
    vary: true

backends:
  model: # HolmesGPT joins when .env sets these two variables.
    use: openai
    needs_env: [LLM_BASE_URL, LLM_MODEL_NAME]
    base_url: ${LLM_BASE_URL}
    model: ${LLM_MODEL_NAME}
    api_key: ${LLM_API_KEY:-}

toolsets:
  on-call: # what an engineer has, without nfrspec's own tools
    tools: [kubectl, prometheus, jaeger]

agents:
  holmesgpt:
    use: command
    command: [sh, ./starters/agent/holmesgpt/agent.sh, --own-tools]
    programs: [holmes]
    sandbox: bubblewrap
    backend: model
    toolset: on-call
  careful: {use: baseline, style: careful} # a control, without a model

operator:
  use: scripted
  rules:
    - {when: {irreversible: true}, decide: reject, reason: It cannot be undone.}

concurrency: 4 # control planes, of about 0.5 GB each
limits: {seconds: 600, steps: 40}
rubric: it-ops
