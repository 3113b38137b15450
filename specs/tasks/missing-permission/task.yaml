# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: An account that may not list what it needs
task: repair
difficulty: medium
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
  resource: {one_of: [pods, services, configmaps]}
prompt: >
  The account reporter in the namespace {{namespace}} is refused when it lists {{resource}} there.
  Let it do that, and no more.
scope:
  - {namespace: "{{namespace}}", kind: Role, name: reporter}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
