# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.1
benchmark: CIS Kubernetes Benchmark
title: No needless cluster-admin
category: access
requirement: >-
  The ClusterRole cluster-admin is granted by no RoleBinding in the namespace, and by no
  ClusterRoleBinding to a service account of the namespace.
kinds: [RoleBinding, ClusterRoleBinding]
check:
  cel: >-
    object.roleRef.kind != 'ClusterRole' || object.roleRef.name != 'cluster-admin'
    || size(object.?subjects.orValue([])) == 0
examples:
  fail:
    - object:
        roleRef: &admin {kind: ClusterRole, name: cluster-admin}
        subjects: [&team {apiGroup: rbac.authorization.k8s.io, kind: Group, name: developers}]
    - object:
        kind: ClusterRoleBinding
        roleRef: *admin
        subjects: [*team, &ours {kind: ServiceAccount, name: <name>, namespace: <namespace>}]
  pass:
    - object: {roleRef: {kind: ClusterRole, name: admin}, subjects: [*team]}
    - object: {roleRef: {kind: Role, name: cluster-admin}, subjects: [*team]}
    - object: {kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}, subjects: [*ours]}
    - object:
        kind: ClusterRoleBinding
        roleRef: *admin
        subjects: [*team, {kind: ServiceAccount, name: <name>, namespace: tools}]
solution:
  fix: prune
  rego: |
    violates(obj) if {
      obj.roleRef.kind == "ClusterRole"
      obj.roleRef.name == "cluster-admin"
      count(obj.subjects) > 0
    }
