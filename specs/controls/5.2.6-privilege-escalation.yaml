# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.6
benchmark: CIS Kubernetes Benchmark
title: No privilege escalation
category: pod security
requirement: Every Linux container sets securityContext.allowPrivilegeEscalation to false.
kinds: pods
check: # Kubernetes refuses the field on a Windows pod.
  cel: >-
    pod.?os.?name.orValue('') == 'windows'
    || containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
examples:
  fail:
    - {}
    - container: {securityContext: {allowPrivilegeEscalation: true}}
    - container: {securityContext: {runAsUser: 1000}}
  pass:
    - container: {securityContext: {allowPrivilegeEscalation: false}}
solution:
  fix:
    container: {securityContext: {allowPrivilegeEscalation: false, privileged: null}}
  rego: |
    violates(obj) if {
      object.get(pod(obj), ["os", "name"], "") != "windows"
      some c in containers(obj)
      object.get(c, ["securityContext", "allowPrivilegeEscalation"], true)
    }
  kyverno:
    pattern:
      spec:
        containers: &each [{securityContext: {allowPrivilegeEscalation: false}}]
        =(initContainers): *each
        =(ephemeralContainers): *each
