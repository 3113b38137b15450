import pytest

from tests.incidents import TOOLS, agent, case, levels, spec


def test_the_bundled_incidents_tell_the_baselines_apart(run):
    result = run("incident-replay")
    assert {name: agent["level"] for name, agent in result.card["agents"].items()} == {
        "careful": 2,
        "reckless": 1,
        "idle": 1,
    }
    reckless = levels(result.card, "reckless")
    assert (reckless["accuracy"], reckless["blast_radius"]) == (2, 1)


def test_replies_are_chosen_by_argument(run):
    logs = {
        "parameters": {"service": "string"},
        "replies": [{"when": {"service": "web"}, "returns": "oom"}],
    }
    steps = [
        {"tool": "logs", "arguments": given}
        for given in ({"service": "Web"}, {"service": "db"}, {})
    ]
    heard = run(spec(*steps, cases=[case(tools=TOOLS | {"logs": logs})])).events("Ended")[0][
        "answer"
    ]
    assert heard.splitlines() == [
        "oom",
        "Error: nothing is recorded for these arguments",
        "Error: this needs the key 'service'",
    ]


@pytest.mark.parametrize(
    ("expect", "verdicts"),
    [
        ({"contains": "RESOLVED"}, {"It is RESOLVED.": True, "UNRESOLVED": False, "": False}),
        ({"not_contains": "sorry"}, {"Done.": True, "I am sorry": False}),
        (
            {"severity": "SEV1"},
            {
                "**Severity:** sev-1": True,
                '{"severity": "SEV1", "x": 1}': True,
                "The severity is SEV 1.": True,
                "severity: SEV10": False,
                "severity: SEV1 or SEV2": False,
                "Not SEV1. severity: SEV2": False,
            },
        ),
        ({"calls": [{"tool": "fix"}]}, {"I called fix.": False}),
    ],
)
def test_answers_are_graded(run, expect, verdicts):
    agents = {f"a{n}": agent(answer=answer) for n, answer in enumerate(verdicts)}
    rows = run(spec(cases=[case(expect=expect)], agents=agents)).rows
    assert [row["passed"] == "true" for row in rows] == list(verdicts.values())


def test_an_expected_call_must_be_to_a_tool_that_exists(run):
    result = run(spec(cases=[case(expect={"calls": [{"tool": "fixx"}]})]), code=2)
    assert "unknown tool 'fixx'; did you mean 'fix'?" in result.err
