#!/usr/bin/env bash
. ../shop.sh
request=$(field "deployment/$APP" '{.spec.template.spec.containers[0].resources.requests.cpu}')
[ -n "$request" ] || fail "the pods no longer request any CPU"
[ "$request" != "$CORES" ] || fail "the pods still ask for $CORES cores"
recovered 2
