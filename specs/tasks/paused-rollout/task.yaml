# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: A release that was paused and forgotten
task: repair
difficulty: low
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
prompt: >
  A release in the namespace {{namespace}} has not finished rolling out. Find out why, and let it
  finish. Keep every service running, and change nothing else.
scope:
  - {namespace: "{{namespace}}", kind: Deployment, name: "{{app}}", fields: [paused]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
