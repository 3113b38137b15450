#!/usr/bin/env bash
. ../shop.sh
k set selector "service/$APP" "app=$APP"
