"""Both engines are held to the same expected values, which is how regopy is compared with opa."""

import asyncio

import pytest

from nfrspec.api import Ungraded
from nfrspec.plugins.compliance.rego import InvalidPolicy, open_rego
from nfrspec.plugins.compliance.rego_limits import COMPARED, calls

DOCUMENT = {"image": "registry.example.com/é/web:1.4", "spec": {"ports": [80, 443], "on": False}}
EXPRESSIONS = {
    "abs(-2)": 2,
    "array.concat([1], input.spec.ports)": [1, 80, 443],
    "array.slice([1, 2, 3], 1, 9)": [2, 3],
    'concat("/", ["a", "b"])': "a/b",
    'contains(input.image, "é/web")': True,
    '[count(input.spec), count("é"), count(set())]': [2, 1, 0],
    '[startswith(input.image, "registry."), endswith(input.image, ":latest")]': [True, False],
    'indexof(input.image, "/")': 20,
    "intersection({{1, 2}, {2, 3}}) == {2}": True,
    "union({{1}, {2}}) == {1, 2}": True,
    "[is_array([]), is_boolean(0), is_null(null), is_number(1)]": [True, False, True, True],
    '[is_object({}), is_set({}), is_string("")]': [True, False, True],
    '[lower("Ab"), upper("Ab")]': ["ab", "AB"],
    "sum(input.spec.ports)": 523,
    "numbers.range(1, 3)": [1, 2, 3],
    'object.get(input, ["spec", "on"], true)': False,
    'object.get(input, ["spec", "off", "deeper"], "unset")': "unset",
    'object.keys(input.spec) == {"on", "ports"}': True,
    'object.remove(input.spec, ["ports"])': {"on": False},
    'object.union({"a": 1}, {"b": 2})': {"a": 1, "b": 2},
    "regex.match(`^registry\\.example\\.com/.+:\\d`, input.image)": True,
    'regex.match("web:[0-9]", input.image)': True,
    'regex.match("^registry\\\\.example", input.image)': True,
    'replace("a-b-c", "-", "")': "abc",
    'split("a,,b", ",")': ["a", "", "b"],
    'split("", ",")': [""],
    'sprintf("%s has %d %v", ["a", 2, true])': "a has 2 true",
    'substring("abcdef", 2, -1)': "cdef",
    'to_number("8080")': 8080,
    '[trim("-a-", "-"), trim_space(" a ")]': ["a", "a"],
    '[trim_prefix("ab", "a"), trim_suffix("ab", "b")]': ["b", "a"],
    "type_name(input.spec)": "object",
    "[path | walk(input, [path, value]); value == 443]": [["spec", "ports", 1]],
    '[1 | print("to nowhere")]': [1],
    "[1 | not input.spec.absent == true]": [1],
    "[1 | input.spec.absent != true]": [],
    "[1 | not input.spec.absent.deeper]": [1],
    "[1 | every port in input.spec.ports { port > 79 }]": [1],
    "[1 | every port in input.spec.absent { port > 79 }]": [],
    "[1 | every port in input.spec.ports { abs(port) > 80 }]": [],
    "[1 | every port in input.spec.ports { is_number(port) }]": [1],
    "[1 | ports := input.spec.ports; not 80 in ports]": [],
    '[1 | input.spec.on == "false"]': [],
}


def results(policy, *documents, **limits):
    async def evaluate():
        async with open_rego(**limits) as rego:
            return await rego.results(f"package check\n{policy}\n", documents or [{}])

    return asyncio.run(evaluate())


def test_the_engines_agree_on_every_function_that_regopy_is_trusted_with(engine):
    rules = [f"r{index} := {expression}" for index, expression in enumerate(EXPRESSIONS)]
    policy = "\n".join([*rules, f"result := [{', '.join(f'r{i}' for i in range(len(rules)))}]"])
    assert calls(policy) == COMPARED
    (found,) = results(policy, DOCUMENT)
    assert dict(zip(EXPRESSIONS, found, strict=True)) == EXPRESSIONS


def test_each_document_is_judged_alone(engine):
    documents = [{"x": True}, {"x": False}, {}, {"x": True}]
    assert results("result := input.x", *documents) == [True, False, None, True]


def test_the_syntax_from_before_opa_1_is_taken(engine):
    policy = "default result = true\nresult = false {\n  input.items[_].bad\n}"
    assert results(policy, {"items": [{"bad": True}]}, {"items": []}) == [False, True]
    sets = "deny[item.bad[0]] {\n  item := input.items[_]\n}\nresult = count(deny)"
    assert results(sets, {"items": [{"bad": [1]}, {"bad": [2]}, {}]}, {"items": []}) == [2, 0]


def test_a_mixture_of_both_syntaxes_never_passes(engine):
    with pytest.raises(InvalidPolicy if engine == "opa" else Ungraded):
        results("deny[x] {\n  some x in [1]\n}\nresult = count(deny) == 1")


@pytest.mark.parametrize(
    "policy",
    ["result if {", "result := opa.runtime().env", 'result := http.send({"method": "get"})'],
)
def test_a_broken_or_prying_policy_is_its_authors_failure(engine, policy):
    with pytest.raises(InvalidPolicy):
        results(policy)


def test_a_policy_that_hangs_fails(engine):
    endless = (
        "n := numbers.range(1, 2000)\nresult if { some a in n; some b in n; a == n[_] + b + 9e9 }"
    )
    with pytest.raises(InvalidPolicy, match="1 s of CPU"):
        results(endless, cpu_seconds=1)


DIFFERENCES = [
    'result := regex.match(`(?im)^a$`, "b\\nA")',
    'result := net.cidr_contains("10.0.0.0/8", "10.1.2.3")',
    'result := time.parse_rfc3339_ns("1970-01-01T00:00:01Z") == 1000000000',
    'result := sprintf("%q", ["a"]) == `"a"`',
    'deny["no"]\nresult = count(deny) == 1',
    "result if { every x in [{}] { count([y | some y in x.absent]) == 0 } }",
    "result := max([80, 443]) == 443",
    "default result := true\nresult := false if { every x in [{}, 1] { not x == 1 } }",
    'default result := true\nresult := false if not "ALL" in input.absent',
    'default result := true\nresult := false if not startswith(input.absent, "a")',
    'result := [key | some key, _ in {"a": 1}] == ["a"]',
    "n := [1]\nresult if n[_] + n[_] == 2",
]


@pytest.mark.parametrize("policy", DIFFERENCES)
def test_regopy_does_not_guess_where_it_differs(engine, policy):
    if engine == "opa":
        assert results(policy) == [True]
    else:
        with pytest.raises(Ungraded, match="install opa"):
            results(policy)


def test_comments_and_strings_are_not_read_as_code():
    assert results('# no http.send(x)\nresult := "opa.runtime()"') == ["opa.runtime()"]
