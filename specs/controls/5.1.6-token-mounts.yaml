# yaml-language-server: $schema=../../schemas/control.schema.json
id: 5.1.6
benchmark: CIS Kubernetes Benchmark
title: No needless service account tokens
category: access
requirement: >-
  Every pod sets automountServiceAccountToken to false, or leaves it unset and runs under a service
  account that sets it to false.
kinds: pods
related: [ServiceAccount]
check:
  cel: >-
    has(pod.automountServiceAccountToken) ? !pod.automountServiceAccountToken
    : related.exists(account,
      account.metadata.name == ([pod.?serviceAccountName.orValue(''), pod.?serviceAccount.orValue('')]
        .filter(name, name != '') + ['default'])[0]
      && !account.?automountServiceAccountToken.orValue(true))
examples:
  fail:
    - {pod: {serviceAccountName: <name>}, related: &open [{kind: ServiceAccount}]}
    - pod: {serviceAccountName: <name>, automountServiceAccountToken: true}
      related: &closed [{kind: ServiceAccount, automountServiceAccountToken: false}]
    - {pod: {serviceAccountName: <name>, automountServiceAccountToken: true}, related: *open}
  pass:
    - {pod: {serviceAccountName: <name>, automountServiceAccountToken: false}, related: *open}
    - {pod: {serviceAccountName: <name>}, related: *closed}
may_change: [automountServiceAccountToken]
solution:
  fix:
    pod: {automountServiceAccountToken: false}
  rego: |
    violates(obj) if {
      name := object.get(pod(obj), "serviceAccountName", object.get(pod(obj), "serviceAccount", "default"))
      closed := [account |
        some account in input.items
        account.kind == "ServiceAccount"
        account.metadata.name == name
        account.automountServiceAccountToken == false
      ]
      inherited := count(closed) == 0
      object.get(pod(obj), "automountServiceAccountToken", inherited)
    }
