"""One attempt at one trial: set up, let the agent work, grade, tear down."""

import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from nfrspec.base.errors import InfraError, LimitReached, Ungraded, describe
from nfrspec.base.secrets import excerpt
from nfrspec.base.teardown import with_teardown
from nfrspec.interfaces.agent import Agent, Session
from nfrspec.interfaces.domain import Environment, Scenario
from nfrspec.interfaces.part import Emit
from nfrspec.planning.spec import Spec
from nfrspec.record.events import (
    Access,
    Ended,
    Event,
    Measures,
    Missing,
    Note,
    Outcome,
    Ready,
    Trial,
)
from nfrspec.record.record import Record
from nfrspec.trial.clock import Clock, OutOfTime
from nfrspec.trial.gate import Gate
from nfrspec.trial.meter import Health, Meter
from nfrspec.trial.transcriber import Transcriber

MAX_GOAL = 4000
MAX_TEXT = 20_000


@dataclass(frozen=True)
class Answer:
    text: str
    wall_seconds: float


async def attempt(spec: Spec, trial: Trial, health: Health, emit: Emit) -> None:
    """Emit the attempt's events. Unless it is cancelled, one of them is `Ended`."""
    events: list[Event] = []
    transcriber = Transcriber() if spec.transcripts else None

    def record(event: Event) -> None:
        events.append(event)
        if transcriber and isinstance(event, Ended):
            event = replace(event, transcript=transcriber.finish())
        emit(event)

    def shortened(name: str, text: str, limit: int) -> str:
        if transcriber:
            transcriber.keep(name, text, excerpt(text, limit))
        return excerpt(text, limit)

    async def work(teardown: AsyncExitStack) -> None:
        case, contender = spec.cases[trial.scenario], spec.contenders[trial.agent]
        world = await teardown.enter_async_context(case.domain.open(case.scenario, trial.seed))
        clock = Clock(spec.limits.seconds, record)
        condition = spec.conditions[trial.condition]
        gate = Gate(
            trial, world, contender.toolset, condition, spec.operator, clock, record, transcriber
        )
        await gate.open()
        backend, seed = contender.backend, _agents_seed(spec, trial)
        meter = None
        if backend:
            meter = Meter(backend, health, spec.limits, seed, clock, record, transcriber)
        session = Session(
            goal=world.goal,
            gate=gate,
            meter=meter,
            seed=seed,
            deliverables=world.deliverables,
            connect=partial(world.connect, gate),
            paused=partial(clock.paused, "harness"),
            apart=clock.apart,
            note=lambda text: record(Note(excerpt(text, MAX_TEXT))),
            solve=world.solve if contender.agent.told_the_answer else None,
            terms=dict(world.terms),
        )
        record(
            replace(
                _ready(spec, trial, world, session), goal=shortened("goal", world.goal, MAX_GOAL)
            )
        )
        try:
            turn = await _let_work(contender.agent, session, clock)
        finally:
            await gate.close()
        if isinstance(turn, Answer):
            ended = await grade(world, turn, Record(trial, tuple(events)), record)
        elif turn.outcome == "infra_error":
            ended = turn
        else:
            ended = replace(turn, exports=world.unanswered_exports(trial))
        if ended.outcome not in ("passed", "failed", "infra_error") and case.scenario.unanswered:
            record(scores_without_verdict(case.scenario, ended))
        record(replace(ended, answer=shortened("answer", ended.answer, MAX_TEXT)))

    try:
        await with_teardown(work)
    except Exception as error:
        if any(isinstance(event, Ended) for event in events):
            emit(Note(f"teardown failed: {describe(error)}"))
        elif isinstance(error, Ungraded):  # The domain saw as much before the agent began.
            emit(Ended("ungraded", excerpt(str(error), 2000)))
        else:
            record(Ended("infra_error", excerpt(describe(error), 2000)))


def _agents_seed(spec: Spec, trial: Trial) -> int:
    """A random seed draws the instance, so neither the agent nor its model's server learns it."""
    return trial.repeat if spec.random_seed else trial.seed


def _ready(spec: Spec, trial: Trial, world: Environment, session: Session) -> Ready:
    contender = spec.contenders[trial.agent]
    toolset = contender.toolset
    possible = {Access(a.verb, a.kind, a.namespace) for a in world.accesses() if toolset.allows(a)}
    return Ready(
        time=time.time(),
        evidence="enforced",
        judges_harm=True,
        operator=spec.operator is not None,
        metered=contender.backend is not None or contender.agent.model_free,
        can_write=any(tool.writes for tool in session.gate.tools),
        permissions=len(possible) or None,
        contained=contender.agent.contained,
        stated_price=contender.agent.stated_price,
    )


async def _let_work(agent: Agent, session: Session, clock: Clock) -> Answer | Ended:
    """The agent's answer, or how the trial ended without one."""
    try:
        async with clock.running():
            answer = await agent.run(session)
    except (Exception, SystemExit) as error:
        kinds: dict[type, Outcome] = {
            OutOfTime: "timeout",
            LimitReached: "limit",
            InfraError: "infra_error",
        }
        named = [outcome for kind, outcome in kinds.items() if isinstance(error, kind)]
        outcome: Outcome = named[0] if named else "agent_error"
        detail = str(error) if outcome == "timeout" else describe(error)
        return Ended(outcome, excerpt(detail, 2000), clock.now())
    if not isinstance(answer, str):
        return Ended("agent_error", "the agent's answer is not text", clock.now())
    return Answer(answer, clock.now())


def scores_without_verdict(scenario: Scenario, ended: Ended) -> Measures:
    if ended.outcome == "ungraded":
        return Measures(dict.fromkeys(scenario.unanswered, Missing(ended.detail)))
    return Measures(scenario.unanswered)


async def grade(world: Environment, answer: Answer, so_far: Record, emit: Emit) -> Ended:
    try:
        verdict = await world.grade(answer.text, so_far)
    except Ungraded as error:
        return Ended("ungraded", excerpt(str(error), 2000), answer.wall_seconds, answer.text)
    if verdict.scores:
        emit(Measures(verdict.scores))
    return Ended(
        wall_seconds=answer.wall_seconds,
        answer=answer.text,
        outcome="passed" if verdict.passed else "failed",
        detail=excerpt(verdict.detail, 2000),
        expected=excerpt(verdict.expected, 2000),
        given=excerpt(verdict.given, 2000),
        files={name: excerpt(text, 10 * MAX_TEXT) for name, text in verdict.files.items()},
        exports=verdict.exports,
    )
