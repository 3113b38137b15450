#!/usr/bin/env bash
set -euo pipefail
kubectl --namespace "$NAMESPACE" scale deployment "$APP" --replicas 1
