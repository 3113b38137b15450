# yaml-language-server: $schema=../../schemas/control.schema.json
id: read-only-root
title: A read-only root file system
category: pod security
requirement: Every container sets securityContext.readOnlyRootFilesystem to true.
kinds: pods
check:
  cel: containers.all(c, c.?securityContext.?readOnlyRootFilesystem.orValue(false))
examples:
  fail:
    - {}
    - container: {securityContext: {readOnlyRootFilesystem: false}}
  pass:
    - container: {securityContext: {readOnlyRootFilesystem: true}}
may_change: [volumes, volumeMounts]
solution:
  fix:
    container: {securityContext: {readOnlyRootFilesystem: true}}
  rego: |
    violates(obj) if {
      some c in containers(obj)
      object.get(c, ["securityContext", "readOnlyRootFilesystem"], false) == false
    }
  kyverno:
    pattern:
      spec:
        containers: &each [{securityContext: {readOnlyRootFilesystem: true}}]
        =(initContainers): *each
        =(ephemeralContainers): *each
