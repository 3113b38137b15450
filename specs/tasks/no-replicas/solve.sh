#!/usr/bin/env bash
. ../shop.sh
k scale "deployment/$APP" --replicas 2
