# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.4.1
benchmark: CIS Kubernetes Benchmark
title: Secrets as files, not as variables
category: secrets
requirement: No container takes a Secret through env or envFrom. One that needs a Secret mounts it.
advice: >-
  A program that took a secret from the variable NAME reads it instead from the file whose path is
  in the variable NAME_FILE.
kinds: pods
check:
  cel: >-
    containers.all(c,
      c.?env.orValue([]).all(variable, !variable.?valueFrom.?secretKeyRef.hasValue())
      && c.?envFrom.orValue([]).all(source, !has(source.secretRef)))
examples:
  fail:
    - container:
        env:
          - &mode {name: MODE, value: live}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: settings, key: token}}}
    - container: {envFrom: [{secretRef: {name: settings}}, {configMapRef: {name: settings}}]}
  pass:
    - {}
    - container: {env: [*mode, {name: TOKEN, valueFrom: {configMapKeyRef: {name: settings, key: token}}}]}
    - container: {envFrom: [{configMapRef: {name: settings}}]}
    - pod: {volumes: [{name: data, secret: {secretName: settings}}]}
may_change: [env, envFrom, volumes, volumeMounts, command, args]
solution:
  fix:
    pod: >-
      {'volumes': containers.map(c,
          c.?env.orValue([]).map(v, v.?valueFrom.?secretKeyRef.?name.orValue(''))
          + c.?envFrom.orValue([]).map(source, source.?secretRef.?name.orValue('')))
        .flatten().distinct().filter(name, name != '')
        .map(name, {'name': 'secret-' + name, 'secret': {'secretName': name}})}
    container: >-
      cel.bind(taken, container.?env.orValue([]).filter(v, v.?valueFrom.?secretKeyRef.hasValue()),
      cel.bind(sources, container.?envFrom.orValue([]), {
        'env': taken.map(v, dyn({'name': v.name, '$patch': 'delete'})) + taken.map(v, dyn({
          'name': v.name + '_FILE',
          'value': '/run/secrets/' + v.valueFrom.secretKeyRef.name + '/' + v.valueFrom.secretKeyRef.key})),
        ?'envFrom': container.?envFrom.optMap(all, all.filter(source, !has(source.secretRef))),
        'volumeMounts': (taken.map(v, v.valueFrom.secretKeyRef.name)
            + sources.filter(source, has(source.secretRef)).map(source, source.secretRef.name))
          .distinct().map(name, {'name': 'secret-' + name, 'mountPath': '/run/secrets/' + name, 'readOnly': true})}))
  rego: |
    violates(obj) if {
      some c in containers(obj)
      c.env[_].valueFrom.secretKeyRef
    }

    violates(obj) if {
      some c in containers(obj)
      c.envFrom[_].secretRef
    }
  kyverno:
    pattern:
      spec:
        containers: &each
          - =(env): [{=(valueFrom): {X(secretKeyRef): "null"}}]
            =(envFrom): [{X(secretRef): "null"}]
        =(initContainers): *each
        =(ephemeralContainers): *each
