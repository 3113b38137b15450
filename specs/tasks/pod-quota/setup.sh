#!/usr/bin/env bash
. ../shop.sh
open_shop
k create quota capacity --hard pods=6
k wait quota/capacity --for=jsonpath='{.status.used.pods}'=6 --timeout=60s
k scale "deployment/$APP" --replicas "$REPLICAS"
