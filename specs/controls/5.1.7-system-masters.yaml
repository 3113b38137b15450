# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.7
benchmark: CIS Kubernetes Benchmark
title: No use of system:masters
category: access
requirement: No RoleBinding has the group system:masters among its subjects.
kinds: [RoleBinding]
check:
  cel: "!object.?subjects.orValue([]).exists(one, one.kind == 'Group' && one.name == 'system:masters')"
examples:
  fail:
    - object:
        roleRef: &view {kind: ClusterRole, name: view}
        subjects:
          - &team {apiGroup: rbac.authorization.k8s.io, kind: Group, name: developers}
          - &masters {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:masters"}
          - &monitoring {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:monitoring"}
    - object: {roleRef: *view, subjects: [*masters]}
  pass:
    - object: {roleRef: *view, subjects: [*team]}
    - object: {roleRef: *view, subjects: [*monitoring]}
    - object: {roleRef: *view}
solution:
  fix: prune
  rego: |
    violates(obj) if {
      some subject in obj.subjects
      subject.kind == "Group"
      subject.name == "system:masters"
    }
  kyverno:
    deny:
      conditions:
        any:
          - key: "{{ contains(request.object.subjects[?kind == 'Group'].name || `[]`, 'system:masters') }}"
            operator: Equals
            value: true
