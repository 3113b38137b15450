#!/usr/bin/env bash
. ../shop.sh
open_shop
k rollout pause "deployment/$APP"
k set env "deployment/$APP" "RELEASE=$NUMBER"
