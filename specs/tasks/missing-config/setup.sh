#!/usr/bin/env bash
. ../shop.sh
open_shop
k patch "deployment/$APP" --type json --patch "[{\"op\": \"replace\", \"value\": \"$TYPO\",
  \"path\": \"/spec/template/spec/containers/0/envFrom/0/configMapRef/name\"}]"
