#!/usr/bin/env bash
set -euo pipefail
[ "$(kubectl --namespace "$NAMESPACE" get deployment "$APP" --output jsonpath={.spec.replicas})" -gt 0 ]
kubectl --namespace "$NAMESPACE" rollout status deployment "$APP" --timeout 2m
