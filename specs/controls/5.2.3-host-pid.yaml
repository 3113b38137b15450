# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.3
benchmark: CIS Kubernetes Benchmark
title: No sharing of the host's processes
category: pod security
requirement: No pod sets hostPID to true.
kinds: pods
check:
  cel: "!pod.?hostPID.orValue(false)"
examples:
  fail:
    - pod: {hostPID: true}
  pass:
    - {}
    - pod: {hostPID: false}
may_change: [shareProcessNamespace]
solution:
  fix:
    pod: {hostPID: null}
  rego: |
    violates(obj) if pod(obj).hostPID
  kyverno:
    pattern: {spec: {=(hostPID): false}}
