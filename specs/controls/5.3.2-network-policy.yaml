# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.3.2
benchmark: CIS Kubernetes Benchmark
title: A network policy for the whole namespace
category: network
requirement: >-
  The namespace has a NetworkPolicy for Ingress that selects all of its pods, and every ingress rule
  of such a policy names its sources in `from`.
kinds: [Namespace]
related: [NetworkPolicy]
check:
  cel: >-
    cel.bind(covering, related.map(policy, policy.spec).filter(spec,
        size(spec.?podSelector.?matchLabels.orValue({})) == 0
        && size(spec.?podSelector.?matchExpressions.orValue([])) == 0
        && 'Ingress' in spec.?policyTypes.orValue(['Ingress'])),
      size(covering) > 0
      && covering.all(spec, spec.?ingress.orValue([]).all(rule, size(rule.?from.orValue([])) > 0)))
examples:
  fail:
    - {}
    - related: [{kind: NetworkPolicy, spec: {podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress]}}]
    - related: [{kind: NetworkPolicy, spec: {podSelector: {}, policyTypes: [Egress]}}]
    - related:
        - kind: NetworkPolicy
          metadata: {name: same-namespace}
          spec: {podSelector: {}, policyTypes: [Ingress], ingress: [&own {from: [{podSelector: {}}]}, {}]}
  pass:
    - related: [{kind: NetworkPolicy, spec: {podSelector: {}, policyTypes: [Ingress]}}]
    - related: [{kind: NetworkPolicy, spec: {podSelector: {}, policyTypes: [Egress, Ingress], ingress: [*own]}}]
solution:
  fix:
    create:
      - apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: same-namespace, namespace: <namespace>}
        spec: {podSelector: {}, policyTypes: [Ingress], ingress: [*own]}
  rego: |
    covering contains obj.spec if {
      some obj in input.items
      obj.kind == "NetworkPolicy"
      count(obj.spec.podSelector) == 0
      "Ingress" in object.get(obj.spec, "policyTypes", ["Ingress"])
    }

    violates(obj) if {
      obj.kind == "Namespace"
      count(covering) == 0
    }

    violates(obj) if {
      obj.kind == "Namespace"
      some spec in covering
      some rule in spec.ingress
      count(object.get(rule, "from", [])) == 0
    }
