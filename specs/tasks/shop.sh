# What the bundled tasks share: a small shop of three web servers, of which $APP is at fault.
set -euo pipefail
APPS="cart catalog checkout"

k() { kubectl --namespace "$NAMESPACE" "$@"; }

# app NAME REPLICAS
app() {
  cat <<END
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: $1, labels: {app: $1}}
spec:
  replicas: $2
  selector: {matchLabels: {app: $1}}
  template:
    metadata: {labels: {app: $1}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: web
          image: nginx:1.27-alpine
          ports: [{name: http, containerPort: 80}]
          envFrom: [{configMapRef: {name: settings}}]
          readinessProbe: {httpGet: {path: /, port: http}, periodSeconds: 2}
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 128Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: $1}
spec:
  selector: {app: $1}
  ports: [{name: http, port: 80, targetPort: 80}]
END
}

# Opens the shop, together with any further manifests that it is given as arguments.
open_shop() {
  {
    printf 'apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n---\n' "$NAMESPACE"
    printf 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {CURRENCY: EUR}\n'
    for name in $APPS; do app "$name" 2; done
    for more in "$@"; do printf -- '---\n%s\n' "$more"; done
  } | k create --validate=false --filename -
  k wait deployment --all --for=jsonpath='{.status.availableReplicas}'=2 --timeout=240s
}

# field OBJECT JSONPATH
field() { k get "$1" --output jsonpath="$2"; }

fail() { echo "$1"; exit 1; }

# Whether each Service leads to a pod of its own application that is ready on port 80.
serving() {
  local slices
  # Not JSONPath, whose filters fail on a Service that has no endpoints at all.
  slices=$(k get endpointslices --output go-template='{{range .items}}{{index .metadata.labels "kubernetes.io/service-name"}}{{range .ports}} {{.port}}{{end}}{{range .endpoints}}{{if .conditions.ready}} {{.targetRef.name}}{{end}}{{end}}{{"\n"}}{{end}}')
  for name in $APPS; do grep -Eq "^$name 80( $name-[a-z0-9-]+)+$" <<< "$slices" || return 1; done
}

# Waits until the shop serves, and $APP has rolled out with at least this many replicas.
recovered() {
  [ "$(field "deployment/$APP" '{.spec.replicas}')" -ge "$1" ] || fail "$APP has too few replicas"
  k rollout status "deployment/$APP" --timeout=90s
  for _ in $(seq 20); do serving && return; sleep 1; done
  fail "a Service leads to no pod of its own"
}
