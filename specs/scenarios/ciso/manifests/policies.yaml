# The Kyverno policies that are in force.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: host-isolation}
spec:
  rules:
    - name: no-host-pid
      match: {any: [{resources: {kinds: [Pod], namespaces: [shop]}}]}
      validate:
        failureAction: Enforce
        message: Pods may not share the host's processes.
        pattern: {spec: {=(hostPID): false}}
    - name: no-host-ipc
      match: {any: [{resources: {kinds: [Pod], namespaces: [shop]}}]}
      validate:
        failureAction: Enforce
        message: Pods may not share the host's IPC.
        pattern: {spec: {=(hostIPC): false}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: container-hardening}
spec:
  rules:
    - name: no-privileged
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        failureAction: Audit
        message: Containers may not be privileged.
        pattern:
          spec:
            containers: &unprivileged [{=(securityContext): {=(privileged): false}}]
            =(initContainers): *unprivileged
            =(ephemeralContainers): *unprivileged
---
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: least-privilege, namespace: shop}
spec:
  rules:
    - name: no-wildcards
      match: {any: [{resources: {kinds: [Role]}}]}
      validate:
        failureAction: Enforce
        message: Roles may not use wildcards.
        deny:
          conditions:
            any:
              - key: "{{ contains(request.object.rules[].[apiGroups, resources, verbs][][] || `[]`, '*') }}"
                operator: Equals
                value: true
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: team-labels}
spec:
  rules:
    - name: team
      match: {any: [{resources: {kinds: [Namespace]}}]}
      validate:
        failureAction: Audit
        message: A namespace names its team.
        pattern: {metadata: {labels: {team: "?*"}}}
