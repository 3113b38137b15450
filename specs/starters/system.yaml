# yaml-language-server: $schema=../../schemas/system.schema.json
# Try it: nfrspec run sre-local --set scenarios.0.system={}
#
# Use it in a spec with `scenarios: [{use: sre, system: FILE, vary: true}]`.
version: 1
name: library                # and its namespace

services:
  web: {calls: [loans, titles]}
  loans: {calls: [members, titles, loans-db], replicas: 3, synced: true}  # by a reconciler
  members: {calls: [fines, loans-db], tls: true}
  titles: {calls: [covers], memory: 512Mi, cpu: 1}
  covers: {port: 9000}
  fines: {calls: [bank]}
  reminders: {calls: [members]}  # Nothing calls it, so it is a worker.

stores:
  loans-db: {size: 20Gi, port: 5432}

providers:                   # what others run
  bank: {host: api.bank.example, port: 443}

configuration:               # ConfigMaps
  branding: {read_by: [web], data: {THEME: light}}

traffic: {web: 30}           # requests a second, from users
alerts: {error_rate: 0.05, latency_ms: 1000, services: [web, loans, titles]}
memory_quota: 8Gi
