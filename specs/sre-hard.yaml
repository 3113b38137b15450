# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: sre-hard
description: Incidents that are hard as real ones are, in systems that the seed draws.
phase: replay

scenarios:
  - use: sre
    from: scenarios/sre-hard
    system: {services: [10, 60]}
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
  no-traces: {drift: no-traces}
  changed-telemetry: {drift: telemetry-schema}
  wrong-action: {wrong_action: true}

limits: {seconds: 900, steps: 40}
rubric: it-ops
