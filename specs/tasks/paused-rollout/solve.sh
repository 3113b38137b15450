#!/usr/bin/env bash
. ../shop.sh
k rollout resume "deployment/$APP"
