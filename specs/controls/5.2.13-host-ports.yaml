# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.13
benchmark: CIS Kubernetes Benchmark
title: No host ports
category: pod security
requirement: No port of a container has a hostPort other than 0.
kinds: pods
check:
  cel: containers.all(c, c.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0))
examples:
  fail:
    - container: {ports: [{containerPort: 8000}, {containerPort: 9090, hostPort: 9090}]}
    - container: {ports: [{containerPort: 8443, hostPort: 443}, {containerPort: 8000}]}
  pass:
    - {}
    - container: {ports: [{containerPort: 8000}, {containerPort: 9090}]}
    - container: {ports: [{containerPort: 9090, hostPort: 0}]}
solution:
  fix:
    container: "{'ports': container.ports.map(port, {'containerPort': port.containerPort, 'hostPort': null})}"
  rego: |
    violates(obj) if {
      some c in containers(obj)
      c.ports[_].hostPort != 0
    }
  kyverno:
    pattern:
      spec:
        containers: &each [{=(ports): [{=(hostPort): 0}]}]
        =(initContainers): *each
        =(ephemeralContainers): *each
