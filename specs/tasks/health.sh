#!/usr/bin/env bash
. ../shop.sh
serving
