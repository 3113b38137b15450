# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.5
benchmark: CIS Kubernetes Benchmark
title: No token for the default service account
category: access
requirement: The service account named default sets automountServiceAccountToken to false.
kinds: [ServiceAccount]
check:
  cel: object.metadata.name != 'default' || !object.?automountServiceAccountToken.orValue(true)
examples:
  fail:
    - object: {metadata: {name: default}}
    - object: {metadata: {name: default}}
      related: [{kind: ServiceAccount, automountServiceAccountToken: false}]
    - object: {metadata: {name: default}, automountServiceAccountToken: true}
  pass:
    - object: {metadata: {name: default}, automountServiceAccountToken: false}
    - object: {metadata: {name: default}, automountServiceAccountToken: false}
      related: [{kind: ServiceAccount}]
solution:
  fix:
    object: {automountServiceAccountToken: false}
  rego: |
    violates(obj) if {
      obj.metadata.name == "default"
      object.get(obj, "automountServiceAccountToken", true)
    }
