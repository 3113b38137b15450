import re

import pytest

from nfrspec.api import Ungraded
from nfrspec.plugins.kyverno import InvalidPolicy
from tests.plugins.kyverno.samples import controller, pod, policy, rule, run, statuses

pytest.importorskip("cel_expr_python")


def cel_rule(expression, name="check", variables=None, **fields):
    named = [{"name": key, "expression": value} for key, value in (variables or {}).items()]
    cel = {"expressions": [{"expression": expression}], "variables": named}
    return rule({"cel": cel}, name=name, **fields)


def test_expressions():
    cases = {
        "object.spec.?hostPID.orValue(false)": "fail",
        "object.spec.absent == 1": "fail",
        "object.spec.absent == 1 || oldObject == null": "pass",
        "request.operation == 'CREATE' && namespaceObject.metadata.name == 'shop'": "pass",
        "object.spec.containers.all(c, c.image.split(':')[1].matches('^[0-9.]+$'))": "pass",
        "quantity('1Gi').isGreaterThan(quantity('1G'))": "pass",
        "quantity('1') == quantity('1000m')": "pass",
        "quantity('1Gi').sub(quantity('1Gi')).sign() == 0 && !isQuantity('much')": "pass",
        "quantity('much').asInteger() > 0": "fail",
        "[1, 2].sum() == 3 && 'a12'.find('[0-9]+') == '12' && sets.contains([1, 2], [2])": "pass",
    }
    rules = [cel_rule(expression, f"rule-{i}") for i, expression in enumerate(cases)]
    results = run(policy(*rules), pod()).results
    assert dict(zip(cases, (result.status for result in results), strict=True)) == cases


def test_variables_preconditions_and_controllers():
    one = cel_rule(
        "!variables.shared",
        variables={
            "unused": "object.absent",
            "pod": "object.spec",
            "shared": "variables.pod.hostPID",
        },
        celPreconditions=[{"name": "set", "expression": "has(object.spec.hostPID)"}],
    )
    pods = pod("hostPID: true"), pod("hostPID: false"), pod()
    resources = [*pods, *(controller("CronJob", one) for one in pods)]
    assert statuses(policy(one), *resources) == ["fail", "pass", "skip"] * 2


@pytest.mark.parametrize(
    ("expression", "error", "reason"),
    [
        ("object.spec ==", InvalidPolicy, "Syntax error"),
        ("pod.spec.hostPID", InvalidPolicy, "undeclared reference"),
        ("object.metadata.labels.all(k, v, v != '')", Ungraded, "not supported"),
        ("lists.range(999).all(a, lists.range(999).all(b, true))", InvalidPolicy, "loops too long"),
        ("['aaaaaaaa']" + ".map(s, s.replace('a', s))" * 5 + " == []", InvalidPolicy, "memory"),
        ("isURL('a')", Ungraded, "isURL"),
        ("has(oldObject.spec)", Ungraded, "selecting from null"),
        ("object.spec.containers.orValue([]).size() > 0", Ungraded, "not optional"),
    ],
)
def test_refusals(expression, error, reason):
    with pytest.raises(error, match=re.escape(reason)):
        run(policy(cel_rule(expression)), pod())
