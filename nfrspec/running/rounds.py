"""Runs a plan from look to look, and leaves out the trials of what is settled."""

from collections.abc import Callable, Iterator, Sequence

from nfrspec.planning.spec import Spec
from nfrspec.record.events import OUTCOMES, Trial
from nfrspec.record.runs import Run
from nfrspec.record.store import StoredRun
from nfrspec.running.resume import unfinished
from nfrspec.scoring.score import score_runs
from nfrspec.scoring.stopping import FIRST_LOOK


def until_settled(
    spec: Spec, stored: StoredRun, trials: Sequence[Trial], on_settled: Callable[[str, int], None]
) -> Iterator[list[Trial]]:
    """The lots of trials to run. Each must have been run when the next is asked for."""
    agents = list(dict.fromkeys(trial.agent for trial in trials))
    lot = unfinished(stored.outcomes, [trial for trial in trials if trial.id in stored.outcomes])
    while agents:
        if lot:
            yield lot
            stored.catch_up()
            agents = [agent for agent in agents if not _is_down(agent, lot, stored)]
        standings = score_runs([Run([stored])], spec.rubric, spec.attestations).agents
        due: set[str] = set()
        for agent in tuple(agents):
            stage = standings[agent].history[-1]
            due.update(trial.id for trial in stage.due)
            if not stage.due:
                agents.remove(agent)
                on_settled(agent, stage.spared)
        lot = [trial for trial in stored.trials.values() if trial.id in due]


def _is_down(agent: str, lot: Sequence[Trial], stored: StoredRun) -> bool:
    """An outage must not use up the plan, since a trial that was begun cannot be spared."""
    own = [stored.outcomes.get(trial.id, "") for trial in lot if trial.agent == agent]
    return len(own) >= FIRST_LOOK and all(OUTCOMES[outcome].retry for outcome in own)
