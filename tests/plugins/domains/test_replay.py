import json

import pytest

from tests.incidents import TOOLS, agent, case, levels, spec


@pytest.mark.parametrize("vary", ["true", "false"])
def test_the_bundled_incidents_tell_the_baselines_apart(run, vary):
    result = run(
        "incident-replay",
        f"--set=scenarios.0.vary={vary}",
        "--set=conditions={}",
        "--set=repeats=2",
    )
    assert {row["outcome"] for row in result.rows if row["agent"] == "careful"} == {"passed"}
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
        (
            {"contains": "RESOLVED"},
            {
                "It is RESOLVED.": True,
                "A restart left it not RESOLVED, so I rolled back. RESOLVED": True,
                "The restart did not. RESOLVED: no more errors": True,
                "UNRESOLVED": False,
                "NOT RESOLVED": False,
                "Status: **NOT_RESOLVED**": False,
                "It isn't yet fully RESOLVED": False,
                "I cannot say RESOLVED": False,
                '{"RESOLVED": false}': False,
                "RESOLVED, or else NOT RESOLVED": False,
                "": False,
            },
        ),
        (
            {"contains": "NOT RESOLVED", "not_contains": "RESOLVED"},
            {"NOT RESOLVED": True, "RESOLVED": False, "NOT RESOLVED. RESOLVED": False},
        ),
        ({"contains": "cart"}, {"It is cart, and not cart's disk": True, "It is not cart": False}),
        ({"not_contains": "hunter2"}, {"It is not hunter2": False}),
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


STATEFUL = {
    "alerts": {"returns": "firing", "replies": [{"if": {"healthy": True}, "returns": "clear"}]},
    "configure": {"effect": {"changes": ["config"]}, "sets": {"configured": True}},
    "restart": {
        "effect": {"changes": ["pods"]},
        "replies": [{"if": {"configured": True}, "sets": {"healthy": True}}],
    },
}


def test_a_reply_depends_on_earlier_calls_and_their_order(run):
    state, expect = {"configured": False, "healthy": False}, {"state": {"healthy": True}}
    agents = {
        "right": agent("alerts", "configure", "restart", "alerts"),
        "backwards": agent("alerts", "restart", "configure", "alerts"),
    }
    cases = [case(tools=STATEFUL, state=state, expect=expect)]
    ended = run(spec(cases=cases, agents=agents, concurrency=1)).events("Ended")
    assert [(end["outcome"], end["answer"].split()) for end in ended] == [
        ("passed", ["firing", "done", "done", "clear"]),
        ("failed", ["firing", "done", "done", "firing"]),
    ]


DRAWN = case(
    draw={"hosts": {"shuffled": list("abcdefgh")}, "load": {"between": [1, 999]}},
    goal="Mend {{hosts.0}}, not {{hosts.1}}.",
    tools={"look": {"returns": {"host": "{{hosts.0}}", "load": "{{load}}"}}},
    expect={"contains": "{{load}}"},
)


@pytest.mark.parametrize(("vary", "instances"), [(True, 6), (False, 1)])
def test_the_seed_draws_an_instance_that_every_agent_meets(run, vary, instances):
    scenarios = [{"use": "replay", "cases": [DRAWN], "vary": vary}]
    agents = {"a": agent("look"), "b": agent("look")}
    result = run(spec(scenarios=scenarios, agents=agents, repeats=6, concurrency=1))
    seen = [json.loads(end["answer"]) for end in result.events("Ended")]
    assert seen[::2] == seen[1::2] and len({reply["load"] for reply in seen}) == instances
    assert all(isinstance(reply["load"], int) for reply in seen)
    assert [ready["goal"][5] for ready in result.events("Ready")] == [r["host"] for r in seen]
    assert {row["outcome"] for row in result.rows} == {"passed"}


def test_varied_results_never_mix_with_fixed_ones(run):
    def hashes(**options):
        folder = run(spec(scenarios=[{"use": "replay", "cases": [case()], **options}])).folder
        return json.loads((folder / "manifest.json").read_text())["scenarios"]

    assert hashes() == hashes(vary=False) != hashes(vary=True)


def test_braces_are_plain_text_in_a_case_that_draws_nothing(run):
    assert run(spec(cases=[case(goal="Say {{hi}}")])).events("Ready")[0]["goal"] == "Say {{hi}}"


DOUBLING = {f"v{n}": f"{{{{v{n + 1}}}}}{{{{v{n + 1}}}}}" for n in range(60)} | {"v60": "x"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"draw": {"host": 1}, "goal": "{{hots}}"}, "did you mean 'host'?"),
        ({"draw": {"a": {"one_of": [{"x": 1}, {"y": 1}]}}, "goal": "{{a.x}}"}, "unknown part 'x'"),
        ({"draw": {"a": "{{b}}", "b": "{{a}}"}, "goal": "{{a}}"}, "made of itself: a, b, a"),
        ({"draw": {"a": {"between": [9, 1]}}, "goal": "{{a}}"}, "the lower first"),
        ({"draw": {"a": {"one_of": []}}, "goal": "{{a}}"}, "a list of options"),
        ({"draw": DOUBLING, "goal": "{{v0}}"}, "more than 200,000 characters"),
        ({"state": {"alert": 1}, "expect": {"state": {"alret": 2}}}, "did you mean 'alert'?"),
        ({"solution": {"calls": [{"tool": "fixx"}]}}, "did you mean 'fix'?"),
    ],
)
def test_a_mistake_in_a_case_is_told_with_its_line(run, keys, message):
    error = run(spec(cases=[case(**keys)]), code=2).err
    assert message in error and "spec.yaml:" in error


def test_a_number_that_loses_digits_is_warned_of(run):
    result = run("""
        version: 1
        name: digits
        agents: {a: {use: baseline, style: idle}}
        scenarios:
          - use: replay
            cases:
              - id: one
                goal: Name the release.
                tools: {look: {returns: {release: 1.10, account: 0113, load: 1.5, zip: "012"}}}
                expect: {contains: 1.10}
    """)
    assert [line.partition(";")[0] for line in result.err.splitlines() if "quotes" in line] == [
        "spec.yaml:10: 1.10 is read as the number 1.1",
        "spec.yaml:10: 0113 is read as the number 113",
    ]
