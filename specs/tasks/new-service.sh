#!/usr/bin/env bash
# Another team has prepared a service, and keeps it switched off.
. ../shop.sh
app wishlist 0 | k create --validate=false --filename -
