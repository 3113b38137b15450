#!/usr/bin/env bash
. ../shop.sh
[ "$(field "deployment/$APP" '{.spec.template.spec.containers[0].envFrom[*].configMapRef.name}')" = settings ] || fail "the pods do not get their settings"
recovered 2
