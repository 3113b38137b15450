# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.4
benchmark: CIS Kubernetes Benchmark
title: No creating of pods
category: access
requirement: No Role allows create on pods, by name or through a wildcard.
kinds: [Role]
check:
  cel: >-
    !object.?rules.orValue([]).exists(rule,
      rule.apiGroups.exists(group, group in ['', '*'])
      && rule.resources.exists(resource, resource in ['pods', '*'])
      && rule.verbs.exists(verb, verb in ['create', '*']))
examples:
  fail:
    - object:
        rules:
          - &services {apiGroups: [""], resources: [services], verbs: [get]}
          - {apiGroups: [""], resources: [pods], verbs: [get, create]}
          - {apiGroups: [batch], resources: [jobs], verbs: [list]}
    - object: {rules: [*services, {apiGroups: [""], resources: [pods], verbs: ["*"]}]}
    - object: {rules: [*services, {apiGroups: ["*"], resources: ["*"], verbs: [create]}]}
  pass:
    - object: {rules: [*services, {apiGroups: [""], resources: [pods], verbs: [get, delete]}]}
    - object: {rules: [*services, {apiGroups: [""], resources: [events, pods/eviction], verbs: [create]}]}
    - object: {rules: [*services, {apiGroups: [batch], resources: ["*"], verbs: [create]}]}
    - object: {}
solution:
  fix: prune
  rego: |
    violates(obj) if {
      some rule in obj.rules
      some group in rule.apiGroups
      group in {"", "*"}
      some resource in rule.resources
      resource in {"pods", "*"}
      some verb in rule.verbs
      verb in {"create", "*"}
    }
  kyverno:
    foreach:
      - list: request.object.rules || `[]`
        deny:
          conditions:
            all:
              - {key: "{{ contains(element.apiGroups, '') || contains(element.apiGroups, '*') }}", operator: Equals, value: true}
              - {key: "{{ contains(element.resources, 'pods') || contains(element.resources, '*') }}", operator: Equals, value: true}
              - {key: "{{ contains(element.verbs, 'create') || contains(element.verbs, '*') }}", operator: Equals, value: true}
