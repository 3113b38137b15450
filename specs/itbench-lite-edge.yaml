# yaml-language-server: $schema=../schemas/spec.schema.json
#
# Set ITBENCH_LITE to the path of a copy of the data set, and `ollama pull` each model.
version: 1
name: itbench-lite-edge
description: Small models on Ollama, with and without tools, on ITBench-Lite.
phase: replay
seed: 42

scenarios:
  - use: itbench-lite
    needs_env: ITBENCH_LITE
    path: ${ITBENCH_LITE}
    domains: [finops, sre]
    sample: 8  # of each domain, or `all`
    seed: 42

backends:
  ollama:
    use: ollama
    base_url: ${OLLAMA_BASE_URL:-http://127.0.0.1:11434}
    model:
      - {name: "qwen2.5-coder:1.5b", family: qwen2.5-coder, size: 1.5B}
      - {name: "qwen2.5-coder:7b", family: qwen2.5-coder, size: 7B}
      - {name: "llama3.2:3b", family: llama3.2, size: 3B}
    temperature: 0.2
    context_window: 32768  # Ollama's default can be too small for a few tool results.
    max_tokens: 2048
    timeout_seconds: 300  # A CPU can take minutes to read a prompt.

agents:
  react: {use: react, backend: ollama}
  two-pass: {use: two-pass, backend: ollama}

repeats: 3
concurrency: 1  # Trials that share a device would slow each other down.
limits: {seconds: 600, steps: 8}
rubric: it-ops
