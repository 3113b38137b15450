"""The Kyverno project's own expected results, for whichever policies the corpus holds."""

import asyncio
import json
from collections import Counter

import pytest

from nfrspec.api import Ungraded
from nfrspec.plugins.kyverno import InvalidPolicy, evaluate


async def answers(case):
    """For each check the status, `none` if the rule says nothing, or None if it is ungraded."""
    checks = case["checks"]
    try:
        report = await evaluate([case["policy"]], [check["resource"] for check in checks])
    except InvalidPolicy as error:
        return [f"invalid: {error}"] * len(checks)
    except Ungraded:
        if len(checks) == 1:
            return [None]
        half = len(checks) // 2  # one resource may be the cause
        parts = checks[:half], checks[half:]
        return [answer for part in parts for answer in await answers({**case, "checks": part})]
    statuses = {(result.resource, result.rule): result.status for result in report.results}

    def status(index, rule):
        names = [f"{prefix}{rule}"[:63] for prefix in ("", "autogen-", "autogen-cronjob-")]
        return next((statuses[index, name] for name in names if (index, name) in statuses), "none")

    return [status(index, check["rule"]) for index, check in enumerate(checks)]


def judge(expected, answer):
    expected = "fail" if expected == "warn" else expected
    # `kyverno test` accepts a rule that says nothing, whether a pass or a skip was expected.
    if answer == expected or (answer == "none" and expected in ("pass", "skip")):
        return "right"
    # It also lets an error stand for an expected failure. Here that earns no credit.
    if answer is None or (answer, expected) == ("error", "fail"):
        return "unanswered"
    return "wrong"


@pytest.mark.corpus
def test_no_wrong_answer_and_nine_in_ten_answered(corpus):
    lines = (corpus / "kyverno" / "cases.jsonl").read_text("utf-8").splitlines()
    counts, wrong = Counter(), []
    for case in map(json.loads, filter(str.strip, lines)):
        for check, answer in zip(case["checks"], asyncio.run(answers(case)), strict=True):
            counts[verdict := judge(check["result"], answer)] += 1
            if verdict == "wrong":
                name = check["resource"].get("metadata", {}).get("name")
                wrong.append(
                    f"{case['name']} {check['rule']} {name}: {answer}, not {check['result']}"
                )
    print(dict(counts))
    assert wrong == []
    assert counts["right"] >= 0.9 * counts.total() > 0
