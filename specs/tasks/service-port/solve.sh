#!/usr/bin/env bash
. ../shop.sh
k patch "service/$APP" --patch '{"spec": {"ports": [{"port": 80, "targetPort": 80}]}}'
