"""Loads a spec, and finds everything that is wrong with it before anything runs."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from secrets import randbits
from typing import Any

from nfrspec.base.bundled import find_file
from nfrspec.base.errors import InputError, Problem, Problems, unknown
from nfrspec.base.files import Json, tracking_inputs
from nfrspec.documents.parse import Map, folder_of, path_at, problem_at, read_yaml
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.documents.storable import storable
from nfrspec.documents.variables import drop_unmet, load_dotenv, override, substitute
from nfrspec.interfaces.agent import Agent
from nfrspec.interfaces.backend import Backend
from nfrspec.interfaces.metric import LABELS, Metric
from nfrspec.interfaces.part import Part
from nfrspec.interfaces.registry import Registry
from nfrspec.interfaces.scenario_files import noting_left_out
from nfrspec.interfaces.telemetry import Telemetry
from nfrspec.planning.branding import load_presentation
from nfrspec.planning.checks import (
    as_list,
    entries,
    nothing_to_run,
    overstated_phase,
    unfit_conditions,
    unknown_names,
)
from nfrspec.planning.conditions import Condition
from nfrspec.planning.spec import Case, Contender, Limits, Spec
from nfrspec.planning.toolsets import Toolset
from nfrspec.record.events import BASELINE
from nfrspec.rubric.attestations import load_attestations
from nfrspec.rubric.load import Rubric, load_rubric

_SCENARIO_ID = re.compile(r"[^|\x00-\x1f]{1,200}")


def load_spec(name: str, settings: Sequence[str] = ()) -> Spec:
    """Load a spec by its path or bundled name."""
    path = find_file(name, "specs", "spec")
    with tracking_inputs() as inputs:
        return SpecLoader(path, settings).load(inputs)


class SpecLoader:
    """Goes on after a mistake, as far as what was read still has the right shape."""

    def __init__(self, path: Path, settings: Sequence[str], document: Any = None) -> None:
        self.path, self.settings = path, settings
        self.problems = Problems()
        self.parts: list[Part] = []
        self.all_cases_loaded = True
        load_dotenv(Path(), path.parent)
        self.document = document or read_yaml(path, repeats=self.problems)
        if not isinstance(self.document, Map):
            raise InputError(Problem("a spec is a mapping of `key: value`, not a list", path, 1))
        for setting in settings:
            with self.problems.gather():
                override(self.document, setting)
        self.notes = drop_unmet(self.document)
        substitute(self.document, self.problems)
        self.unresolved = {(problem.file, problem.line) for problem in self.problems}
        storable(self.document)  # Learn the secrets before any message can quote one.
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
        with noting_left_out() as left_out:
            cases = self.cases()
        backends = self.backends()
        agents = self.agents(backends)
        telemetry = self.telemetry()
        operator = self.create("operator", document.get("operator"))
        if cases and self.all_cases_loaded:
            scenarios = [case.scenario for case in cases.values()]
            self.report(unknown_names(document, scenarios, operator))
            if not self.problems:
                self.report(unfit_conditions(document, scenarios))
        executor = self.create("executor", document.get("executor", {"use": "local"}))
        metrics = self.metrics(telemetry)
        rubric = self.rubric(metrics)
        if not self.problems:
            self.report(islice(nothing_to_run(document, cases, telemetry, self.notes), 1))
        self.report(overstated_phase(document, cases, telemetry))
        with tracking_inputs() as scoring_inputs:
            attestations, report = self.attestations(rubric), self.presentation()
        inputs |= scoring_inputs
        self.problems.raise_if_any()
        assert rubric is not None
        toolsets = {
            name: Toolset.parse(entry) for name, entry in entries(self.document, "toolsets")
        }
        conditions = {
            name: Condition.parse(entry) for name, entry in entries(self.document, "conditions")
        }
        seed = document.get("seed", 0)
        stored = storable(document)
        return Spec(
            path=self.path,
            settings=self.settings,
            document=stored.document,
            fingerprints=stored.fingerprints,
            resolved=document,
            inputs=inputs,
            notes=[*self.notes, *(note for part in self.parts for note in part.notes)],
            name=document["name"],
            phase=document.get("phase", "replay"),
            seed=randbits(52) if seed == "random" else int(seed),
            repeats=int(document.get("repeats", 1)),
            concurrency=int(document.get("concurrency", 4)),
            budget=document.get("budget"),
            limits=Limits(**document.get("limits", {})),
            cases=cases,
            left_out=left_out - cases.keys(),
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
        listed = as_list(self.document.get("plugins"))
        try:
            files = [path_at(listed, i) for i, item in enumerate(listed) if isinstance(item, str)]
            return Registry(files)
        except InputError as error:
            raise InputError(*self.problems, *error.problems) from error

    def cases(self) -> dict[str, Case]:
        cases: dict[str, Case] = {}
        for _, entry in entries(self.document, "scenarios"):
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

    def backends(self) -> dict[str, list[Backend]]:
        backends = {}
        limits = self.document.get("limits")
        priced = "budget" in self.document or (isinstance(limits, dict) and "cost" in limits)
        for name, entry in entries(self.document, "backends"):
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
        toolsets = dict(entries(self.document, "toolsets"))
        for name, entry in entries(self.document, "agents"):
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
        for key, entry in entries(self.document, "telemetry"):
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
