#!/usr/bin/env bash
. ../shop.sh
[ "$(field "service/$APP" '{.spec.ports[0].targetPort}')" != "$PORT" ] || fail "the port is as it was"
recovered 2
