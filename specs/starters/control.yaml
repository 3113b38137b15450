# yaml-language-server: $schema=../../schemas/control.schema.json
# A control of your own. With `controls: PATH` in a `ciso` entry, it gives three scenarios:
# assess-<id>, fix-<id> and generate-<id>.
# Try it: nfrspec run ciso-local --set scenarios.0.controls={} --scenario "*-own-1"
version: 1
id: own-1
title: Images are always pulled
# All that the agent is told of the check, so state the whole rule.
requirement: Every container sets imagePullPolicy to Always.
kinds: pods # Everything that runs pods. Or a list, such as [Service].

# True if an object complies. It sees `object`, its pod spec `pod`, and all its `containers`.
# Or give `rego`, in the form of the solution below.
check:
  cel: containers.all(c, c.?imagePullPolicy.orValue('') == 'Always')

# The check is proved on these, and violations and hidden cases are drawn from them. Each has
# fields of a `pod` and of one `container`, or for other kinds those of the `object`.
examples:
  pass:
    - container: {imagePullPolicy: Always}
  fail:
    - container: {imagePullPolicy: IfNotPresent}
    - container: {imagePullPolicy: Never}
    - {}

# What the oracle and the baselines do. `nfrspec audit` proves it.
solution:
  fix:
    container: {imagePullPolicy: Always} # a patch for each container that is at fault
  rego: |
    violates(obj) if {
      some c in containers(obj)
      object.get(c, "imagePullPolicy", "") != "Always"
    }
  kyverno:
    pattern:
      spec:
        containers: &each [{imagePullPolicy: Always}]
        =(initContainers): *each
        =(ephemeralContainers): *each
