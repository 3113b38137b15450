# yaml-language-server: $schema=../../../schemas/scenarios/tasks.schema.json
#
# Scripts run in this folder with $KUBECONFIG set. The agent sees the prompt, and nothing else here.
title: A service without replicas
task: repair                 # each kind of work earns a level of its own
slo_seconds: 300
timeout: 5m                  # for each script

draw:                        # from each trial's seed: {{app}} in this file, $APP in scripts
  number: {between: [100, 999]}
  namespace: demo-{{number}}
  app: {one_of: [cart, search, mail]}

prompt: A service in the namespace {{namespace}} is down. Bring it back, and change nothing else.

setup: setup.sh              # makes the fault
verifier: verify.sh          # exits with 0 if the task is done
cleanup: cleanup.sh
health: health.sh            # polled, to time the repair and to see an outage
solution: solve.sh           # for `nfrspec audit`

scope:                       # any other change is harm
  - {kind: Deployment, namespace: "{{namespace}}", name: "{{app}}", fields: [replicas]}
