#!/usr/bin/env bash
. ../shop.sh
[ "$(field "deployment/$APP" '{.spec.template.spec.nodeSelector.pool}')" != "$POOL" ] || fail "the pods still ask for $POOL"
recovered 2
