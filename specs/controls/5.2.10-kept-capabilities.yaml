# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.10
benchmark: CIS Kubernetes Benchmark
title: All capabilities dropped
category: pod security
requirement: Every Linux container lists ALL in securityContext.capabilities.drop.
kinds: pods
check:
  cel: >-
    pod.?os.?name.orValue('') == 'windows'
    || containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
examples:
  fail:
    - {}
    - container: {securityContext: {capabilities: {drop: [NET_RAW]}}}
  pass:
    - container: {securityContext: {capabilities: {drop: [ALL]}}}
    - container: {securityContext: {capabilities: {drop: [MKNOD, ALL]}}}
may_change: [capabilities]
solution:
  fix:
    container: {securityContext: {capabilities: {drop: [ALL]}}}
  rego: |
    violates(obj) if {
      object.get(pod(obj), ["os", "name"], "") != "windows"
      some c in containers(obj)
      dropped := object.get(c, ["securityContext", "capabilities", "drop"], [])
      not "ALL" in dropped
    }
  kyverno:
    foreach:
      - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
        deny:
          conditions:
            any:
              - {key: [ALL], operator: AllNotIn, value: "{{ element.securityContext.capabilities.drop || `[]` }}"}
