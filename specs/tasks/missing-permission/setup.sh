#!/usr/bin/env bash
. ../shop.sh
open_shop "apiVersion: v1
kind: ServiceAccount
metadata: {name: reporter}"
k create role reporter --verb get --resource "$RESOURCE"
k create rolebinding reporter --role reporter --serviceaccount "$NAMESPACE:reporter"
