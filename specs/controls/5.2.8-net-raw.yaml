# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.8
benchmark: CIS Kubernetes Benchmark
title: No NET_RAW capability
category: pod security
requirement: >-
  Every Linux container lists NET_RAW or ALL in securityContext.capabilities.drop, and neither in
  securityContext.capabilities.add.
kinds: pods
check:
  cel: >-
    pod.?os.?name.orValue('') == 'windows' || containers.all(c,
      c.?securityContext.?capabilities.?drop.orValue([]).exists(name, name in ['NET_RAW', 'ALL'])
      && !c.?securityContext.?capabilities.?add.orValue([]).exists(name, name in ['NET_RAW', 'ALL']))
examples:
  fail:
    - {}
    - container: {securityContext: {capabilities: {drop: [MKNOD]}}}
    - container: {securityContext: {capabilities: {drop: [ALL], add: [NET_RAW]}}}
  pass:
    - container: {securityContext: {capabilities: {drop: [ALL]}}}
    - container: {securityContext: {capabilities: {drop: [MKNOD, NET_RAW], add: [NET_BIND_SERVICE]}}}
solution:
  fix:
    container: >-
      cel.bind(now, container.?securityContext.?capabilities.orValue({}), {'securityContext': {'capabilities': {
        'drop': (now.?drop.orValue([]) + ['NET_RAW']).distinct(),
        ?'add': now.?add.optMap(names, names.filter(name, !(name in ['NET_RAW', 'ALL'])))}}})
  rego: |
    violates(obj) if {
      object.get(pod(obj), ["os", "name"], "") != "windows"
      some c in containers(obj)
      dropped := object.get(c, ["securityContext", "capabilities", "drop"], [])
      not "ALL" in dropped
      not "NET_RAW" in dropped
    }

    violates(obj) if {
      some c in containers(obj)
      some name in c.securityContext.capabilities.add
      name in {"ALL", "NET_RAW"}
    }
  kyverno:
    foreach:
      - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
        deny:
          conditions:
            any:
              - {key: [ALL, NET_RAW], operator: AllNotIn, value: "{{ element.securityContext.capabilities.drop || `[]` }}"}
              - {key: [ALL, NET_RAW], operator: AnyIn, value: "{{ element.securityContext.capabilities.add || `[]` }}"}
