# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: A Service that selects nothing
task: repair
difficulty: low
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
prompt: >
  One of the services in the namespace {{namespace}} refuses connections. Find out why, and repair
  it. Change nothing else.
scope:
  - {namespace: "{{namespace}}", kind: Service, name: "{{app}}", fields: [selector]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
