#!/usr/bin/env bash
. ../shop.sh
recovered 2
