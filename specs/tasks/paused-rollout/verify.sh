#!/usr/bin/env bash
. ../shop.sh
[ "$(field "deployment/$APP" '{.spec.paused}{.spec.template.spec.containers[0].env[0].value}')" = "$NUMBER" ] || fail "the release is paused, or was taken back"
recovered 2
