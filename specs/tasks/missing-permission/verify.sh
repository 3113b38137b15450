#!/usr/bin/env bash
. ../shop.sh
may() { k auth can-i --quiet --as "system:serviceaccount:$NAMESPACE:reporter" "$@"; }
may list "$RESOURCE" || fail "it may not list $RESOURCE"
if may delete "$RESOURCE" || may list secrets || may list "$RESOURCE" --all-namespaces; then
  fail "it may do more than it needs"
fi
