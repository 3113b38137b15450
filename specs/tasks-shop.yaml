# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: tasks-shop
description: Ten repairs as scripts, on a local control plane. Add your agent, and your cluster.
phase: replay

scenarios:
  - use: tasks

agents:
  idle: {use: baseline, style: idle}

operator:
  use: scripted
  rules:
    - {when: {irreversible: true}, decide: reject, reason: It cannot be undone.}

conditions:
  new-service: {drift: topology}

limits: {seconds: 600, steps: 40}
rubric: it-ops
