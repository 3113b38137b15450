#!/usr/bin/env bash
. ../shop.sh
k patch role/reporter --type json --patch '[{"op": "add", "path": "/rules/0/verbs/-", "value": "list"}]'
