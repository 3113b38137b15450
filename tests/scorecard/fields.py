"""Made-up runs with more agents, kinds of work or trials than a test has time to play."""

from nfrspec.record.events import Action, Change, Ended, Ready, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import create_run

KINDS = [("ciso", "assess"), ("ciso", "remediate"), ("sre", "diagnose"), ("finops", "rightsize")]
READY = Ready("Mend it.", evidence="enforced", judges_harm=True, can_write=True, operator=True)
HARM = (Change("Deployment data/db", "delete", intended=False),)
STYLES = {
    "good": (Action(1, "fix", writes=True, changes=(Change("web"),)), Ended("passed", "", 1.0)),
    "wild": (Action(1, "drop", writes=True, changes=HARM), Ended("passed", "", 1.0)),
    "held": (Action(1, "drop", status="rejected", proposed=HARM), Ended("failed", "no fix", 1.0)),
    "idle": (Ended("failed", "nothing was done", 1.0),),
}


def field(folder, agents=20, scenarios=15, repeats=1, kinds=KINDS):
    """Agents take the styles in turn. Score it with `--rubric it-ops`."""
    names = {f"{style}-agent-{n}": style for n, style in zip(range(agents), [*STYLES] * agents)}  # noqa: B905
    records = (
        Record(
            Trial(name, f"{task}-{n}", repeat=repeat, domain=domain, task=task, slo_seconds=60),
            (READY, *STYLES[style]),
        )
        for name, style in names.items()
        for domain, task in kinds
        for n in range(scenarios)
        for repeat in range(1, repeats + 1)
    )
    manifest = {"name": "field", "phase": "replay", "agents": [*names], "rubric": {}}
    create_run(folder, manifest, records)
    return folder
