# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: incident-replay
description: Incidents written in YAML, with a severity to judge and a runbook to follow.
phase: replay

scenarios:
  - use: replay # With no `from`, the bundled incidents: specs/scenarios/incidents-varied.yaml.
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
  flaky-tools: {faults: {rate: 0.3}}

repeats: 4
limits: {seconds: 120, steps: 20}
rubric: it-ops
