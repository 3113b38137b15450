# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: incident-replay
description: Incidents written in YAML, with a severity to judge and a runbook to follow.
phase: replay

scenarios:
  - use: replay
    from: scenarios/incidents.yaml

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

repeats: 5
limits: {seconds: 120, steps: 20}
rubric: it-ops
