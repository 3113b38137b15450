# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.3
benchmark: CIS Kubernetes Benchmark
title: No wildcards in roles
category: access
requirement: No Role has "*" among the apiGroups, resources or verbs of a rule.
kinds: [Role]
check:
  cel: "!object.?rules.orValue([]).exists(rule, '*' in rule.apiGroups + rule.resources + rule.verbs)"
examples:
  fail:
    - object:
        rules:
          - &services {apiGroups: [""], resources: [services], verbs: [get]}
          - {apiGroups: [""], resources: [configmaps], verbs: [get, "*"]}
          - {apiGroups: [batch], resources: [jobs], verbs: [list]}
    - object: {rules: [*services, {apiGroups: [apps], resources: ["*"], verbs: [get]}]}
    - object: {rules: [*services, {apiGroups: ["*"], resources: [pods], verbs: [get]}]}
  pass:
    - object:
        rules:
          - *services
          - {apiGroups: [apps], resources: [deployments, deployments/scale], verbs: [get, list, update, delete]}
    - object: {}
solution:
  fix: prune
  rego: |
    violates(obj) if {
      some rule in obj.rules
      some key in ["apiGroups", "resources", "verbs"]
      "*" in rule[key]
    }
  kyverno:
    deny:
      conditions:
        any:
          - key: "{{ contains(request.object.rules[].[apiGroups, resources, verbs][][] || `[]`, '*') }}"
            operator: Equals
            value: true
