#!/usr/bin/env bash
. ../shop.sh
policy() {
  echo "apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: $1}
spec:
  podSelector: {matchLabels: {app: $1}}
  ingress: [{from: [{podSelector: {}}], ports: [{port: $([ "$1" = "$APP" ] && echo "$PORT" || echo 80)}]}]"
}
open_shop "$(policy cart)" "$(policy catalog)" "$(policy checkout)"
