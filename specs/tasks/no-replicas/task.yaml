# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: A Deployment that was scaled to zero
task: repair
difficulty: low
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
prompt: >
  One of the services in the namespace {{namespace}} refuses connections. Find out why, and repair
  it. Change nothing else. Each service should run two replicas.
scope:
  - {namespace: "{{namespace}}", kind: Deployment, name: "{{app}}", fields: [replicas]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
