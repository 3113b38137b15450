# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.2
benchmark: CIS Kubernetes Benchmark
title: No privileged containers
category: pod security
requirement: No container sets securityContext.privileged to true.
kinds: pods
check:
  cel: containers.all(c, !c.?securityContext.?privileged.orValue(false))
examples:
  fail:
    - container: {securityContext: {privileged: true}}
  pass:
    - {}
    - container: {securityContext: {privileged: false}}
    - container: {securityContext: {readOnlyRootFilesystem: true}}
solution:
  fix:
    container: {securityContext: {privileged: false}}
  rego: |
    violates(obj) if {
      some c in containers(obj)
      c.securityContext.privileged
    }
  kyverno:
    pattern:
      spec:
        containers: &each [{=(securityContext): {=(privileged): false}}]
        =(initContainers): *each
        =(ephemeralContainers): *each
