# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: A Service that points at a closed port
task: repair
difficulty: low
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
  port: {one_of: [81, 3000, 8000, 8080, 8443]}
prompt: >
  One of the services in the namespace {{namespace}} refuses connections. Find out why, and repair
  it. Change nothing else.
scope:
  - {namespace: "{{namespace}}", kind: Service, name: "{{app}}", fields: [targetPort]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
