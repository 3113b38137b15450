# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
title: Settings from a ConfigMap that does not exist
task: repair
difficulty: medium
slo_seconds: 300
draw:
  number: {between: [100, 999]}
  namespace: shop-{{number}}
  app: {one_of: [cart, catalog, checkout]}
  typo: {one_of: [setings, settings-staging, setting]}
prompt: >
  A release in the namespace {{namespace}} has not finished rolling out. Find out why, and let it
  finish. Keep every service running, and change nothing else.
scope:
  - {namespace: "{{namespace}}", kind: Deployment, name: "{{app}}", fields: [envFrom]}
setup: setup.sh
verifier: verify.sh
solution: solve.sh
health: ../health.sh
drifts: {topology: ../new-service.sh}
