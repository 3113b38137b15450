"""Whose failure it is: an invalid or costly policy is its author's, a gap is ours."""

import re

import pytest

from nfrspec.api import Ungraded
from nfrspec.plugins.kyverno import InvalidPolicy
from tests.plugins.kyverno.samples import data, deny_when, pod, policy, rule, run, statuses

DENY = rule("deny: {}")
MUTATE = {"name": "label", "match": DENY["match"], "mutate": {"patchStrategicMerge": {}}}


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ("text", "must be a mapping"),
        (pod(), "unknown kind 'Pod'"),
        (policy(), "'rules' must not be empty"),
        (policy(DENY, validationFailureAction="Block"), "'Block'"),
        (policy(DENY, DENY), "same name"),
        (policy(DENY, admission=False, background=False), "cannot both be false"),
        (policy(rule("patern: {}")), "did you mean 'pattern'"),
        (policy(rule("message: no check")), "exactly one of pattern"),
        (policy(rule("{pattern: {}, deny: {}}")), "exactly one of pattern"),
        (policy(rule("foreach: [{list: a, foreach: [{deny: {}}]}]")), "needs the key 'list'"),
        (policy(rule(None)), "exactly one of validate"),
        (policy(rule("deny: {}", kinds=[])), "names no kinds"),
        (policy(rule("deny: {}", kinds=["*"])), "background: false"),
        (policy(rule("deny: {}", exclude="roles: [admin]")), "background: false"),
        (policy(rule("deny: {}", match=DENY["match"] | {"resources": {"name": "a"}})), "only one"),
        (policy(rule("pattern: {+(a): 1}")), "only for mutate"),
        (policy(rule("pattern: {^(a): 1}")), "needs a list"),
        (policy(rule(deny_when("a", "Contains"))), "unknown operator 'Contains'"),
        (policy(rule(deny_when("{{ object.spec }}"))), "no known variable"),
        (policy(rule(deny_when("{{ request.object.a-b }}"))), "not valid JMESPath"),
        (policy(rule(deny_when("{{ request.name == `web` }}"))), "not valid JMESPath"),
        (policy(rule(deny_when("{{ request.userInfo }}"))), "background: false"),
    ],
)
@pytest.mark.filterwarnings("ignore:deprecated string literal")
def test_invalid_policies_are_refused_even_without_resources(document, reason):
    with pytest.raises(InvalidPolicy, match=re.escape(reason)):
        run(document)


@pytest.mark.parametrize(
    ("document", "construct"),
    [
        (data("{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy}"), "ValidatingPolicy"),
        (data("{apiVersion: kyverno.io/v2, kind: PolicyException}"), "PolicyException"),
        (policy(MUTATE), "mutate"),
        (policy(rule("assert: {object: {}}")), "assert"),
        (policy(rule("podSecurity: {level: baseline, version: v1.22}")), "v1.22"),
        (policy(rule("pattern: {a: '$(./../b)'}")), "$(./../b)"),
        (policy(rule(deny_when("{{ a[] || '' }}"), context="[{name: a, apiCall: {}}]")), "apiCall"),
        (policy(rule(deny_when("{{ [&request.name] }}"))), "[&request.name]"),
        (policy(rule(deny_when("{{ time_now() }}"))), "time_now()"),
        (policy(rule(deny_when("{{ not_null(request.object.a, 'b') }}"))), "not_null()"),
        (policy(rule(deny_when("{{ serviceAccountName }}")), background=False), "serviceAccount"),
        (policy(rule("deny: {}", match="roles: [admin]"), background=False), "match.roles"),
        (policy(rule(deny_when("{{ regex_match('(a{999}){999}', 'a') }}"))), "repeats too much"),
        (
            policy(rule(deny_when(f"{{{{ regex_match('^(a|aa)+$', '{'a' * 80}!') }}}}"))),
            "backtracks",
        ),
    ],
)
def test_gaps_are_named(document, construct):
    with pytest.raises(Ungraded, match=re.escape(construct)):
        run(document, pod())


def test_a_gap_matters_only_where_its_rule_applies():
    services = rule("deny: {}", kinds=["Service"])
    assert statuses(policy(MUTATE, services), {"apiVersion": "v1", "kind": "Service"}) == ["fail"]


def test_a_pods_own_service_account_is_no_gap():
    validate = deny_when("{{ request.object.spec.serviceAccountName }}", value="admin")
    assert statuses(policy(rule(validate)), pod("serviceAccountName: admin")) == ["fail"]


def repeated(wrap, seed, times):
    for _ in range(times):
        seed = wrap(seed)
    return seed


@pytest.mark.parametrize(
    "validate",
    [
        repeated(lambda body: {"foreach": [{"list": str(["a"] * 9), **body}]}, deny_when(1), 9),
        {"pattern": repeated(lambda node: {"a": node, "b": node}, {}, 40)},
        {"pattern": repeated(lambda node: {"a": node}, {}, 2000)},
        deny_when("{{ request.name" + " | [@, @]" * 60 + " }}"),
        deny_when("{{ 'aaaa'" + " | replace_all(@, 'a', @)" * 9 + " }}"),
        deny_when("{{ 'aaaa'" + " | join(@, split(@, ''))" * 9 + " }}"),
        deny_when("{{ 'aaaa'" + " | regex_replace_all('a', @, @)" * 9 + " }}"),
        deny_when("{{ " + "(" * 3000 + "request" + ")" * 3000 + " }}"),
        deny_when("{{ request.object.spec.echo }}"),
    ],
    ids=["loops", "aliases", "depth", "lists", "replace", "join", "regex", "brackets", "echo"],
)
def test_a_policy_that_would_hang_fails(validate):
    with pytest.raises(InvalidPolicy):
        run(policy(rule(validate)), pod({"echo": "{{ request.object.spec.echo }}"}))


def test_a_loop_of_slow_regular_expressions_fails():
    slow = deny_when(f"{{{{ regex_match('^(a|aa)+$', '{'a' * 24}!') }}}}")
    with pytest.raises(InvalidPolicy):
        run(policy(rule({"foreach": [{"list": str(["a"] * 999), **slow}]})), pod())


def test_dates_from_yaml_are_text():
    dated = rule("pattern: {spec: {2026-01-01: 2026-01-02}}")
    assert statuses(policy(dated), pod({"2026-01-01": "2026-01-02"})) == ["pass"]


def test_wildcards_and_quantities_cannot_hang():
    wildcards = rule({"pattern": {"spec": {"a": "*a" * 60 + "b"}}})
    huge = rule(deny_when("1e999999999", "GreaterThan", "1"), name="huge")
    assert statuses(policy(wildcards, huge), pod({"a": "a" * 300})) == ["fail pass"]
