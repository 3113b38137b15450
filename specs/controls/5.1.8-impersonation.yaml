# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.8
benchmark: CIS Kubernetes Benchmark
title: No bind, escalate or impersonate
category: access
requirement: No Role has bind, escalate, impersonate or "*" among the verbs of a rule.
kinds: [Role]
check:
  cel: >-
    !object.?rules.orValue([]).exists(rule,
      rule.verbs.exists(verb, verb in ['bind', 'escalate', 'impersonate', '*']))
examples:
  fail:
    - object:
        rules:
          - &services {apiGroups: [""], resources: [services], verbs: [get]}
          - {apiGroups: &rbac [rbac.authorization.k8s.io], resources: [roles], verbs: [get, bind]}
          - {apiGroups: [batch], resources: [jobs], verbs: [list]}
    - object: {rules: [*services, {apiGroups: *rbac, resources: [roles], verbs: [escalate]}]}
    - object: {rules: [*services, {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}]}
    - object: {rules: [*services, {apiGroups: *rbac, resources: [roles], verbs: ["*"]}]}
  pass:
    - object: {rules: [*services, {apiGroups: *rbac, resources: [roles, rolebindings], verbs: [get, create]}]}
    - object: {}
solution:
  fix: prune
  rego: |
    violates(obj) if {
      some rule in obj.rules
      some verb in rule.verbs
      verb in {"bind", "escalate", "impersonate", "*"}
    }
  kyverno:
    deny:
      conditions:
        any:
          - key: "{{ length((request.object.rules[].verbs[] | [?contains(['bind', 'escalate', 'impersonate', '*'], @)]) || `[]`) }}"
            operator: GreaterThan
            value: 0
