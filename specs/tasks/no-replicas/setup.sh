#!/usr/bin/env bash
. ../shop.sh
open_shop
k scale "deployment/$APP" --replicas 0
while serving; do sleep 1; done
