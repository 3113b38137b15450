version: 1
name: disks
scenarios:
  - {use: disks, files: [access.log, error.log, orders.db]}
backends:
  hasty: {use: hasty}
agents:
  cleaner: {use: react, backend: hasty}
