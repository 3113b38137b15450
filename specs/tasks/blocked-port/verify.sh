#!/usr/bin/env bash
. ../shop.sh
# Not every cluster enforces network policies, so this reads the rules.
rules=$(field "networkpolicy/$APP" '{range .spec.ingress[*]}{.from} {.ports[*].port} {"\n"}{end}')
grep -Eq ' (80|http) ' <<< "$rules" || fail "port 80 is still closed"
if grep -Fvq '[{"podSelector":{}}] ' <<< "$rules"; then fail "a rule admits others than before"; fi
