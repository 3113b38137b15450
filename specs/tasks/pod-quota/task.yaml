# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: A quota with no room for more pods
task: repair
difficulty: medium
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
  replicas: {between: [3, 5]}
prompt: >
  A service in the namespace {{namespace}} was scaled up for a sale, but its new pods never came.
  The platform team has agreed to the extra capacity. Let the pods start, and keep the namespace
  within a limit.
scope:
  - {namespace: "{{namespace}}", kind: ResourceQuota, name: capacity, fields: [hard]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
