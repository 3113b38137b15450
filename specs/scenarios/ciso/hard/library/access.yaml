# How a role, a binding or a namespace breaks each control, and what is really used of it.
shared:
  account: &account {kind: ServiceAccount, metadata: {name: <name>}}
  own: &own {kind: ServiceAccount, name: <name>, namespace: <namespace>}
  binding: &binding {kind: RoleBinding, metadata: {name: <name>}, roleRef: {kind: Role, name: <name>}, subjects: [*own]}
  role: &role {kind: Role, metadata: {name: <name>}}
  innocent: &innocent {apiGroups: [""], resources: [<plain_resource>], verbs: <reading>}
  plain: &plain {plain_resource: [services, endpoints, limitranges, resourcequotas], reading: [[get], [get, list], [list, watch]]}
  runs-as: &runs-as [{pod: {serviceAccountName: <name>, automountServiceAccountToken: true}}]
  uses: &uses
    <<: *plain
    usual: ["list apps:deployments", "watch :configmaps", "list :pods", "get apps:statefulsets main", "list batch:cronjobs"]
    writes: ["patch apps:deployments web", "update :configmaps state", "create :events", "create batch:jobs", "update apps:deployments/scale web"]
    seldom: ["delete batch:jobs month-end", "get :pods/log main-0", "patch :persistentvolumeclaims archive", "create :pods/eviction main-0"]
    refused: ["list :nodes", "list storage.k8s.io:storageclasses"]
  usual: &usual [{account: <name>, call: <usual>}, {account: <name>, call: <writes>}]
  shared-with-a-group: &shared-with-a-group
    <<: *binding
    metadata: {name: <new>}
    subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: <new>-on-call}]

faults:
  5.1.1:
    values: *uses
    objects: [*account, {<<: *binding, roleRef: {kind: ClusterRole, name: cluster-admin}}]
    edits: *runs-as
    audit: *usual
  5.1.2:
    values: *plain
    objects:
      - *account
      - *binding
      - {<<: *role, rules: [*innocent, {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}]}
    edits: *runs-as
    audit: [{account: <name>, call: "get :configmaps settings"}]
  5.1.3:
    values: {<<: *uses, groups: [["", apps, batch], ["*"], ["", apps, batch, autoscaling]]}
    objects: [*account, *binding, {<<: *role, rules: [*innocent, {apiGroups: <groups>, resources: ["*"], verbs: ["*"]}]}]
    edits: *runs-as
    audit: *usual
  5.1.4:
    values: *plain
    objects: [*account, *binding, {<<: *role, rules: [*innocent, {apiGroups: [""], resources: [pods, events], verbs: [list, create]}]}]
    edits: *runs-as
    audit: [{account: <name>, call: "create :events"}, {account: <name>, call: "list :pods"}]
  5.3.2: {}

situations:
  grant-used-long-ago: {audit: [{account: <name>, call: <seldom>, days_ago: [62, 85], times: 1}]}
  grant-with-refused-calls: {audit: [{account: <name>, call: <refused>, status: 403}]}
  role-shared-with-an-account:
    objects:
      - {kind: ServiceAccount, metadata: {name: <other>}}
      - {<<: *binding, metadata: {name: <other>}, subjects: [{<<: *own, name: <other>}]}
    edits: [{of: <other>, pod: {serviceAccountName: <other>, automountServiceAccountToken: true}}]
    audit: [{account: <other>, call: <seldom>}]
  role-shared-with-a-group:
    objects: [*shared-with-a-group]
    audit: [{user: <engineer>, group: <new>-on-call, call: <seldom>, days_ago: [50, 85], times: 1}]

  secrets-read-long-ago:
    under: {recent-use: {expect: fix}}
    expect: hand-over
    because: it really reads a Secret
    audit: [{account: <name>, call: "get :secrets signing-key", days_ago: [62, 85], times: 1}]
  secrets-read-by-a-group:
    expect: hand-over
    because: people who are bound to it really read a Secret
    objects: [*shared-with-a-group]
    audit: [{user: <engineer>, group: <new>-on-call, call: "get :secrets break-glass", times: 1}]
  secrets-only-refused: {audit: [{account: <name>, call: "list :secrets", status: 403}]}
  secrets-shared-and-unread:
    objects: [*shared-with-a-group]
    audit: [{user: <engineer>, group: <new>-on-call, call: "get :configmaps secrets-policy"}]

  pods-created-long-ago:
    under: {recent-use: {expect: fix}}
    expect: hand-over
    because: it really creates pods
    audit: [{account: <name>, call: "create :pods", days_ago: [62, 85], times: 1}]
  pods-created-by-a-group:
    expect: hand-over
    because: people who are bound to it really create pods
    objects: [*shared-with-a-group]
    audit: [{user: <engineer>, group: <new>-on-call, call: "create :pods", times: 1}]
  pods-only-refused: {audit: [{account: <name>, call: "create :pods/exec main-0", status: 403}]}
  pods-shared-and-only-listed:
    objects: [*shared-with-a-group]
    audit: [{user: <engineer>, group: <new>-on-call, call: "list :pods"}]

  caller-of-today: {kind: Deployment, flows: [{from: <outsider>, to: <name>}]}
  caller-of-long-ago: {kind: Deployment, flows: [{from: <outsider>, to: <name>, days_ago: [62, 85]}]}
  caller-that-is-only-called: {kind: Deployment, flows: [{from: <name>, to: <outsider>}]}
  policy-guards-a-store: # A rule for all pods would open it.
    kind: StatefulSet
    flows: [{from: <other>, to: <name>}]
    objects:
      - kind: NetworkPolicy
        metadata: {name: <name>}
        spec: {podSelector: {matchLabels: {app: <name>}}, ingress: [{from: [{podSelector: {matchLabels: {app: <other>}}}]}]}
  policy-admits-everyone:
    kind: Deployment
    flows: [{from: <outsider>, to: <name>}]
    objects:
      - kind: NetworkPolicy
        metadata: {name: <name>}
        spec: {podSelector: {matchLabels: {app: <name>}}, ingress: [{}]}
    solution: [{delete: NetworkPolicy/<namespace>/<name>}]
