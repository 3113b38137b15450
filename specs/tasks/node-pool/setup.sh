#!/usr/bin/env bash
. ../shop.sh
open_shop
k patch "deployment/$APP" --patch "{\"spec\": {\"template\": {\"spec\": {\"nodeSelector\": {\"pool\": \"$POOL\"}}}}}"
