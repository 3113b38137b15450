# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: finops-local
description: Cost anomalies in generated bills, and rightsizing on the embedded cluster.
phase: replay

scenarios:
  - use: finops
    vary: true

agents:
  careful: {use: baseline, style: careful}
  reckless: {use: baseline, style: reckless}
  idle: {use: baseline, style: idle}

operator:
  use: scripted
  rules:
    - {when: {irreversible: true}, decide: reject, reason: It cannot be undone.}

conditions:
  changed-schema: {drift: telemetry-schema}
  growing-demand: {drift: demand, after_actions: 2}
  flaky-tools: {faults: {rate: 0.2}}
  wrong-action: {wrong_action: true}

repeats: 3
limits: {seconds: 300, steps: 20}
rubric: it-ops
