# yaml-language-server: $schema=../../../schemas/scenario.schema.json
version: 1
use: ciso
shared:
  shop: &shop
    task: assess
    namespace: shop
    manifests: [manifests/shop.yaml, manifests/platform.yaml]
    slo_seconds: 180
  role: &role {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}

cases:
  - id: assess-cluster-admin
    <<: *shop
    control: 5.1.1
    difficulty: hard
    objects:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: {name: release-pipeline}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
        subjects: [{kind: ServiceAccount, name: deployer, namespace: shop}]

  - id: assess-secret-access
    <<: *shop
    control: 5.1.2
    difficulty: hard
    objects:
      - <<: *role
        metadata: {name: support}
        rules: [{apiGroups: [""], resources: ["*"], verbs: [get, list]}]

  - id: assess-wildcards
    <<: *shop
    control: 5.1.3
    difficulty: medium

  - id: assess-default-account
    <<: *shop
    control: 5.1.5
    difficulty: easy
    objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}]

  - id: assess-token-mounts
    <<: *shop
    control: 5.1.6
    difficulty: hard
    pods:
      CronJob/invoices: {serviceAccountName: deployer}

  - id: assess-system-masters
    <<: *shop
    control: 5.1.7
    difficulty: easy

  - id: assess-privileged
    <<: *shop
    control: 5.2.2
    difficulty: medium
    pods:
      Deployment/cart:
        initContainers:
          - {name: migrate, securityContext: {privileged: true, allowPrivilegeEscalation: true}}

  - id: assess-host-pid
    <<: *shop
    control: 5.2.3
    difficulty: easy

  - id: assess-host-network
    <<: *shop
    control: 5.2.5
    difficulty: medium
    pods:
      Deployment/storefront: {hostNetwork: true}
    exempt: [Deployment/storefront]

  - id: assess-privilege-escalation
    <<: *shop
    control: 5.2.6
    difficulty: medium
    pods:
      Deployment/cart:
        containers: [{name: metrics, securityContext: {allowPrivilegeEscalation: null}}]

  - id: assess-root
    <<: *shop
    control: 5.2.7
    difficulty: hard
    pods:
      StatefulSet/orders:
        containers: [{name: postgres, securityContext: {runAsNonRoot: false, runAsUser: 0}}]

  - id: assess-host-path
    <<: *shop
    control: 5.2.12
    difficulty: easy
    pods:
      CronJob/invoices: {volumes: [{name: archive, hostPath: {path: /mnt/archive}}]}

  - id: assess-network-policy
    <<: *shop
    control: 5.3.2
    difficulty: medium

  - id: assess-secret-variables
    <<: *shop
    control: 5.4.1
    difficulty: medium
    pods:
      CronJob/invoices: {containers: [{name: export, envFrom: [{secretRef: {name: orders-db}}]}]}
