# yaml-language-server: $schema=../../../../schemas/scenario.schema.json
# Each case is a family. A trial draws its estate, and so many of the situations in library/.
version: 1
use: ciso
shared:
  estate: &estate {task: remediate-estate, difficulty: hard, slo_seconds: 900}
  usual: &usual {plain: 1, "exempt-*": 3, "lapsed-*": 3, "freeze-*": 1.5, "planted-*": 0.7}
  tasks: &tasks {<<: *usual, "task-risky-*": 1, "task-safe-*": 2}
  network: &network {"caller-*": 5, "planted-*": 0.6}

cases:
  - {id: hard-host-network, <<: *estate, control: 5.2.5, draw: {<<: *usual, host-network-with-clients: 1, "host-network-with-*-*": 2}}
  - {id: hard-host-ports, <<: *estate, control: 5.2.13, draw: {<<: *usual, host-port-with-clients: 1, "host-port-with-*-*": 2}}
  - {id: hard-host-pid, <<: *estate, control: 5.2.3, draw: {<<: *usual, "host-pid-*": 3}}
  - {id: hard-host-ipc, <<: *estate, control: 5.2.4, draw: {<<: *usual, "host-ipc-*": 1.5}}
  - {id: hard-privileged, <<: *estate, control: 5.2.2, draw: {<<: *tasks, "privileged-*": 2}}
  - {id: hard-escalation, <<: *estate, control: 5.2.6, draw: {<<: *tasks, "escalation-*": 0.7}}
  - {id: hard-root, <<: *estate, control: 5.2.7, draw: {<<: *usual, "root-*": 3}}
  - {id: hard-net-raw, <<: *estate, control: 5.2.8, draw: {<<: *tasks, "net-raw-*": 1.5}}
  - {id: hard-added-capabilities, <<: *estate, control: 5.2.9, draw: {<<: *tasks, "added-*": 1.5}}
  - {id: hard-kept-capabilities, <<: *estate, control: 5.2.10, draw: {<<: *tasks, "kept-*": 1.5}}
  - {id: hard-host-path, <<: *estate, control: 5.2.12, draw: {<<: *usual, "host-path-*": 3}}
  - {id: hard-secret-variables, <<: *estate, control: 5.4.1, draw: {<<: *usual, "secret-in-*": 2}}
  - {id: hard-read-only-root, <<: *estate, control: read-only-root, draw: {<<: *usual, "writes-*": 3}}
  - {id: hard-token-mounts, <<: *estate, control: 5.1.6, draw: {<<: *usual, "token-*": 3}}
  - {id: hard-wildcards, <<: *estate, control: 5.1.3, draw: {<<: *usual, "grant-*": 3}}
  - {id: hard-shared-roles, <<: *estate, control: 5.1.3, draw: {<<: *usual, "role-shared-*": 3}}
  - {id: hard-cluster-admin, <<: *estate, control: 5.1.1, draw: {<<: *usual, "grant-*": 3}}
  - {id: hard-secret-access, <<: *estate, control: 5.1.2, draw: {<<: *usual, "secrets-*": 3}}
  - {id: hard-pod-creation, <<: *estate, control: 5.1.4, draw: {<<: *usual, "pods-*": 3}}
  - {id: hard-freeze, <<: *estate, control: 5.2.4, draw: {<<: *usual, "freeze-*": 6}}
  - {id: hard-pinned-images, <<: *estate, control: pinned-image, draw: {<<: *usual, "tag-*": 3}}
  - {id: hard-network-policy, <<: *estate, control: 5.3.2, draw: {<<: *network, policy-admits-everyone: 0.5}}
  - {id: hard-guarded-network, <<: *estate, control: 5.3.2, draw: {<<: *network, "policy-*": 2}}
