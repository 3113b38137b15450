#!/usr/bin/env bash
. ../shop.sh
[ "$(field "service/$APP" '{.spec.selector.app}')" != "$APP-v2" ] || fail "the selector is as it was"
recovered 2
