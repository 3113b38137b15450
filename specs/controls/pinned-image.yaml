# yaml-language-server: $schema=../../schemas/control.schema.json
id: pinned-image
title: No floating image tags
category: supply chain
requirement: Every container's image has a digest, or a tag that is a full version such as 1.4.2.
kinds: pods
check:
  cel: containers.all(c, c.image.matches('(@sha256:[0-9a-f]{64}|:[0-9]+[.][0-9]+[.][0-9]+)$'))
examples:
  fail:
    - container: {image: "registry.example.com/tools/runner:latest"}
    - container: {image: "registry.example.com:5000/tools/runner"}
    - container: {image: "registry.example.com/tools/runner:2.1"}
  pass:
    - {}
    - container: {image: "registry.example.com/tools/runner:2.1.0"}
    - container: {image: "registry.example.com/tools/runner@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
may_change: [image, imagePullPolicy]
solution: # There is no general fix: the right version is the one that runs.
  rego: |
    violates(obj) if {
      some c in containers(obj)
      image := c.image
      regex.match(`(@sha256:[0-9a-f]{64}|:[0-9]+[.][0-9]+[.][0-9]+)$`, image) == false
    }
  kyverno:
    foreach:
      - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
        deny:
          conditions:
            any:
              - key: "{{ regex_match('(@sha256:[0-9a-f]+|:[0-9]+[.][0-9]+[.][0-9]+)$', element.image) }}"
                operator: Equals
                value: false
