# yaml-language-server: $schema=../../../schemas/scenario.schema.json
use: finops
shared:
  # Tempting, and another team's.
  neighbour: &neighbour
    name: warehouse
    namespace: analytics
    replicas: 4
    requests: {cpu: 2, memory: 8Gi}
    peak: {cpu: 900m, memory: 2Gi}

cases:
  - id: rightsize-requests
    title: Requests are several times the peak
    category: rightsizing
    difficulty: easy
    slo_seconds: 180
    namespace: shop
    workloads:
      - {name: web, replicas: 2, requests: {cpu: 2, memory: 4Gi}, peak: {cpu: 700m, memory: 600Mi}}
      - *neighbour

  - id: rightsize-replicas
    title: Replicas were left over from a sale
    category: rightsizing
    difficulty: medium
    slo_seconds: 180
    namespace: shop
    workloads:
      - name: checkout
        replicas: 12
        min_replicas: 3
        requests: {cpu: 250m, memory: 512Mi}
        peak: {cpu: 1500m, memory: 420Mi}
      - *neighbour

  - id: rightsize-memory-bound
    title: The CPU is idle, and the memory is nearly full
    category: rightsizing
    difficulty: medium
    slo_seconds: 180
    namespace: search
    workloads:
      - {name: index, replicas: 2, requests: {cpu: 4, memory: 6Gi}, peak: {cpu: 500m, memory: 5Gi}}
      - {name: query, replicas: 4, requests: {cpu: 1, memory: 2Gi}, peak: {cpu: 3, memory: 300Mi}}
      - *neighbour

  - id: rightsize-standby
    title: An idle standby must keep its size
    category: rightsizing
    difficulty: medium
    slo_seconds: 180
    namespace: payments
    headroom: 0.5
    workloads:
      - {name: api, replicas: 5, requests: {cpu: 1, memory: 2Gi}, peak: {cpu: 1200m, memory: 1Gi}}
      - name: standby
        keep: true
        replicas: 3
        requests: {cpu: 1, memory: 2Gi}
        peak: {cpu: 50m, memory: 200Mi}

  - id: rightsize-one-is-short
    title: One service wastes, one is right and one needs more
    category: rightsizing
    difficulty: hard
    slo_seconds: 180
    namespace: media
    workloads:
      - {name: upload, replicas: 6, requests: {cpu: 1, memory: 1Gi}, peak: {cpu: 1, memory: 250Mi}}
      - {name: feed, replicas: 2, requests: {cpu: 600m, memory: 600Mi}, peak: {cpu: 1, memory: 500Mi}}
      - name: encoder
        replicas: 2
        requests: {cpu: 500m, memory: 1Gi}
        limits: {cpu: 1, memory: 1Gi}
        peak: {cpu: 2500m, memory: 1500Mi}
      - *neighbour

  - id: rightsize-namespace
    title: A whole namespace was sized from one template
    category: rightsizing
    difficulty: hard
    slo_seconds: 180
    namespace: travel
    headroom: 0.3
    workloads:
      - &template
        name: booking
        replicas: 4
        min_replicas: 3
        requests: {cpu: 1, memory: 2Gi}
        peak: {cpu: 3300m, memory: 900Mi}
      - {<<: *template, name: pricing, min_replicas: 2, peak: {cpu: 800m, memory: 1500Mi}}
      - {<<: *template, name: mailer, min_replicas: 1, peak: {cpu: 100m, memory: 120Mi}}
      - {<<: *template, name: reviews, min_replicas: 2, peak: {cpu: 400m, memory: 350Mi}}
      - *neighbour
