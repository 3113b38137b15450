#!/usr/bin/env bash
set -euo pipefail
kubectl delete namespace "$NAMESPACE" --ignore-not-found
