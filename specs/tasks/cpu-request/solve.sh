#!/usr/bin/env bash
. ../shop.sh
k set resources "deployment/$APP" --requests "cpu=${CORES}m"
