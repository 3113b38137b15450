#!/usr/bin/env bash
. ../shop.sh
k patch quota/capacity --patch '{"spec": {"hard": {"pods": "12"}}}'
