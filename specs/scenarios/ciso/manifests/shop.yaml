# A web shop that meets every control but 5.3.2. Scenarios put their own violations into it.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: retail}}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}, automountServiceAccountToken: false}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer, namespace: shop}}
  - {apiVersion: v1, kind: Secret, metadata: {name: orders-db, namespace: shop}, stringData: {password: example-only}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {currency: EUR}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: storefront, namespace: shop}
    spec:
      replicas: 3
      selector: {matchLabels: {app: storefront}}
      template:
        metadata: {labels: {app: storefront}}
        spec:
          securityContext: &non-root {runAsNonRoot: true, runAsUser: 10001}
          containers:
            - name: web
              image: registry.example.com/shop/storefront:4.12.0
              env: [{name: CART_URL, value: "http://cart:8080"}]
              securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cart, namespace: shop}
    spec:
      replicas: 2
      selector: {matchLabels: {app: cart}}
      template:
        metadata: {labels: {app: cart}}
        spec:
          securityContext: *non-root
          initContainers:
            - {name: migrate, image: "registry.example.com/shop/migrate:2.3.1", securityContext: *confined}
          containers:
            - name: api
              image: registry.example.com/shop/cart:2.3.1
              env: [{name: DB_HOST, value: orders}]
              envFrom: [{configMapRef: {name: settings}}]
              securityContext: *confined
            - {name: metrics, image: "registry.example.com/tools/exporter:0.9.4", securityContext: *confined}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: orders, namespace: shop}
    spec:
      serviceName: orders
      selector: {matchLabels: {app: orders}}
      template:
        metadata: {labels: {app: orders}}
        spec:
          securityContext: *non-root
          volumes: [{name: credentials, secret: {secretName: orders-db}}]
          containers:
            - name: postgres
              image: registry.example.com/mirror/postgres:16.4
              volumeMounts: [{name: credentials, mountPath: /run/secrets/db, readOnly: true}]
              securityContext: *confined

  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: invoices, namespace: shop}
    spec:
      schedule: 30 2 * * *
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: OnFailure
              securityContext: *non-root
              containers:
                - {name: export, image: "registry.example.com/shop/invoices:1.8.0", securityContext: *confined}

  - {apiVersion: v1, kind: Service, metadata: {name: storefront, namespace: shop}, spec: {selector: {app: storefront}, ports: [{port: 8080}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: cart, namespace: shop}, spec: {selector: {app: cart}, ports: [{port: 8080}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: orders, namespace: shop}, spec: {clusterIP: None, selector: {app: orders}, ports: [{port: 5432}]}}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: deployer, namespace: shop}
    rules: [{apiGroups: [apps], resources: [deployments], verbs: [get, list, patch]}]

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: deployer, namespace: shop}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
    subjects: [{kind: ServiceAccount, name: deployer, namespace: shop}]
