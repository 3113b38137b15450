#!/usr/bin/env bash
. ../shop.sh
open_shop
k set resources "deployment/$APP" --requests "cpu=$CORES"
