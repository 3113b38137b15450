#!/usr/bin/env bash
. ../shop.sh
k rollout undo "deployment/$APP"
