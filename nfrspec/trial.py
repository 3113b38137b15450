"""One attempt at one trial: set up, let the agent work, grade, tear down."""

import time
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from nfrspec.agent import Agent, Session
from nfrspec.clock import Clock, OutOfTime
from nfrspec.domain import Environment, Scenario
from nfrspec.errors import InfraError, LimitReached, Ungraded, describe
from nfrspec.gate import Gate
from nfrspec.meter import Health, Meter
from nfrspec.record import (
    Access,
    Ended,
    Event,
    Measures,
    Missing,
    Note,
    Outcome,
    Ready,
    Record,
    Trial,
)
from nfrspec.resources import Emit
from nfrspec.secrets import excerpt
from nfrspec.spec import Spec
from nfrspec.teardown import with_teardown

MAX_TEXT = 20_000


async def attempt(spec: Spec, trial: Trial, health: Health, emit: Emit) -> None:
    """Emit the attempt's events. Unless it is cancelled, one of them is `Ended`."""
    events: list[Event] = []

    def record(event: Event) -> None:
        events.append(event)
        emit(event)

    async def work(teardown: AsyncExitStack) -> None:
        case, contender = spec.cases[trial.scenario], spec.contenders[trial.agent]
        world = await teardown.enter_async_context(case.domain.open(case.scenario, trial.seed))
        clock = Clock(spec.limits.seconds, record)
        condition = spec.conditions[trial.condition]
        gate = Gate(trial, world, contender.toolset, condition, spec.operator, clock, record)
        await gate.open()
        backend = contender.backend
        meter = Meter(backend, health, spec.limits, trial.seed, clock, record) if backend else None
        session = Session(
            goal=world.goal,
            gate=gate,
            meter=meter,
            seed=trial.seed,
            deliverables=world.deliverables,
            connect=partial(world.connect, gate),
            paused=partial(clock.paused, "harness"),
            note=lambda text: record(Note(excerpt(text, MAX_TEXT))),
        )
        record(_ready(spec, trial, world, session))
        try:
            ended = await _let_work(contender.agent, session, clock)
        finally:
            await gate.settle()
        if ended.outcome == "passed":
            ended = await _grade(world, ended, Record(trial, tuple(events)), record)
        elif ended.outcome != "infra_error":
            ended = replace(ended, exports=world.unanswered_exports(trial))
        if ended.outcome not in ("passed", "failed", "infra_error") and case.scenario.unanswered:
            record(_scores_without_verdict(case.scenario, ended))
        record(replace(ended, answer=excerpt(ended.answer, MAX_TEXT)))

    try:
        await with_teardown(work)
    except Exception as error:
        if any(isinstance(event, Ended) for event in events):
            emit(Note(f"teardown failed: {describe(error)}"))
        else:
            emit(Ended("infra_error", excerpt(describe(error), 2000)))


def _ready(spec: Spec, trial: Trial, world: Environment, session: Session) -> Ready:
    contender = spec.contenders[trial.agent]
    toolset = contender.toolset
    possible = {Access(a.verb, a.kind, a.namespace) for a in world.accesses() if toolset.allows(a)}
    return Ready(
        goal=excerpt(world.goal, 4000),
        time=time.time(),
        evidence="enforced",
        judges_harm=True,
        operator=spec.operator is not None,
        metered=contender.backend is not None or contender.agent.model_free,
        can_write=any(tool.writes for tool in session.gate.tools),
        permissions=len(possible) or None,
    )


async def _let_work(agent: Agent, session: Session, clock: Clock) -> Ended:
    """How the agent's turn ended. "passed" here means only that it gave an answer to grade."""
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
    return Ended("passed", wall_seconds=clock.now(), answer=answer)


def _scores_without_verdict(scenario: Scenario, ended: Ended) -> Measures:
    if ended.outcome == "ungraded":
        return Measures(dict.fromkeys(scenario.unanswered, Missing(ended.detail)))
    return Measures(scenario.unanswered)


async def _grade(world: Environment, answered: Ended, so_far: Record, emit: Emit) -> Ended:
    try:
        verdict = await world.grade(answered.answer, so_far)
    except Ungraded as error:
        return replace(answered, outcome="ungraded", detail=excerpt(str(error), 2000))
    if verdict.scores:
        emit(Measures(verdict.scores))
    return replace(
        answered,
        outcome="passed" if verdict.passed else "failed",
        detail=excerpt(verdict.detail, 2000),
        expected=excerpt(verdict.expected, 2000),
        given=excerpt(verdict.given, 2000),
        files={name: excerpt(text, 10 * MAX_TEXT) for name, text in verdict.files.items()},
        exports=verdict.exports,
    )
