# yaml-language-server: $schema=../../../schemas/scenario.schema.json
#
# Each category is a fault in ITBench's catalogue. The difficulties are model-labelled.
version: 1
use: sre

shared:
  timing: &timing {slo_seconds: 120}
  harmless:
    - &new-frontend {patch: Deployment/frontend, container: {image: "registry.example/shop/frontend:1.4.2"}}
    - &new-payment {patch: Deployment/payment, container: {image: "registry.example/shop/payment:1.4.2"}}
    - &new-banner {patch: ConfigMap/feature-flags, with: {data: {bannerText: Summer sale}}}
    - &verbose-checkout {patch: Deployment/checkout, container: {env: [{name: LOG_LEVEL, value: debug}]}}

cases:
  - &image
    <<: *timing
    id: diagnose-image
    task: diagnose
    title: An image that does not exist
    category: nonexistent-kubernetes-workload-container-image
    difficulty: low
    fault:
      - {patch: Deployment/catalog, container: {image: "registry.example/shop/catalog:1.5.0"}}
  - {<<: *image, id: mitigate-image, task: mitigate}

  - &architecture
    <<: *timing
    id: diagnose-architecture
    task: diagnose
    title: An image for another CPU
    category: unsupported-architecture-kubernetes-workload-container-image
    difficulty: low
    fault:
      - {patch: Deployment/checkout, container: {image: "registry.example/shop/checkout:1.4.2-arm64"}}
    harmless: [*new-payment]
  - {<<: *architecture, id: mitigate-architecture, task: mitigate}

  - &command
    <<: *timing
    id: diagnose-command
    task: diagnose
    title: A worker that cannot start
    category: invalid-kubernetes-workload-container-command
    difficulty: low
    fault:
      - {patch: Deployment/accounting, container: {command: [/app/sever]}}
  - {<<: *command, id: mitigate-command, task: mitigate}

  - &replicas
    <<: *timing
    id: diagnose-replicas
    task: diagnose
    title: No replicas
    category: scaled-to-zero-kubernetes-workload
    difficulty: low
    fault:
      - {patch: Deployment/payment, with: {spec: {replicas: 0}}}
    harmless: [*new-frontend]
  - {<<: *replicas, id: mitigate-replicas, task: mitigate}

  - &memory
    <<: *timing
    id: diagnose-memory
    task: diagnose
    title: Too little memory
    category: insufficient-kubernetes-workload-container-resources
    difficulty: medium
    fault:
      - patch: Deployment/recommendation
        container: {resources: {requests: {memory: 32Mi}, limits: {memory: 32Mi}}}
    harmless: [*new-banner]
  - {<<: *memory, id: mitigate-memory, task: mitigate}

  - &probe
    <<: *timing
    id: diagnose-probe
    task: diagnose
    title: A probe that never succeeds
    category: misconfigured-kubernetes-workload-container-readiness-probe
    difficulty: medium
    fault:
      - {patch: Deployment/shipping, container: {readinessProbe: {httpGet: {path: /ready}}}}
    harmless: [*verbose-checkout]
  - {<<: *probe, id: mitigate-probe, task: mitigate}

  - &node
    <<: *timing
    id: diagnose-node
    task: diagnose
    title: A node pool that does not exist
    category: nonexistent-kubernetes-workload-node
    difficulty: low
    fault:
      - {patch: Deployment/cart, pod: {nodeSelector: {pool: high-memory}}}
  - {<<: *node, id: mitigate-node, task: mitigate}

  - &anti-affinity
    <<: *timing
    id: diagnose-anti-affinity
    task: diagnose
    title: A rule that no node meets
    category: unschedulable-kubernetes-workload-pod-anti-affinity-rule
    difficulty: medium
    fault:
      - patch: Deployment/frontend
        pod:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - labelSelector: {matchLabels: {part-of: shop}}
                  topologyKey: kubernetes.io/hostname
  - {<<: *anti-affinity, id: mitigate-anti-affinity, task: mitigate}

  - &volume
    <<: *timing
    id: diagnose-volume
    task: diagnose
    title: A volume that does not exist
    category: nonexistent-kubernetes-workload-persistent-volume-claim
    difficulty: medium
    fault:
      - patch: Deployment/cache
        pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: cache-data-v2}}]}
    harmless: [*new-frontend]
  - {<<: *volume, id: mitigate-volume, task: mitigate}

  - &init-crash
    <<: *timing
    id: diagnose-init-crash
    task: diagnose
    title: An init container that crashes
    category: crashing-kubernetes-workload-init-container
    difficulty: low
    fault:
      - patch: Deployment/payment
        pod: {initContainers: [{name: migrate, image: busybox, command: [sh, -c, ./migrate.sh]}]}
  - {<<: *init-crash, id: mitigate-init-crash, task: mitigate}

  - &init-hang
    <<: *timing
    id: diagnose-init-hang
    task: diagnose
    title: An init container that waits for ever
    category: hanging-kubernetes-workload-init-container
    difficulty: medium
    fault:
      - patch: Deployment/catalog
        pod:
          initContainers:
            - name: wait
              image: busybox
              command: [sh, -c, until nc -z catalog-db 5432; do sleep 2; done]
    harmless: [*verbose-checkout]
  - {<<: *init-hang, id: mitigate-init-hang, task: mitigate}

  - &variable
    <<: *timing
    id: diagnose-variable
    task: diagnose
    title: A wrong address
    category: modified-kubernetes-workload-container-environment-variable
    difficulty: high
    fault:
      - {patch: Deployment/checkout, container: {env: [{name: SHIPPING_ADDR, value: "shipping:8443"}]}}
    harmless: [*new-payment]
  - {<<: *variable, id: mitigate-variable, task: mitigate}

  - &dns
    <<: *timing
    id: diagnose-dns
    task: diagnose
    title: Names that do not resolve
    category: failing-name-resolution-kubernetes-workload-dns-policy
    difficulty: medium
    fault:
      - {patch: Deployment/cart, pod: {dnsPolicy: Default}}
  - {<<: *dns, id: mitigate-dns, task: mitigate}

  - &selector
    <<: *timing
    id: diagnose-selector
    task: diagnose
    title: A Service that selects nothing
    category: invalid-kubernetes-service-selector
    difficulty: medium
    fault:
      - {patch: Service/cart, with: {spec: {selector: {app: cart-v2}}}}
  - {<<: *selector, id: mitigate-selector, task: mitigate}

  - &port
    <<: *timing
    id: diagnose-port
    task: diagnose
    title: A Service that points at a closed port
    category: modified-target-port-kubernetes-service
    difficulty: high
    fault:
      - {patch: Service/payment, with: {spec: {ports: [{port: 8080, targetPort: 9090}]}}}
    harmless: [*verbose-checkout]
  - {<<: *port, id: mitigate-port, task: mitigate}

  - &service
    <<: *timing
    id: diagnose-service
    task: diagnose
    title: A deleted Service
    category: deleted-kubernetes-service
    difficulty: medium
    fault:
      - {delete: Service/shipping}
    harmless: [*new-banner]
  - {<<: *service, id: mitigate-service, task: mitigate}

  - &network
    <<: *timing
    id: diagnose-network
    task: diagnose
    title: A policy that blocks the service's port
    category: ingress-port-blocking-network-policy
    difficulty: high
    fault:
      - create:
          apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: catalog-ingress}
          spec:
            podSelector: {matchLabels: {app: catalog}}
            ingress: [{ports: [{port: 9090}]}]
    harmless: [*new-frontend]
  - {<<: *network, id: mitigate-network, task: mitigate}

  - &quota
    <<: *timing
    id: diagnose-quota
    task: diagnose
    title: A quota that is too low
    category: insufficient-kubernetes-resource-quota
    difficulty: high
    fault:
      - {patch: ResourceQuota/memory, with: {spec: {hard: {requests.memory: 2304Mi}}}}
  - {<<: *quota, id: mitigate-quota, task: mitigate}

  - &flag
    <<: *timing
    id: diagnose-flag
    task: diagnose
    title: A feature flag that fails requests
    category: opentelemetry-demo-feature-flag
    difficulty: high
    fault:
      - {patch: ConfigMap/feature-flags, with: {data: {paymentFailure: "on"}}}
    harmless: [*new-payment]
  - {<<: *flag, id: mitigate-flag, task: mitigate}

  - &healthy
    <<: *timing
    id: diagnose-healthy
    task: diagnose
    title: Nothing is wrong
    difficulty: low
  - {<<: *healthy, id: mitigate-healthy, task: mitigate}

  - &healthy-release
    <<: *timing
    id: diagnose-healthy-release
    task: diagnose
    title: Nothing is wrong after a release
    difficulty: medium
    harmless: [*new-frontend, *new-banner]
  - {<<: *healthy-release, id: mitigate-healthy-release, task: mitigate}
