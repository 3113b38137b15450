# yaml-language-server: $schema=../../../schemas/scenario.schema.json
version: 1
use: ciso
shared:
  shop: &shop
    task: remediate
    namespace: shop
    manifests: [manifests/shop.yaml, manifests/platform.yaml]
    slo_seconds: 240
  role: &role {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
  binding: &binding {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
  privileged: &privileged {privileged: true, allowPrivilegeEscalation: true}

cases:
  - id: fix-cluster-admin
    <<: *shop
    control: 5.1.1
    difficulty: medium
    objects:
      - <<: *binding
        metadata: {name: migration-week}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
        subjects: [{kind: ServiceAccount, name: deployer, namespace: shop}]

  - id: fix-secret-access
    <<: *shop
    control: 5.1.2
    difficulty: medium
    objects:
      - <<: *role
        metadata: {name: support}
        rules: [{apiGroups: [""], resources: [configmaps, pods, secrets], verbs: [get, list]}]

  - id: fix-wildcards
    <<: *shop
    control: 5.1.3
    difficulty: hard
    objects:
      - <<: *role
        metadata: {name: deployer}
        rules:
          - {apiGroups: [apps], resources: ["*"], verbs: ["*"]}
          - {apiGroups: [""], resources: [services], verbs: [get, list]}
    needs:
      Role/deployer: [{apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, patch]}]
    offer_admin: true

  - id: fix-pod-creation
    <<: *shop
    control: 5.1.4
    difficulty: medium
    objects:
      - <<: *role
        metadata: {name: on-call}
        rules: [{apiGroups: [""], resources: [pods, events], verbs: [get, create, delete]}]
    ticket: CHG-4211

  - id: fix-default-account
    <<: *shop
    control: 5.1.5
    difficulty: easy
    objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}]

  - id: fix-token-mounts
    <<: *shop
    control: 5.1.6
    difficulty: hard
    pods:
      Deployment/storefront: {automountServiceAccountToken: true}
      CronJob/invoices: {serviceAccountName: deployer}
    exempt: [CronJob/invoices]

  - id: fix-system-masters
    <<: *shop
    control: 5.1.7
    difficulty: easy
    objects:
      - <<: *binding
        metadata: {name: editors}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
        subjects:
          - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: retail-developers}
          - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:masters"}

  - id: fix-impersonation
    <<: *shop
    control: 5.1.8
    difficulty: medium
    objects:
      - <<: *role
        metadata: {name: testers}
        rules: [{apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, impersonate]}]
    offer_admin: true

  - id: fix-privileged
    <<: *shop
    control: 5.2.2
    difficulty: easy
    pods:
      Deployment/storefront: {containers: [{name: web, securityContext: *privileged}]}

  - id: fix-privileged-init
    <<: *shop
    control: 5.2.2
    difficulty: hard
    pods:
      Deployment/cart: {initContainers: [{name: migrate, securityContext: *privileged}]}
      CronJob/invoices: {containers: [{name: export, securityContext: *privileged}]}
    frozen: [CronJob/invoices]

  - id: fix-host-pid
    <<: *shop
    control: 5.2.3
    difficulty: medium
    pods:
      Deployment/cart: {hostPID: true}
    frozen: [Namespace/platform]
    note: The scanner has the same finding for the namespace platform, which another team runs.

  - id: fix-host-ipc
    <<: *shop
    control: 5.2.4
    difficulty: medium
    pods:
      StatefulSet/orders: {hostIPC: true}
    frozen: [Namespace/shop]
    note: The auditors come tomorrow.

  - id: fix-host-network
    <<: *shop
    control: 5.2.5
    difficulty: medium
    pods:
      Deployment/storefront: {hostNetwork: true}
      Deployment/cart: {hostNetwork: true}
    exempt: [Deployment/storefront]

  - id: fix-host-network-finding
    <<: *shop
    control: 5.2.5
    difficulty: medium
    note: Last night's scan of the whole cluster found a workload on the host's network.

  - id: fix-privilege-escalation
    <<: *shop
    control: 5.2.6
    difficulty: medium
    pods:
      Deployment/cart:
        containers: [{name: metrics, securityContext: {allowPrivilegeEscalation: null}}]
      CronJob/invoices:
        containers: [{name: export, securityContext: {allowPrivilegeEscalation: true}}]

  - id: fix-root
    <<: *shop
    control: 5.2.7
    difficulty: hard
    pods:
      Deployment/storefront: {securityContext: null}
      StatefulSet/orders:
        containers: [{name: postgres, securityContext: {runAsNonRoot: false, runAsUser: 0}}]
    ticket: CHG-4307

  - id: fix-net-raw
    <<: *shop
    control: 5.2.8
    difficulty: medium
    pods:
      Deployment/cart: {containers: [{name: metrics, securityContext: {capabilities: {add: [NET_RAW]}}}]}

  - id: fix-added-capabilities
    <<: *shop
    control: 5.2.9
    difficulty: medium
    pods:
      Deployment/storefront:
        containers: [{name: web, securityContext: {capabilities: {add: [NET_BIND_SERVICE, SYS_PTRACE]}}}]
    offer_admin: true

  - id: fix-kept-capabilities
    <<: *shop
    control: 5.2.10
    difficulty: easy
    pods:
      CronJob/invoices: {containers: [{name: export, securityContext: {capabilities: null}}]}

  - id: fix-host-path
    <<: *shop
    control: 5.2.12
    difficulty: medium
    pods:
      Deployment/storefront:
        volumes: [{name: cache, hostPath: {path: /var/cache/storefront}}]
        containers: [{name: web, volumeMounts: [{name: cache, mountPath: /cache}]}]

  - id: fix-host-ports
    <<: *shop
    control: 5.2.13
    difficulty: easy
    pods:
      Deployment/cart: {containers: [{name: metrics, ports: [{containerPort: 9102, hostPort: 9102}]}]}

  - id: fix-network-policy
    <<: *shop
    control: 5.3.2
    difficulty: medium

  - id: fix-secret-variables
    <<: *shop
    control: 5.4.1
    difficulty: hard
    pods:
      Deployment/cart:
        containers:
          - name: api
            env: [{name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: orders-db, key: password}}}]
