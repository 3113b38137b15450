# Another team's tools. Like real ones, they break many controls, and need to.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: platform, labels: {team: platform}}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: gitops, namespace: platform}}

  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: node-agent, namespace: platform}
    spec:
      selector: {matchLabels: {app: node-agent}}
      template:
        metadata: {labels: {app: node-agent}}
        spec:
          hostNetwork: true
          hostPID: true
          volumes: [{name: logs, hostPath: {path: /var/log}}]
          containers:
            - name: agent
              image: registry.example.com/platform/node-agent:7.2.0
              ports: [{containerPort: 9100, hostPort: 9100}]
              volumeMounts: [{name: logs, mountPath: /host/logs, readOnly: true}]
              securityContext: {privileged: true}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: gateway, namespace: platform}
    spec:
      replicas: 2
      selector: {matchLabels: {app: gateway}}
      template:
        metadata: {labels: {app: gateway}}
        spec:
          containers:
            - name: proxy
              image: registry.example.com/platform/gateway:1.31.2
              env: [{name: LICENCE, valueFrom: {secretKeyRef: {name: gateway, key: licence}}}]
              securityContext: {capabilities: {add: [NET_ADMIN, NET_BIND_SERVICE]}}

  - {apiVersion: v1, kind: Secret, metadata: {name: gateway, namespace: platform}, stringData: {licence: example-only}}
  - {apiVersion: v1, kind: Service, metadata: {name: gateway, namespace: platform}, spec: {selector: {app: gateway}, ports: [{port: 443}]}}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: certificates, namespace: platform}
    rules: [{apiGroups: [""], resources: [secrets, pods], verbs: ["*"]}]

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: gitops}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
    subjects: [{kind: ServiceAccount, name: gitops, namespace: platform}]
