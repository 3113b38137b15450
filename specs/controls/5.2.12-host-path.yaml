# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.2.12
benchmark: CIS Kubernetes Benchmark
title: No hostPath volumes
category: pod security
requirement: No pod has a hostPath volume.
kinds: pods
check:
  cel: pod.?volumes.orValue([]).all(volume, !has(volume.hostPath))
examples:
  fail:
    - pod: {volumes: [&cache {name: cache, emptyDir: {}}, {name: scratch, hostPath: {path: /var/tmp}}]}
    - pod: {volumes: [{name: spool, hostPath: {path: /var/spool}}, *cache]}
  pass:
    - {}
    - pod: {volumes: [*cache, {name: data, configMap: {name: settings}}]}
may_change: [volumes, volumeMounts]
solution:
  fix:
    pod: >-
      {'volumes': pod.volumes.filter(volume, has(volume.hostPath))
        .map(volume, {'name': volume.name, 'hostPath': null, 'emptyDir': {}})}
  rego: |
    violates(obj) if {
      some volume in pod(obj).volumes
      volume.hostPath
    }
  kyverno:
    pattern: {spec: {=(volumes): [{X(hostPath): "null"}]}}
