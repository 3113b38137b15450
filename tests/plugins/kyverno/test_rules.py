"""Patterns, conditions, variables and loops."""

import pytest

from tests.plugins.kyverno.samples import data, deny_when, pod, policy, rule, run, status, statuses


@pytest.mark.parametrize(
    ("pattern", "spec", "expected"),
    [
        ("{a: '?*'}", "{a: x}", "pass"),
        ("{a: '?*'}", "{a: ''}", "fail"),
        ("{a: '*'}", "{a: {b: 1}}", "pass"),
        ("{a: '*'}", "{}", "fail"),
        ("{a: 'x[1]*'}", "{a: 'x[1]y'}", "pass"),
        ("{a: '!x*'}", "{a: xy}", "fail"),
        ("{a: '!x'}", "{}", "fail"),
        ("{a: 'x | y'}", "{a: y}", "pass"),
        ("{a: '>=2 & <5'}", "{a: 5}", "fail"),
        ("{a: 10-20}", "{a: 20}", "pass"),
        ("{a: 10!-20}", "{a: 20}", "fail"),
        ("{a: '<=1Gi'}", "{a: 1024Mi}", "pass"),
        ("{a: '<=1Gi'}", "{a: 1.1G}", "fail"),
        ("{a: '<1'}", "{a: 500m}", "pass"),
        ("{a: '>1h'}", "{a: 59m60s}", "fail"),
        ("{a: '>0'}", "{}", "fail"),
        ("{a: '>0'}", "{a: [1, 0]}", "fail"),
        ("{a: 'false'}", "{a: false}", "pass"),
        ("{a: false}", "{a: 0}", "fail"),
        ("{a: false}", "{}", "fail"),
        ("{a: 1}", "{a: true}", "fail"),
        ("{a: null}", "{}", "pass"),
        ("{a: null}", "{a: x}", "fail"),
        ("{=(a): 1}", "{}", "pass"),
        ("{=(a): 1}", "{a: 2}", "fail"),
        ("{X(a): 'null'}", "{a: false}", "fail"),
        ("{(a): 1, b: 1}", "{a: 1, b: 2}", "fail"),
        ("{(a): 1, b: 1}", "{a: 2, b: 2}", "skip"),
        ("{(a): 1, b: 1}", "{b: 2}", "skip"),
        ("{l: [{(a): 1, b: 1}]}", "{l: [{a: 2}, {a: 1, b: 1}]}", "pass"),
        ("{l: [{(a): 1, b: 1}]}", "{l: [{a: 2}, {a: 1, b: 2}]}", "fail"),
        ("{=(l): [{(a): 1}], =(m): 1}", "{l: [{a: 2}], m: 1}", "pass"),
        ("{^(l): [{a: 1}]}", "{l: [{a: 2}, {a: 1}]}", "pass"),
        ("{^(l): [{a: 1}]}", "{l: [{a: 2}]}", "fail"),
        ("{b: 1, l: [{<(a): 1}]}", "{l: [{a: 2}]}", "skip"),
        ("{b: 1, l: [{<(a): 1}]}", "{l: [{a: 1}]}", "fail"),
        ("{a: '{{request.object.spec.b}}'}", "{a: 3, b: 3}", "pass"),
        ("{a: '{{request.object.spec.b}}'}", "{a: 3}", "error"),
        (r"{a: '\{{x}}'}", "{a: '{{x}}'}", "pass"),
    ],
)
def test_patterns(pattern, spec, expected):
    assert status({"pattern": {"spec": data(pattern)}}, pod(spec)) == expected


def test_wildcard_keys_cover_every_matching_annotation():
    validate = "pattern: {metadata: {=(annotations): {=(team/*): ok}}}"
    assert status(validate, pod(annotations={"team/a": "ok", "other": "bad"})) == "pass"
    assert status(validate, pod(annotations={"team/a": "ok", "team/b": "bad"})) == "fail"


def test_any_pattern_needs_one_pass_and_skips_only_if_all_do():
    either = policy(rule("anyPattern: [{spec: {(a): 1, b: 1}}, {spec: {(c): 1, d: 1}}]"))
    pods = pod("{a: 1, c: 1, d: 1}"), pod("{a: 1}"), pod()
    assert statuses(either, *pods) == ["pass", "fail", "skip"]


@pytest.mark.parametrize(
    ("key", "operator", "value", "holds"),
    [
        ("nginx:latest", "Equals", "*:latest", True),
        ("*:latest", "Equals", "nginx:latest", False),
        ("1Gi", "Equals", "1024Mi", True),
        ("1h", "Equals", 3600, True),
        (True, "Equals", "true", False),
        (2, "Equals", "2", True),
        ([1], "NotEquals", [1], False),
        ("a", "NotEquals", 1, True),
        (["a", "b"], "AnyIn", ["b*"], True),
        (["a", "b"], "AllIn", ["b"], False),
        (["a", "b"], "AnyNotIn", ["b"], True),
        (["a", "b"], "AllNotIn", ["b"], False),
        ([], "AnyNotIn", ["b"], False),
        ("a", "AnyIn", '["a", "b"]', True),
        ("ALL", "AnyNotIn", "", True),
        ([80, 5500], "AnyNotIn", "5000-6000", True),
        ([5000, 5500], "AllIn", "5000-6000", True),
        (True, "AnyIn", [True], True),
        ("a", "In", ["a"], True),
        ("a", "NotIn", ["a"], False),
        (3, "GreaterThan", "2", True),
        ("2Gi", "GreaterThan", "2G", True),
        ("90m", "GreaterThanOrEquals", "1h30m", True),
        ("1.10.0", "LessThan", "1.9.0", False),
        ("1.0.0-rc.2", "LessThan", "1.0.0", True),
        ("high", "LessThanOrEquals", 3, False),
        (61, "DurationGreaterThan", "1m", True),
    ],
)
def test_operators(key, operator, value, holds):
    assert status(deny_when(key, operator, value)) == ("fail" if holds else "pass")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("request.object.spec.absent || 'none'", "none"),
        ("request.object.spec.[initContainers, containers][].name", ["app"]),
        ("request.object.metadata.labels.keys(@)[] || `[]`", []),
        ("request.object.spec.containers[?ports == `null`].name", ["app"]),
        ("request.object.spec.containers[?name == '{{ to_lower('APP') }}'] | length(@)", 1),
        ("[request.operation, request.namespace, request.kind.kind]", ["CREATE", "shop", "Pod"]),
        ("images.containers.app.[registry, path, tag]", ["docker.io", "nginx", "1.27"]),
        ("[add('1Gi', '512Mi'), subtract('1h', '30s'), sum(`[1, 2]`)]", ["1536Mi", "59m30s", 3]),
        ("[multiply('250m', `2`), divide('1Gi', '512Mi'), modulo(`-7`, `3`)]", ["500m", 2, -1]),
        ("[round(`2.5`, `0`), compare('a', 'b'), equal_fold('A', 'a')]", [3, -1, True]),
        ("[regex_match('^[a-z]{2,3}$', 'abc'), pattern_match('a?', 'abc')]", [True, False]),
        ("[regex_replace_all('(a)(b)', 'ab', '${2}$1')]", ["ba"]),
        ("[regex_replace_all_literal('a', 'ab', '$1')]", ["$1b"]),
        ("[replace('aaa', 'a', 'b', `2`), replace_all('aaa', 'a', 'b')]", ["bba", "bbb"]),
        ("[trim('-a-', '-'), trim_prefix('ab', 'a'), truncate('abc', `2`)]", ["a", "b", "ab"]),
        ("[join('+', split('a/b', '/')), path_canonicalize('//a/../b/')]", ["a+b", "/b"]),
        ("[semver_compare('1.2.3', '>=1.0.0 <1.2.3 || 2.0.0'), to_boolean('True')]", [False, True]),
        (
            "[base64_decode(base64_encode('é')), parse_json('[1]'), parse_yaml('- a')]",
            ["é", [1], ["a"]],
        ),
        ("items(object_from_lists(['a'], ['b']), 'k', 'v')", [{"k": "a", "v": "b"}]),
        ("[lookup(['a'], `0`), label_match({a: '1'}, {a: '1', b: '2'})]", ["a", True]),
    ],
)
def test_expressions(expression, value):
    assert status(deny_when(f"{{{{ {expression} }}}}", "Equals", value)) == "fail"


@pytest.mark.parametrize(
    "expression",
    [
        "request.object.spec.absent",
        "length(request.object.spec.absent)",
        "add('1Gi', `1`)",
        "divide(`1`, `0`)",
        "regex_match('(?=a)', 'a')",
        "to_upper(`1`)",
        "invented('a')",
    ],
)
def test_expressions_in_error(expression):
    assert status(deny_when(f"{{{{ {expression} }}}}")) == "error"


def test_preconditions_skip_and_stop_early():
    conditions = """all:
      - {key: '{{request.name}}', operator: Equals, value: other}
      - {key: '{{request.object.absent}}', operator: Equals, value: 1}"""
    assert status("deny: {}", preconditions=conditions) == "skip"
    assert status("deny: {}", pod(name="other"), preconditions=conditions) == "error"


def test_context_variables_chain_and_load_only_when_used():
    context = """
      - {name: unused, apiCall: {urlPath: /api/v1/pods}}
      - {name: limits, variable: {value: {most: 2}}}
      - {name: most, variable: {value: '{{limits}}', jmesPath: most}}
      - {name: asked, variable: {jmesPath: request.object.spec.copies, default: 1}}"""
    validate = deny_when("{{asked}}", "GreaterThan", "{{most}}")
    assert status(validate, context=context) == "pass"
    assert status(validate, pod("{copies: 3}"), context=context) == "fail"


def test_nested_loops():
    inner = {"list": "element.ports", **deny_when("{{element0.name}}:{{element1}}", value="b:22")}
    loops = policy(rule({"foreach": [{"list": "request.object.spec.items", "foreach": [inner]}]}))
    specs = "items: [{name: a, ports: [22]}]", "items: [{name: a}, {name: b, ports: [1, 22]}]", "{}"
    assert statuses(loops, *map(pod, specs)) == ["pass", "fail", ""]


def test_a_loop_pattern_applies_to_the_element_unless_told_otherwise():
    loop = {"list": "request.object.spec.containers", "pattern": {"name": "app"}}
    assert status({"foreach": [loop]}) == "pass"
    assert status({"foreach": [{**loop, "elementScope": False}]}) == "fail"


def test_a_failure_says_what_and_where():
    validate = (
        "{message: '{{request.name}} is unpinned', pattern: {spec: {containers: [{image: '*@*'}]}}}"
    )
    report = run(policy(rule(validate)), pod())
    assert report.results[0].message == "web is unpinned (failed at /spec/containers/0/image/)"
    assert (report.engine, report.flagged) == ("built-in Kyverno evaluator", {0})
