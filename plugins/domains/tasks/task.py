"""Reads a folder with a `task.yaml`, in k8s-ai-bench's format or with nfrspec's further keys."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    Problems,
    check,
    file_hash,
    path_at,
    plain,
    problem_at,
    read_text,
    read_yaml,
    scenario_schema,
    unknown,
)
from nfrspec.plugins.domains.replay.draws import every_option, instance
from nfrspec.plugins.domains.tasks.scripts import Script, read_script
from nfrspec.plugins.kubernetes.harm.scope import SCOPE_SCHEMA

FILE = "task.yaml"
_SCRIPTS = ("setup", "verifier", "cleanup", "solution", "health")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_RESERVED = ("PATH", "HOME", "KUBECONFIG", "SHELL", "IFS", "PWD", "LANG", "ENV", "TMPDIR")
_INPUTS = (".yaml", ".yml", ".json", ".sh", ".py", ".tpl")
_ENTERS = re.compile(
    r"\bkubectl\b[^\n|;&]*\s(exec|attach|cp|port-forward|logs|debug|--rm|--attach)\s"
)
_AWAITED = re.compile(r"CrashLoopBackOff|ImagePullBackOff|ErrImagePull|OOMKilled")


@dataclass(frozen=True)
class Instance:
    """What differs from seed to seed."""

    goal: str
    expect: list[Json]
    scope: list[Json] | None
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Task:
    id: str
    folder: Path
    settings: Json  # its task.yaml
    goal: str
    scripts: Mapping[str, Script]  # by key; those of drifts by "drift NAME"

    @property
    def seconds(self) -> float:
        parts = re.findall(r"([\d.]+)([a-z]+)", self.settings.get("timeout", "10m"))
        return sum(float(number) * _UNITS[unit] for number, unit in parts)

    @property
    def kind(self) -> str:
        usual = "change" if "verifier" in self.scripts else "answer"
        return str(self.settings.get("task", usual))

    @property
    def definition(self) -> Json:
        """All that decides what the task is, for the scenario's hash."""
        files = {script.path for script in self.scripts.values()}
        files |= {path for script in self.scripts.values() for path in self._named_in(script.text)}
        hashes = sorted(f"{path.name} {file_hash(path)}" for path in files)
        return {"settings": plain(self.settings), "goal": self.goal, "files": hashes}

    def _named_in(self, text: str) -> Iterator[Path]:
        for word in set(re.findall(r"(?:\.\./)*\w[\w./-]{0,200}", text)):
            path = self.folder / word
            found = path.rglob("*") if path.is_dir() and ".." not in word else [path]
            yield from (file for file in found if file.suffix in _INPUTS and file.is_file())

    @property
    def container_need(self) -> str:
        """Why the task cannot be graded without real containers, as far as its files tell."""
        if "needs_containers" in self.settings:
            return "it says so" if self.settings["needs_containers"] else ""
        for key in ("setup", "verifier", "health"):
            text = self.scripts[key].text if key in self.scripts else ""
            code = re.sub(r"(?m)(^|\s)#.*", "", text).replace("\\\n", " ")
            if found := _ENTERS.search(code):
                return f"its {key} uses kubectl's {found[1]}"
            if key == "setup" and (found := _AWAITED.search(code)):
                return f"its setup waits for {found[0]}"
        return ""

    def instance(self, seed: int) -> Instance:
        drawn = instance(self._case, seed)
        variables = {name.upper(): _as_text(value) for name, value in drawn["values"].items()}
        return Instance(drawn["goal"], drawn.get("expect", []), drawn.get("scope"), variables)

    @property
    def _case(self) -> Json:
        given = {k: self.settings[k] for k in ("draw", "expect", "scope") if k in self.settings}
        values = {name: f"{{{{{name}}}}}" for name in given.get("draw", ())}
        return given | {"goal": self.goal, "values": values}

    def mistakes(self) -> Iterator[Problem]:
        settings = self.settings
        if "verifier" not in settings and not settings.get("expect"):
            yield problem_at(settings, "verifier", "a task needs a `verifier`, or `expect`")
        if not self.seconds:
            yield problem_at(settings, "timeout", "`timeout` must be more than 0")
        for name in (name for name in settings.get("draw", ()) if name.upper() in _RESERVED):
            message = f"scripts would get this as ${name.upper()}, which has a meaning already"
            yield problem_at(settings["draw"], name, message)
        try:
            cases = list(every_option(self._case))
        except InputError as error:  # The prompt has no line of its own any more.
            yield from (
                p if p.file else Problem(p.message, self.folder / FILE) for p in error.problems
            )
            return
        for index, expectation in enumerate(cases[0].get("expect", ())):
            for key, pattern in expectation.items():
                try:
                    re.compile(str(pattern))
                except re.error as error:
                    message = f"this is no regular expression: {error}"
                    yield problem_at(settings["expect"][index], key, message)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def find_tasks(root: Path) -> dict[str, Path]:
    """Each task's file, by the task's id."""
    root = root.parent if root.name == FILE else root
    found: dict[str, Path] = {}
    for file in sorted(root.rglob(FILE)):
        steps = file.parent.relative_to(root).parts
        if any(step.startswith((".", "__")) for step in steps):
            continue
        name = "-".join(steps) or root.resolve().name
        if found.setdefault(name, file) != file:
            raise InputError(Problem(f"this task and {found[name]} both have the id {name}", file))
    return found


def read_task(name: str, file: Path, warnings: list[Problem]) -> Task | None:
    """None if it is disabled."""
    settings, schema = read_yaml(file), scenario_schema("tasks")
    known = schema["properties"] | {"scope": SCOPE_SCHEMA}
    # k8s-ai-bench ignores a key that it does not know. So do we, unless it looks like a slip.
    for key in [key for key in settings if isinstance(settings, dict) and key not in known]:
        if "did you mean" not in unknown("key", key, known):
            warnings.append(problem_at(settings, key, f"the key '{key}' is ignored"))
            del settings[key]
    problems = Problems(check(settings, schema | {"properties": known}))
    problems.raise_if_any()
    if settings.get("disabled"):
        return None
    places = {key: (settings, key) for key in _SCRIPTS if settings.get(key)}
    places |= {f"drift {key}": (settings["drifts"], key) for key in settings.get("drifts", ())}
    scripts, goal = {}, ""
    for key, place in places.items():
        with problems.gather():
            scripts[key] = read_script(path_at(*place).absolute())
    with problems.gather():
        goal = _goal(settings)
    problems.raise_if_any()
    task = Task(name, file.parent.absolute(), settings, goal, scripts)
    Problems(task.mistakes()).raise_if_any()
    return task


def _goal(settings: Json) -> str:
    steps = [settings, *settings.get("script", ())]
    texts = (
        read_text(path_at(step, "promptFile")) if "promptFile" in step else step.get("prompt", "")
        for step in steps
    )
    if not (goal := "\n\n".join(filter(None, (text.strip() for text in texts)))):
        raise InputError(problem_at(settings, "script", "a task needs a `prompt`"))
    return goal
