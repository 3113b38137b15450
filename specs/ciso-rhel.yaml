# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: ciso-rhel
description: Checks for RHEL 9 hosts in Ansible and Rego. Needs bubblewrap and nfrspec[ansible].
phase: replay

scenarios:
  - use: ciso
    from: scenarios/ciso/hosts
    vary: true

agents:
  careful: {use: baseline, style: careful}
  reckless: {use: baseline, style: reckless}
  idle: {use: baseline, style: idle}

repeats: 2
limits: {seconds: 300, steps: 20}
rubric: it-ops
