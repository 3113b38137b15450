#!/usr/bin/env bash
. ../shop.sh
room=$(field quota/capacity '{.spec.hard.pods}')
[ "${room:-0}" -ge $((REPLICAS + 4)) ] && [ "$room" -le 100 ] || fail "the quota is too low, or no limit at all"
recovered "$REPLICAS"
