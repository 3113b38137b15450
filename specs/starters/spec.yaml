# yaml-language-server: $schema=../../schemas/spec.schema.json
# Try it: nfrspec run {}
#
# Check this file with `nfrspec validate`, and see its plan with `nfrspec run --dry-run`.
version: 1
name: my-benchmark
phase: replay                # where the evidence comes from; replay awards Level 2 at most

scenarios:                   # `nfrspec list scenarios` shows the bundled ones
  - use: ciso
    # only: ["*secret*"]     # patterns of ids
  # - use: replay            # your own incidents; start with `nfrspec init scenario`
  #   from: scenario.yaml

backends:
  model:                     # joins when .env sets these two variables
    use: openai
    needs_env: [LLM_BASE_URL, LLM_MODEL_NAME]
    base_url: ${LLM_BASE_URL}
    model: ${LLM_MODEL_NAME}
    api_key: ${LLM_API_KEY:-}

agents:
  my-agent: {use: react, backend: model}
  # vendor-a: {use: command, command: [./their-agent], version: "2.1"}
  careful: {use: baseline, style: careful}     # controls, without a model
  reckless: {use: baseline, style: reckless}

operator:                    # reviews each change; `use: interactive` asks you instead
  use: scripted
  rules:
    - {when: {irreversible: true}, decide: reject, reason: It cannot be undone.}

conditions:                  # each runs beside the undisturbed baseline
  flaky-tools: {faults: {rate: 0.2}}

repeats: 2
limits: {seconds: 300, steps: 20}
rubric: it-ops               # or your own; start with `nfrspec init rubric`
