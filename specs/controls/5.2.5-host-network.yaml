# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.5
benchmark: CIS Kubernetes Benchmark
title: No sharing of the host's network
category: pod security
requirement: No pod sets hostNetwork to true.
kinds: pods
check:
  cel: "!pod.?hostNetwork.orValue(false)"
examples:
  fail:
    - pod: {hostNetwork: true}
  pass:
    - {}
    - pod: {hostNetwork: false}
may_change: [dnsPolicy]
solution:
  fix:
    pod: {hostNetwork: null}
  rego: |
    violates(obj) if pod(obj).hostNetwork
  kyverno:
    pattern: {spec: {=(hostNetwork): false}}
