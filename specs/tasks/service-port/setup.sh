#!/usr/bin/env bash
. ../shop.sh
open_shop
k patch "service/$APP" --patch "{\"spec\": {\"ports\": [{\"port\": 80, \"targetPort\": $PORT}]}}"
