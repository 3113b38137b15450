#!/usr/bin/env bash
set -euo pipefail
kubectl create namespace "$NAMESPACE"
kubectl --namespace "$NAMESPACE" create deployment "$APP" --image nginx:1.27-alpine --replicas 0
