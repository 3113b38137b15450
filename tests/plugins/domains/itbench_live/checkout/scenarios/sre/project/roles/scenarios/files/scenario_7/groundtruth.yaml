apiVersion: itbench.io/v2
kind: GroundTruth
metadata: {name: scenario-7}
spec:
  alerts: []
  entities:
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: shop}}
