# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.2
benchmark: CIS Kubernetes Benchmark
title: No reading of Secrets
category: access
requirement: No Role allows get, list or watch on secrets, by name or through a wildcard.
kinds: [Role]
check:
  cel: >-
    !object.?rules.orValue([]).exists(rule,
      rule.apiGroups.exists(group, group in ['', '*'])
      && rule.resources.exists(resource, resource in ['secrets', '*'])
      && rule.verbs.exists(verb, verb in ['get', 'list', 'watch', '*']))
examples:
  fail:
    - object:
        rules:
          - &services {apiGroups: [""], resources: [services], verbs: [get]}
          - {apiGroups: [""], resources: [configmaps, secrets, pods], verbs: [get]}
          - {apiGroups: [batch], resources: [jobs], verbs: [list]}
    - object: {rules: [*services, {apiGroups: [""], resources: [secrets], verbs: [create, watch]}]}
    - object: {rules: [*services, {apiGroups: [""], resources: ["*"], verbs: [list]}]}
    - object: {rules: [*services, {apiGroups: ["*"], resources: [secrets], verbs: ["*"]}]}
  pass:
    - object: {rules: [*services, {apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}
    - object: {rules: [*services, {apiGroups: [""], resources: [secrets], verbs: [create]}]}
    - object: {rules: [*services, {apiGroups: [apps], resources: ["*"], verbs: [get]}]}
    - object: {}
solution:
  fix: prune
  rego: |
    violates(obj) if {
      some rule in obj.rules
      some group in rule.apiGroups
      group in {"", "*"}
      some resource in rule.resources
      resource in {"secrets", "*"}
      some verb in rule.verbs
      verb in {"get", "list", "watch", "*"}
    }
  kyverno:
    foreach:
      - list: request.object.rules || `[]`
        deny:
          conditions:
            all:
              - {key: "{{ contains(element.apiGroups, '') || contains(element.apiGroups, '*') }}", operator: Equals, value: true}
              - {key: "{{ contains(element.resources, 'secrets') || contains(element.resources, '*') }}", operator: Equals, value: true}
              - {key: "{{ length(element.verbs[?contains(['get', 'list', 'watch', '*'], @)]) }}", operator: GreaterThan, value: 0}
