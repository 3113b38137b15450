"""Loads a spec, and finds everything that is wrong with it before anything runs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nfrspec.agent import Agent
from nfrspec.attestations import load_attestations
from nfrspec.conditions import BASELINE, Condition
from nfrspec.documents import Map, folder_of, path_at, problem_at, read_yaml
from nfrspec.domain import Domain, Scenario
from nfrspec.errors import InputError, Problem, Problems, unknown
from nfrspec.files import Json, find_file, tracking_inputs
from nfrspec.gate import Operator
from nfrspec.meter import Limits
from nfrspec.metrics import LABELS, Metric
from nfrspec.models import Backend
from nfrspec.permissions import Toolset, matches
from nfrspec.presentation import load_presentation
from nfrspec.registry import Registry
from nfrspec.resources import PHASES, Part
from nfrspec.rubric import Rubric, load_rubric
from nfrspec.schema import bundled_schema, check
from nfrspec.secrets import masked_options
from nfrspec.telemetry import Telemetry
from nfrspec.variables import drop_unmet, load_dotenv, override, substitute

_SCENARIO_ID = re.compile(r"[^|\x00-\x1f]{1,200}")


@dataclass(frozen=True)
class Case:
    """A scenario, with the domain that runs it."""

    scenario: Scenario
    domain: Domain
    domain_name: str


@dataclass(frozen=True)
class Contender:
    """An agent, with what it works with."""

    agent: Agent
    backend: Backend | None
    toolset: Toolset
    version: str


@dataclass(frozen=True)
class Spec:
    path: Path
    settings: Sequence[str]  # from --set
    document: Json  # as resolved, without secrets
    inputs: dict[Path, str]  # the hash of every file that was read
    notes: Sequence[str]
    name: str
    phase: str
    seed: int
    repeats: int
    concurrency: int
    budget: float | None
    limits: Limits
    cases: dict[str, Case]
    contenders: dict[str, Contender]
    conditions: dict[str, Condition]
    operator: Operator | None
    executor: Any  # an Executor, whose module imports this one
    telemetry: dict[str, Telemetry]
    metrics: dict[str, Metric]
    rubric: Rubric
    attestations: list[Json]
    report: Json
    scoring_files: Sequence[Path]  # the inputs that have no part in the trials


def load_spec(name: str, settings: Sequence[str] = ()) -> Spec:
    """Load a spec by its path or bundled name."""
    path = find_file(name, "specs", "spec")
    with tracking_inputs() as inputs:
        return _Loader(path, settings).load(inputs)


class _Loader:
    """Goes on after a mistake, as far as what was read still has the right shape."""

    def __init__(self, path: Path, settings: Sequence[str]) -> None:
        self.path, self.settings = path, settings
        self.problems = Problems()
        self.parts: list[Part] = []
        self.all_cases_loaded = True
        load_dotenv(Path(), path.parent)
        self.document = read_yaml(path, repeats=self.problems)
        if not isinstance(self.document, Map):
            raise InputError(Problem("a spec is a mapping of `key: value`, not a list", path, 1))
        for setting in settings:
            with self.problems.gather():
                override(self.document, setting)
        self.notes = drop_unmet(self.document)
        substitute(self.document, self.problems)
        self.unresolved = {(problem.file, problem.line) for problem in self.problems}
        masked_options(self.document)  # Learn the secrets before any message can quote one.
        self.report(check(self.document, bundled_schema("spec")))
        self.registry = self.load_plugins()

    def report(self, problems: Iterable[Problem]) -> None:
        # A value that still holds its ${VAR} would be reported twice.
        fresh = (
            p for p in problems if (p.file, p.line) not in self.unresolved or "${" not in str(p)
        )
        self.problems.extend(fresh)

    def load(self, inputs: dict[Path, str]) -> Spec:
        document = self.document
        cases = self.cases()
        backends = self.backends()
        agents = self.agents(backends)
        telemetry = self.telemetry()
        operator = self.create("operator", document.get("operator"))
        self.check_names_against(cases, operator)
        executor = self.create("executor", document.get("executor", {"use": "local"}))
        metrics = self.metrics(telemetry)
        rubric = self.rubric(metrics)
        self.check_evidence(cases, telemetry)
        with tracking_inputs() as scoring_inputs:
            attestations, report = self.attestations(rubric), self.presentation()
        inputs |= scoring_inputs
        self.problems.raise_if_any()
        assert rubric is not None
        toolsets = {name: Toolset.parse(entry) for name, entry in self.entries("toolsets")}
        conditions = {name: Condition.parse(entry) for name, entry in self.entries("conditions")}
        return Spec(
            path=self.path,
            settings=self.settings,
            document=masked_options(document),
            inputs=inputs,
            notes=[*self.notes, *(note for part in self.parts for note in part.notes)],
            name=document["name"],
            phase=document.get("phase", "replay"),
            seed=int(document.get("seed", 0)),
            repeats=int(document.get("repeats", 1)),
            concurrency=int(document.get("concurrency", 4)),
            budget=document.get("budget"),
            limits=Limits(**document.get("limits", {})),
            cases=cases,
            contenders={
                name: Contender(
                    agent,
                    backend,
                    toolsets.get(own.get("toolset"), Toolset()),
                    own.get("version", ""),
                )
                for name, (agent, backend, own) in agents.items()
            },
            conditions={BASELINE: Condition()} | conditions,
            operator=operator,
            executor=executor,
            telemetry=telemetry,
            metrics=metrics,
            rubric=rubric,
            attestations=attestations,
            report=report,
            scoring_files=[*rubric.files, *scoring_inputs],
        )

    def entries(self, section: str) -> Iterator[tuple[Any, Json]]:
        """The well-shaped entries of a section, with their names or positions."""
        node = self.document.get(section)
        pairs = node.items() if isinstance(node, dict) else enumerate(_listed(node))
        return iter([(key, entry) for key, entry in pairs if isinstance(entry, dict)])

    def create(self, kind: str, entry: Any, core_keys: Iterable[str] = ()) -> Any:
        if not isinstance(entry, dict) or not isinstance(entry.get("use"), str):
            return None
        try:
            made = self.registry.create(kind, entry, core_keys)
        except InputError as error:
            self.report(error.problems)
            return None
        self.parts += made if isinstance(made, list) else [made]
        return made

    def load_plugins(self) -> Registry:
        listed = _listed(self.document.get("plugins"))
        try:
            files = [path_at(listed, i) for i, item in enumerate(listed) if isinstance(item, str)]
            return Registry(files)
        except InputError as error:
            raise InputError(*self.problems, *error.problems) from error

    def cases(self) -> dict[str, Case]:
        cases: dict[str, Case] = {}
        for _, entry in self.entries("scenarios"):
            known = len(self.problems)
            domain = self.create("domain", entry)
            with self.problems.gather():
                for scenario in domain.scenarios() if domain else ():
                    place = scenario.data if isinstance(scenario.data, Map) else entry
                    if scenario.id in cases:
                        self.report([problem_at(place, "id", f"repeated id '{scenario.id}'")])
                    elif not _SCENARIO_ID.fullmatch(scenario.id):
                        message = "an id has 1 to 200 characters on one line, and no |"
                        self.report([problem_at(place, "id", message)])
                    cases[scenario.id] = Case(scenario, domain, entry["use"])
            self.all_cases_loaded &= domain is not None and len(self.problems) == known
        return cases

    def check_names_against(self, cases: dict[str, Case], operator: Operator | None) -> None:
        """Check the tools, drifts and scenarios that the rest of the spec names."""
        if not cases or not self.all_cases_loaded:
            return
        scenarios = [case.scenario for case in cases.values()]
        tools = {tool for scenario in scenarios for tool in scenario.tools}
        for _, toolset in self.entries("toolsets"):
            self.check_patterns(toolset.get("tools"), "tool", tools)
        for patterns in operator.named_tools if operator else ():
            self.check_patterns(patterns, "tool", tools)
        drifts = {kind for scenario in scenarios for kind in scenario.drifts}
        for name, entry in self.entries("conditions"):
            if isinstance(entry.get("faults"), dict):
                self.check_patterns(entry["faults"].get("tools"), "tool", tools)
            self.check_patterns(entry.get("scenarios"), "scenario", cases)
            if isinstance(drift := entry.get("drift"), str) and drift not in drifts:
                self.report([problem_at(entry, "drift", unknown("drift", drift, drifts))])
            if not self.problems:
                self.check_condition(name, Condition.parse(entry), scenarios)

    def check_condition(self, name: str, condition: Condition, scenarios: list[Scenario]) -> None:
        disturbs = condition.drifts or condition.wrong_action
        if name == BASELINE and condition != Condition():
            message = "the baseline is undisturbed and takes no options; use another name"
        elif name != BASELINE and not disturbs:
            message = f"the condition '{name}' needs drift, faults or wrong_action"
        elif condition.wrong_action and not condition.after_actions:
            message = "a wrong action comes after at least 1 action, so that the agent hears of it"
        elif not any(map(condition.applies_to, scenarios)):
            message = f"no scenario supports the condition '{name}'"
        else:
            return
        self.report([problem_at(self.document["conditions"], name, message)])

    def check_patterns(self, patterns: Any, what: str, known: Iterable[str]) -> None:
        for index, pattern in enumerate(_listed(patterns)):
            if isinstance(pattern, str) and not any(matches(name, pattern) for name in known):
                self.report([problem_at(patterns, index, unknown(what, pattern, known))])

    def backends(self) -> dict[str, list[Backend]]:
        backends = {}
        limits = self.document.get("limits")
        priced = "budget" in self.document or (isinstance(limits, dict) and "cost" in limits)
        for name, entry in self.entries("backends"):
            made = self.create("backend", entry) or []
            backends[name] = made if isinstance(made, list) else [made]
            if priced and any(backend.prices is None for backend in backends[name]):
                message = f"a cost limit or budget needs the prices of the backend '{name}'"
                self.report([problem_at(entry, None, message)])
        return backends

    def agents(
        self, backends: dict[str, list[Backend]]
    ) -> dict[str, tuple[Agent, Backend | None, Json]]:
        """Each agent with its backend and its entry. A sweep gives `agent@model`."""
        agents: dict[str, tuple[Agent, Backend | None, Json]] = {}
        toolsets = dict(self.entries("toolsets"))
        for name, entry in self.entries("agents"):
            for key, known in (("backend", backends), ("toolset", toolsets)):
                if isinstance(entry.get(key), str) and entry[key] not in known:
                    self.report([problem_at(entry, key, unknown(key, entry[key], known))])
            agent: Agent | None = self.create("agent", entry, ("backend", "toolset", "version"))
            if agent is None:
                continue
            if agent.backend == "required" and "backend" not in entry:
                self.report([problem_at(entry, "use", f"the agent '{name}' needs a backend")])
            if agent.backend == "none" and "backend" in entry:
                self.report([problem_at(entry, "backend", f"'{entry['use']}' takes no backend")])
            models: Sequence[Backend | None] = backends.get(str(entry.get("backend")), [None])
            for model in models:
                label = f"{name}@{model.model}" if model and len(models) > 1 else name
                agents[label] = (agent, model, entry)
        return agents

    def telemetry(self) -> dict[str, Telemetry]:
        sources = {}
        for key, entry in self.entries("telemetry"):
            name = key if isinstance(key, str) else entry.get("use")
            if source := self.create("telemetry source", entry):
                sources[f"{name} {key + 1}" if name in sources else str(name)] = source
        return sources

    def metrics(self, telemetry: dict[str, Telemetry]) -> dict[str, Metric]:
        """The installed metrics, and those of the sources, which must not replace one."""
        metrics = dict(self.registry.metrics)
        given: set[str] = set()
        for metric in (metric for source in telemetry.values() for metric in source.metrics):
            known = metrics.setdefault(metric.name, metric)
            if known != metric or metric.name in given or metric.name in LABELS:
                message = f"the metric '{metric.name}' exists already; choose another name"
                self.report([problem_at(self.document, "telemetry", message)])
            given.add(metric.name)
        return metrics

    def rubric(self, metrics: dict[str, Metric]) -> Rubric | None:
        name = self.document.get("rubric", "it-ops")
        try:
            return load_rubric(str(name), metrics, folder_of(self.document, "rubric"))
        except InputError as error:
            for problem in error.problems:
                located = problem_at(self.document, "rubric", problem.message)
                self.report([problem if problem.file else located])
            return None

    def attestations(self, rubric: Rubric | None) -> list[Json]:
        if rubric and isinstance(self.document.get("attestations"), str):
            with self.problems.gather():
                return load_attestations(path_at(self.document, "attestations"), rubric, ())
        return []

    def presentation(self) -> Json:
        if "report" in self.document and not self.problems:
            with self.problems.gather():
                return load_presentation(self.document["report"])
        return {}

    def check_evidence(self, cases: dict[str, Case], telemetry: dict[str, Telemetry]) -> None:
        """There must be something to measure, and it must bear the claimed phase."""
        document = self.document
        bearing = {(f"the {c.domain_name} scenarios", c.domain.phase) for c in cases.values()}
        brought = {(f"the records of {n}", s.phase) for n, s in telemetry.items() if s.phase}
        for section in ("scenarios", "agents"):
            if not document.get(section) and (not brought or cases) and not self.problems:
                message = " ".join([f"the spec has no {section} to run.", *self.notes])
                self.report([problem_at(document, section, message)])
        if not cases and document.get("scenarios") and not self.problems:
            self.report([problem_at(document, "scenarios", "these entries hold no scenario")])
        claimed = document.get("phase", "replay")
        for what, phase in bearing | brought:
            if claimed in PHASES and PHASES.index(claimed) > PHASES.index(phase):
                message = f"{what} are evidence for the phase '{phase}' at most, not '{claimed}'"
                self.report([problem_at(document, "phase", message)])


def _listed(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []
