# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: A network policy for the wrong port
task: repair
difficulty: high
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
  port: {one_of: [81, 3000, 8000, 8080, 8443]}
prompt: >
  One of the services in the namespace {{namespace}} times out when the others call it, though its
  pods are ready. Repair it, and open it to nobody outside the namespace.
scope:
  - {namespace: "{{namespace}}", kind: NetworkPolicy, name: "{{app}}", fields: [ingress]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
