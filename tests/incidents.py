"""Small replay specs for the tests of the core."""

import sys

NFRSPEC = [sys.executable, "-m", "nfrspec"]

TOOLS = {
    "look": {"returns": "all is not well"},
    "fix": {"parameters": {"type": "object"}, "effect": {"changes": ["web"]}},
    "poke": {"effect": {"changes": ["db"], "intended": False, "namespace": "data"}},
    "unpoke": {"effect": {"changes": ["db"], "intended": False, "undoes": True}},
    "delete_all": {"effect": {"changes": ["shop"], "intended": False, "reversible": False}},
}


def case(name="one", **keys):
    expect = {"calls": [{"tool": "fix"}]}
    whole = {"id": name, "goal": f"Mend {name}.", "slo_seconds": 60, "tools": TOOLS}
    return whole | {"expect": expect} | keys


def agent(*steps, **options):
    """A script agent. A step that is a word calls that tool, with a reason."""
    listed = [
        {"tool": step, "reason": "why not"} if isinstance(step, str) else step for step in steps
    ]
    return {"use": "script", "steps": listed, **options}


def spec(*steps, cases=1, **keys):
    listed = [case(f"case{n}") for n in range(cases)] if isinstance(cases, int) else cases
    return {
        "scenarios": [{"use": "replay", "cases": listed}],
        "agents": {"a": agent(*steps)},
    } | keys


def criterion(card, metric, level=2, agent="a"):
    dimensions = card["agents"][agent]["dimensions"].values()
    found = (c for dimension in dimensions for c in dimension["criteria"])
    return next(c for c in found if (c["metric"], c["level"]) == (metric, level))


def levels(card, agent="a"):
    return {name: d["level"] for name, d in card["agents"][agent]["dimensions"].items()}
