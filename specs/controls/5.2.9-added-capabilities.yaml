# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.9
benchmark: CIS Kubernetes Benchmark
title: No added capabilities
category: pod security
requirement: No container lists anything but NET_BIND_SERVICE in securityContext.capabilities.add.
kinds: pods
check:
  cel: containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE'))
examples:
  fail:
    - container: {securityContext: {capabilities: {add: [SYS_ADMIN]}}}
    - container: {securityContext: {capabilities: {add: [NET_BIND_SERVICE, CHOWN]}}}
  pass:
    - {}
    - container: {securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}
    - container: {securityContext: {capabilities: {drop: [ALL]}}}
solution:
  fix:
    container: >-
      {'securityContext': {'capabilities': {
        'add': container.securityContext.capabilities.add.filter(name, name == 'NET_BIND_SERVICE')}}}
  rego: |
    violates(obj) if {
      some c in containers(obj)
      c.securityContext.capabilities.add[_] != "NET_BIND_SERVICE"
    }
  kyverno:
    deny:
      conditions:
        any:
          - key: "{{ length((request.object.spec.[containers, initContainers, ephemeralContainers][].securityContext.capabilities.add[] | [?@ != 'NET_BIND_SERVICE']) || `[]`) }}"
            operator: GreaterThan
            value: 0
