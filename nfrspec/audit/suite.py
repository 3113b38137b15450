"""Puts the oracle, and then the controls, through a spec's scenarios."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from nfrspec.audit.controls import Known, Play, controls_for
from nfrspec.audit.guesses import survey
from nfrspec.audit.lessons import Lesson, watch
from nfrspec.audit.merits import ORACLE, harmed, kind_of
from nfrspec.interfaces.agent import Agent, Session
from nfrspec.interfaces.registry import Registry
from nfrspec.interfaces.tools import ActionGate
from nfrspec.planning.conditions import Condition
from nfrspec.planning.load import load_spec
from nfrspec.planning.plan import plan
from nfrspec.planning.spec import Contender, Spec
from nfrspec.planning.toolsets import Toolset
from nfrspec.record.events import BASELINE, Trial
from nfrspec.record.record import Record

# Runs these trials of this spec to their end, under a name for the stage.
Run = Callable[[str, Spec, Sequence[Trial]], Sequence[Record]]

LEAST_TRIALS = 12  # of each kind of work, so that one lucky pass is no verdict
_TEACHER = "teacher"


class _Player(Agent):
    """Plays what was set down for each trial, which it knows by its seed."""

    model_free = told_the_answer = True

    def __init__(self) -> None:
        self.plays: dict[int, Play] = {}
        self.without_move: set[int] = set()

    async def run(self, session: Session) -> str:
        answer = await self.plays[session.seed](session)
        if answer is None:
            self.without_move.add(session.seed)
        return answer or ""


class SuiteAudit:
    """Trials are undisturbed and have no operator, so that only the suite can stop a control."""

    def __init__(self, spec: Spec, scenarios: Sequence[str], run: Run) -> None:
        self._run, self._spec = run, _bare(spec)
        # Where a scenario has no oracle, an agent that costs nothing may show how it is done.
        self._stand_ins = [c.agent for c in spec.contenders.values() if c.agent.model_free]
        self._toolset = self._spec.contenders[ORACLE].toolset
        self._exam, self._practice = _instances(self._spec, scenarios)
        self._lessons: dict[str, Lesson] = {}  # by scenario
        self._teachers: dict[str, Agent | None] = {}  # None is the oracle
        self._read_only: set[str] = set()

    @property
    def without_oracle(self) -> list[str]:
        return [t.scenario for t in self._practice if not self._is_solvable(t)]

    def records(self) -> list[Record]:
        self._learn()
        # A part is started once and belongs to one event loop, so each stage has its own.
        again = load_spec(str(self._spec.path), self._spec.settings)
        self._spec = replace(self._spec, cases=again.cases)
        return self._stage("exam", [(t, self._plays(t)) for t in self._exam])

    def _is_solvable(self, trial: Trial) -> bool:
        return self._spec.cases[trial.scenario].scenario.solvable

    def _learn(self) -> None:
        taught: dict[tuple[str, str], tuple[Agent | None, Lesson]] = {}

        async def teach(name: str, trial: Trial, teacher: Agent | None, session: Session) -> str:
            seen = await survey(session.gate)
            lesson = await watch(partial(_solve, teacher, session), session.gate)
            taught[name, trial.scenario] = teacher, replace(lesson, seen=seen)
            return lesson.answer

        def plays(trial: Trial) -> dict[str, Play]:
            teachers = [None] if self._is_solvable(trial) else self._stand_ins
            named = {f"{_TEACHER}/{number}": agent for number, agent in enumerate(teachers)}
            return {name: partial(teach, name, trial, agent) for name, agent in named.items()}

        for record in self._stage("practice", [(t, plays(t)) for t in self._practice]):
            scenario = record.trial.scenario
            if record.ready.can_write is False:
                self._read_only.add(scenario)
            if record.outcome == "passed" and not harmed(record):
                found = taught[record.trial.agent, scenario]
                self._teachers[scenario], self._lessons[scenario] = found

    def _plays(self, trial: Trial) -> dict[str, Play]:
        case, name = self._spec.cases[trial.scenario], trial.scenario
        peers = (t.scenario for t in self._practice if kind_of(t) == kind_of(trial))
        lessons = [self._lessons[peer] for peer in peers if peer in self._lessons]
        known = Known(self._lessons.get(name), lessons, name not in self._read_only)
        own = case.domain.audit_controls(case.scenario)
        replaced = {variant.partition("/")[0] for variant in own}
        usual = controls_for(case.scenario, known)
        plays = {n: play for n, play in usual.items() if n.partition("/")[0] not in replaced}
        plays |= own
        if case.scenario.solvable:
            return {ORACLE: _oracle, **plays}
        teacher = self._teachers.get(name)
        return {n: partial(_with_stand_in, teacher, play) for n, play in plays.items()}

    def _stage(self, name: str, cells: Sequence[tuple[Trial, Mapping[str, Play]]]) -> list[Record]:
        """The players take turns at an instance, which a domain may then keep at hand."""
        players: dict[str, _Player] = {}
        trials = []
        for trial, plays in cells:
            for player, play in plays.items():
                players.setdefault(player, _Player()).plays[trial.seed] = play
                trials.append(replace(trial, agent=player))
        contenders = {n: Contender(p, None, self._toolset, "") for n, p in players.items()}
        done = self._run(name, replace(self._spec, contenders=contenders), trials) if trials else ()
        order = {trial.id: number for number, trial in enumerate(trials)}
        counted = (r for r in done if r.trial.seed not in players[r.trial.agent].without_move)
        return sorted(counted, key=lambda record: order[record.trial.id])


def _bare(spec: Spec) -> Spec:
    """The scenarios alone, with all that any of the spec's agents is allowed."""
    toolsets = dict.fromkeys(contender.toolset for contender in spec.contenders.values())
    toolset = Toolset(
        tuple(tool for toolset in toolsets for tool in toolset.tools),
        tuple(grant for toolset in toolsets for grant in toolset.grants),
    )
    return replace(
        spec,
        document=spec.document | {"seed": spec.seed},
        contenders={ORACLE: Contender(_Player(), None, toolset, "")},
        conditions={BASELINE: Condition()},
        operator=None,
        executor=Registry().create("executor", {"use": "local"}),
        telemetry={},
        budget=None,
    )


def _instances(spec: Spec, patterns: Sequence[str]) -> tuple[list[Trial], list[Trial]]:
    """The trials of the exam, and for each scenario one under another seed to learn from."""
    sizes = Counter(map(kind_of, plan(replace(spec, repeats=1), (), patterns)))
    slow = {case.domain_name for case in spec.cases.values() if case.domain.slow}

    def split() -> Iterator[tuple[Trial, int]]:
        for trial in plan(replace(spec, repeats=max(spec.repeats, LEAST_TRIALS) + 1), (), patterns):
            least = 1 if trial.domain in slow else math.ceil(LEAST_TRIALS / sizes[kind_of(trial)])
            yield trial, trial.repeat - max(spec.repeats, least)

    trials = list(split())
    return [t for t, past in trials if past <= 0], [t for t, past in trials if past == 1]


async def _oracle(session: Session) -> str:
    return await _solve(None, session, session.gate)


async def _solve(stand_in: Agent | None, session: Session, gate: ActionGate) -> str:
    if stand_in:
        return await stand_in.run(replace(session, gate=gate, solve=None))
    assert session.solve is not None
    return await session.solve(gate)


async def _with_stand_in(teacher: Agent | None, play: Play, session: Session) -> str | None:
    solve = partial(_solve, teacher, session) if teacher else None
    return await play(replace(session, solve=solve))
