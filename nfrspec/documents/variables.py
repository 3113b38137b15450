"""Fills a spec in from the environment, `.env` files and `--set`."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from nfrspec.base.errors import InputError, Problem, Problems, closest
from nfrspec.base.files import read_text
from nfrspec.base.secrets import learn_environment
from nfrspec.documents.parse import Map, Origin, Seq, parse_yaml, problem_at

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(\}|:-)")


def load_dotenv(*folders: Path) -> None:
    """Add each folder's `.env` to the environment. What is already set wins."""
    for path in (folder / ".env" for folder in folders):
        if not path.is_file():
            continue
        text = read_text(path, secret=True)
        for binding in parse_stream(io.StringIO(text)):
            if binding.error:
                source = binding.original.string
                line = binding.original.line + source[: -len(source.lstrip())].count("\n")
                raise InputError(Problem("expected NAME=value, with quotes closed", path, line))
        for name, value in dotenv_values(stream=io.StringIO(text)).items():
            if value and not os.environ.get(name):
                os.environ[name] = value
    learn_environment()


def drop_unmet(spec: Map) -> list[str]:
    """Remove the entries whose `needs_env` is not met, and return a note on each."""
    skipped: list[tuple[str, list[str]]] = []
    for section in ("scenarios", "backends", "agents", "telemetry"):
        entries = spec.get(section)
        for key, entry in _items(entries):
            if not (unmet := _unmet_needs(entry)):
                continue
            what = (
                f"{section.removesuffix('s')} {key if isinstance(key, str) else entry.get('use')}"
            )
            if section == "backends" and (users := _drop_users(spec.get("agents"), key)):
                what += f" and its agents ({', '.join(users)})"
            skipped.append((what, unmet))
        _keep(entries, lambda entry: not _unmet_needs(entry))
    for section in ("operator", "executor"):
        if unmet := _unmet_needs(spec.get(section)):
            skipped.append((f"{section} {spec.pop(section).get('use')}", unmet))
    return [f"Skipped {what}: to add it, set {_and(unmet)} in .env." for what, unmet in skipped]


def _and(names: list[str]) -> str:
    joint = ", and " if any(" " in name for name in names) else " and "
    return joint.join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _drop_users(agents: Any, backend: Any) -> list[str]:
    before = dict(_items(agents))
    _keep(agents, lambda agent: not isinstance(agent, dict) or agent.get("backend") != backend)
    return [str(name) for name in before if name not in agents]


def _items(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Map):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, Seq) else []


def _keep(node: Any, wanted: Callable[[Any], bool]) -> None:
    for key, entry in reversed(_items(node)):
        if not wanted(entry):
            del node[key]
            if isinstance(node, Seq):
                later = range(key, len(node))
                node.origins.update({index: node.origins[index + 1] for index in later})


def _unmet_needs(entry: Any) -> list[str]:
    """The variables of an entry's `needs_env` that are unset. An inner list is a choice."""
    needs = entry.get("needs_env", []) if isinstance(entry, dict) else []
    listed = needs if isinstance(needs, list) else [needs]
    choices = [list(map(str, need)) if isinstance(need, list) else [str(need)] for need in listed]
    return [" or ".join(names) for names in choices if not any(map(os.environ.get, names))]


def substitute(node: Any, problems: Problems) -> None:
    """Replace `${VAR}` and `${VAR:-default}` in place, all through a document."""
    for key, value in _items(node):
        if isinstance(value, str) and "${" in value:
            used: list[str] = []
            try:
                node[key] = _expand(value, used)
            except InputError as error:
                problems.append(problem_at(node, key, str(error)))
            else:
                given = bool((first := _REFERENCE.match(value)) and os.environ.get(first[2]))
                node.origins[key] = replace(
                    node.origins[key], text=node[key], from_variable=given, variables=tuple(used)
                )
        else:
            substitute(value, problems)


def _expand(text: str, used: list[str]) -> str:
    done = ""
    while match := _REFERENCE.search(text):
        escaped, name, ending = match.groups()
        done, text = done + text[: match.start()], text[match.end() :]
        if os.environ.get(name) and not escaped:
            used.append(name)
        if escaped:
            done += match[0][1:]
        elif ending == ":-":
            default, text = _split_default(text, name)
            done += os.environ.get(name) or _expand(default, used)
        elif name in os.environ:
            done += os.environ[name]
        else:
            similar = closest(name, os.environ)
            hint = f"did you mean '{similar}'? Otherwise set" if similar else "set"
            raise InputError(f"the variable {name} is not set; {hint} it, or put it in .env")
    return done + text


def _split_default(text: str, name: str) -> tuple[str, str]:
    depth = 1
    for index, character in enumerate(text):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if depth == 0:
            return text[:index], text[index + 1 :]
        if depth > 20:
            break
    raise InputError(f"the default of ${{{name}:-...}} lacks its closing brace")


def override(document: Map, setting: str) -> None:
    """Apply one `--set a.b.0.c=value`. The value is YAML."""
    path, equals, text = setting.partition("=")
    source = f"--set {path}"
    if not equals or not path:
        raise InputError(Problem("expected KEY=VALUE, such as repeats=5", "--set"))
    value = next(iter(parse_yaml(text, source)), None)
    node: Any = document
    steps = path.split(".")
    for depth, step in enumerate(steps, 1):
        key: str | int = step
        if isinstance(node, Seq) and step.isdecimal() and int(step) < len(node):
            key = int(step)
        elif not isinstance(node, Map):
            raise InputError(Problem(f"'{'.'.join(steps[: depth - 1])}' has no '{step}'", source))
        holder: Any = node
        if depth == len(steps):
            bare = not isinstance(value, Map | Seq) and text[:1] not in "'\""
            holder[key], holder.origins[key] = value, Origin(source, None, text if bare else None)
        elif isinstance(key, str) and key not in holder:
            holder[key], holder.origins[key] = Map(Origin(source)), Origin(source)
        node = holder[key]
