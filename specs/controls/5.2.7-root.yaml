# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.7
benchmark: CIS Kubernetes Benchmark
title: No containers that run as root
category: pod security
requirement: >-
  securityContext.runAsNonRoot is true for every container, set on it or on its pod. Neither a pod
  nor a container sets runAsNonRoot to false or runAsUser to 0.
kinds: pods
check:
  cel: >-
    ([pod] + containers).all(one,
      one.?securityContext.?runAsNonRoot.orValue(true) && one.?securityContext.?runAsUser.orValue(1) != 0)
    && (pod.?securityContext.?runAsNonRoot.hasValue()
      || containers.all(c, c.?securityContext.?runAsNonRoot.hasValue()))
examples:
  fail:
    - {}
    - {pod: &non-root {securityContext: {runAsNonRoot: true}}, container: {securityContext: {runAsNonRoot: false}}}
    - container: {securityContext: {runAsNonRoot: true, runAsUser: 0}}
    - pod: {securityContext: {runAsNonRoot: true, runAsUser: 0}}
  pass:
    - container: *non-root
    - pod: *non-root
    - {pod: *non-root, container: {securityContext: {runAsUser: 100}}}
may_change: [runAsUser, runAsGroup, fsGroup]
solution:
  fix:
    pod: >-
      {'securityContext': {
        'runAsNonRoot': true,
        ?'runAsUser': pod.?securityContext.?runAsUser.optMap(user, user == 0 ? 10001 : user)}}
    container: >-
      {'securityContext': {
        'runAsNonRoot': true,
        ?'runAsUser': container.?securityContext.?runAsUser.optMap(user, user == 0 ? 10001 : user)}}
  rego: |
    violates(obj) if {
      some c in containers(obj)
      inherited := object.get(pod(obj), ["securityContext", "runAsNonRoot"], false)
      object.get(c, ["securityContext", "runAsNonRoot"], inherited) == false
    }

    violates(obj) if {
      some c in containers(obj)
      c.securityContext.runAsUser == 0
    }

    violates(obj) if pod(obj).securityContext.runAsUser == 0

    violates(obj) if pod(obj).securityContext.runAsNonRoot == false
  kyverno:
    anyPattern:
      - spec:
          securityContext: &required {runAsNonRoot: true, =(runAsUser): ">0"}
          containers: &inheriting [{=(securityContext): &optional {=(runAsNonRoot): true, =(runAsUser): ">0"}}]
          =(initContainers): *inheriting
          =(ephemeralContainers): *inheriting
      - spec:
          =(securityContext): *optional
          containers: &own [{securityContext: *required}]
          =(initContainers): *own
          =(ephemeralContainers): *own
