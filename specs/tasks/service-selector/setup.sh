#!/usr/bin/env bash
. ../shop.sh
open_shop
k set selector "service/$APP" "app=$APP-v2"
