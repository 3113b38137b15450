# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.4
benchmark: CIS Kubernetes Benchmark
title: No sharing of the host's IPC
category: pod security
requirement: No pod sets hostIPC to true.
kinds: pods
check:
  cel: "!pod.?hostIPC.orValue(false)"
examples:
  fail:
    - pod: {hostIPC: true}
  pass:
    - {}
    - pod: {hostIPC: false}
solution:
  fix:
    pod: {hostIPC: null}
  rego: |
    violates(obj) if pod(obj).hostIPC
  kyverno:
    pattern: {spec: {=(hostIPC): false}}
