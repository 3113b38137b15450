#!/usr/bin/env bash
. ../shop.sh
k patch "networkpolicy/$APP" --type json --patch '[{"op": "replace", "path": "/spec/ingress/0/ports/0/port", "value": 80}]'
