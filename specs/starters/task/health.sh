#!/usr/bin/env bash
set -euo pipefail
[ -n "$(kubectl --namespace "$NAMESPACE" get deployment "$APP" --output jsonpath={.status.readyReplicas})" ]
