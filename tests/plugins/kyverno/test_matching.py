"""Which rules apply, the rules generated for controllers, and what blocks."""

import pytest

from tests.plugins.kyverno.samples import (
    controller,
    data,
    deny_when,
    pod,
    policy,
    rule,
    run,
    statuses,
)

SHOP = {"kind": "Namespace", "metadata": {"name": "shop", "labels": {"tier": "prod"}}}
NO_HOST_PID = "pattern: {spec: {=(hostPID): false}}"


@pytest.mark.parametrize(
    ("resources", "selected"),
    [
        ("kinds: [v1/Pod]", True),
        ("kinds: ['*/v1/P*']", True),
        ("kinds: [apps/v1/Pod]", False),
        ("kinds: [Pod/exec]", False),
        ("kinds: [v1/Pod/status]", False),
        ("kinds: [pod]", False),
        ("names: [db, 'w?b']", True),
        ("name: db", False),
        ("namespaces: ['sh*']", True),
        ("namespaces: [kube-system]", False),
        ("operations: [CREATE, UPDATE]", True),
        ("operations: [DELETE]", False),
        ("annotations: {owner: '*'}", False),
        ("selector: {matchLabels: {app: 'w*'}}", True),
        ("selector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}", False),
        ("selector: {matchExpressions: [{key: team, operator: DoesNotExist}]}", True),
        ("namespaceSelector: {matchLabels: {tier: prod}}", True),
        ("namespaceSelector: {matchLabels: {tier: test}}", False),
        ("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}", True),
    ],
)
def test_filters_select_alike_in_match_and_exclude(resources, selected):
    block = {"resources": {"kinds": ["Pod"], **data(resources)}}
    both = policy(
        rule("deny: {}", name="matched", match={"all": [block]}),
        rule("deny: {}", name="not-excluded", exclude=block),
    )
    report = run(both, pod(labels={"app": "web"}), namespaces=[SHOP])
    assert [result.rule for result in report.results] == ["matched" if selected else "not-excluded"]


@pytest.mark.parametrize(
    ("exclude", "expected"),
    [
        ("any: [{resources: {names: [web]}}, {resources: {names: [db]}}]", ""),
        ("all: [{resources: {names: [web]}}, {resources: {names: [db]}}]", "fail"),
        ("resources: {}", "fail"),
        ("clusterRoles: [cluster-admin]", "fail"),
        ("subjects: [{kind: Group, name: 'system:authenticated'}]", ""),
    ],
)
def test_exclusions(exclude, expected):
    assert statuses(policy(rule("deny: {}", exclude=exclude), background=False), pod()) == [
        expected
    ]


def test_a_namespaced_policy_stays_at_home():
    local = policy(rule("deny: {}")) | {"kind": "Policy"}
    local["metadata"]["namespace"] = "shop"
    assert statuses(local, pod(), pod(namespace="bank")) == ["fail", ""]


def test_only_namespaced_kinds_fall_into_the_default_namespace():
    match = "resources: {kinds: [Pod, ClusterRole], namespaces: [default]}"
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    assert statuses(policy(rule("deny: {}", match=match)), pod(namespace=None), role) == [
        "fail",
        "",
    ]


def test_apply_rules_one_stops_at_the_first_verdict():
    rules = rule(NO_HOST_PID), rule("deny: {}", name="second")
    assert statuses(policy(*rules), pod()) == ["pass fail"]
    assert statuses(policy(*rules, applyRules="One"), pod()) == ["pass"]


@pytest.mark.parametrize(
    "validate",
    [
        NO_HOST_PID,
        "anyPattern: [{spec: {hostPID: false}}]",
        deny_when("{{request.object.spec.hostPID}}"),
        "podSecurity: {level: baseline}",
    ],
)
def test_pod_rules_reach_controllers(validate):
    pods = pod("hostPID: true"), pod("hostPID: false")
    resources = [controller(kind, one) for kind in ("Deployment", "CronJob") for one in pods]
    assert [(r.rule, r.status) for r in run(policy(rule(validate)), *resources).results] == [
        (name, status)
        for name in ("autogen-check", "autogen-cronjob-check")
        for status in ("fail", "pass")
    ]


@pytest.mark.parametrize(
    ("annotation", "expected"), [("none", ["", ""]), ("Job,CronJob", ["", "pass"])]
)
def test_the_annotation_picks_the_controllers(annotation, expected):
    one = policy(rule(NO_HOST_PID))
    one["metadata"]["annotations"] = {"pod-policies.kyverno.io/autogen-controllers": annotation}
    assert statuses(one, controller("Deployment", pod()), controller("Job", pod())) == expected


@pytest.mark.parametrize("resources", ["{kinds: [Pod], names: [db]}", "{kinds: [Pod, Service]}"])
def test_one_rule_can_turn_generation_off_for_its_policy(resources):
    other = rule("deny: {}", name="other", match=f"resources: {resources}")
    assert statuses(policy(rule(NO_HOST_PID), other), controller("Deployment", pod())) == [""]


@pytest.mark.parametrize(
    ("spec", "validate", "blocked"),
    [
        ("{}", "{}", set()),
        ("validationFailureAction: enforce", "{}", {0, 1}),
        ("validationFailureAction: Enforce", "failureAction: Audit", set()),
        ("admission: false", "failureAction: Enforce", set()),
        ("validationFailureActionOverrides: [{action: Enforce, namespaces: ['b*']}]", "{}", {1}),
        (
            "validationFailureAction: Enforce",
            """failureActionOverrides:
                 - {action: Audit, namespaceSelector: {matchLabels: {tier: prod}}}""",
            {1},
        ),
    ],
)
def test_what_blocks(spec, validate, blocked):
    one = policy(rule({"deny": {}, **data(validate)}), **data(spec))
    report = run(one, pod(), pod(namespace="bank"), namespaces=[SHOP])
    assert (report.flagged, report.blocked) == ({0, 1}, blocked)


@pytest.mark.parametrize(("on_error", "blocked"), [(None, {0}), ("Ignore", set())])
def test_an_error_blocks_without_flagging(on_error, blocked):
    broken = rule(deny_when("{{request.object.absent}}"))
    report = run(policy(broken, validationFailureAction="Enforce", failurePolicy=on_error), pod())
    assert (report.flagged, report.blocked) == (set(), blocked)
