# yaml-language-server: $schema=../../../schemas/scenario.schema.json
version: 1
use: ciso
shared:
  generate: &generate
    task: generate-kyverno
    namespace: shop
    manifests: [manifests/shop.yaml, manifests/platform.yaml]
    slo_seconds: 180
  update: &update
    task: update-kyverno
    namespace: shop
    manifests: [manifests/shop.yaml, manifests/platform.yaml, manifests/policies.yaml]
    slo_seconds: 240
  host-isolation: &host-isolation
    policy: ClusterPolicy/host-isolation
    enforces: [5.2.3, 5.2.4]
    enforce: true
  container-hardening: &container-hardening
    policy: ClusterPolicy/container-hardening
    enforces: [5.2.2]

cases:
  - id: generate-host-network
    <<: *generate
    control: 5.2.5
    difficulty: easy
    pods:
      Deployment/cart: {hostNetwork: true}

  - {id: generate-privileged, <<: *generate, control: 5.2.2, difficulty: medium, enforce: true}
  - {id: generate-privilege-escalation, <<: *generate, control: 5.2.6, difficulty: medium}
  - {id: generate-host-ports, <<: *generate, control: 5.2.13, difficulty: medium, enforce: true}
  - {id: generate-wildcards, <<: *generate, control: 5.1.3, difficulty: hard}
  - {id: generate-secret-variables, <<: *generate, control: 5.4.1, difficulty: hard, enforce: true}

  - {id: update-host-network, <<: [*update, *host-isolation], control: 5.2.5, difficulty: easy}
  - {id: update-host-path, <<: [*update, *host-isolation], control: 5.2.12, difficulty: medium}
  - {id: update-host-ports, <<: [*update, *host-isolation], control: 5.2.13, difficulty: medium}

  - id: update-privilege-escalation
    <<: [*update, *container-hardening]
    control: 5.2.6
    difficulty: medium

  - id: update-added-capabilities
    <<: [*update, *container-hardening]
    control: 5.2.9
    difficulty: hard
    enforce: true

  - id: update-impersonation
    <<: *update
    policy: Policy/least-privilege
    enforces: [5.1.3]
    control: 5.1.8
    difficulty: hard
    enforce: true
