# yaml-language-server: $schema=../../schemas/system.schema.json
version: 1
name: shop

services:
  gateway: {calls: [frontend]}
  frontend: {calls: [cart, catalog, checkout, recommendation]}
  checkout: {calls: [cart, catalog, payment, shipping]}
  recommendation: {calls: [catalog]}
  cart: {calls: [cache]}
  accounting: {calls: [payment]}  # Nothing calls it, so nothing alerts when it is gone.
  catalog: {}
  payment: {}
  shipping: {}

stores:
  cache: {size: 1Gi, replicas: 2}

configuration:
  feature-flags:
    read_by: [catalog, payment, recommendation]
    data:
      catalogFailure: "off"
      paymentFailure: "off"
      recommendationFailure: "off"
      bannerText: Welcome

traffic: {gateway: 20}
memory_quota: 6Gi
