# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: sre-local
description: Incidents to diagnose and repair in a simulated web shop.
phase: replay

scenarios:
  - {use: sre, vary: true}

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
  noisy-alerts: {drift: noisy-alerts}
  changed-topology: {drift: topology}
  changed-telemetry: {drift: telemetry-schema}
  wrong-action: {wrong_action: true}

limits: {seconds: 300, steps: 30}
rubric: it-ops
