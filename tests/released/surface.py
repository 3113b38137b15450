"""Lists the public surface as a mapping. After a release: `python -m tests.released.surface`.

A callable's value is its parameters. Any other value is null, and only its key is promised.
"""

import csv
import dataclasses
import dis
import importlib
import inspect
import json
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import click

import nfrspec
from nfrspec.cli import nfrspec as commands

PINNED = Path(__file__).with_name("surface.json")
MODULES = ("nfrspec.api", "nfrspec.plugins.kyverno")


def surface():
    keys = [*command_line(), *registered(), *file_keys(), *output_columns()]
    return dict(python_names()) | dict.fromkeys(keys)


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path, parameters(value)
            if inspect.isclass(value) and value.__module__.startswith("nfrspec"):
                for member in members(value):
                    yield f"{path}.{member}", parameters(getattr(value, member, None))
                if inspect.isabstract(value):
                    yield f"{path} must define", sorted(value.__abstractmethods__)


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("nfrspec")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for base in ours:
        if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
            names |= {name for name in base.__init__.__code__.co_names if stores(base, name)}
    return sorted(name for name in names if not name.startswith("_"))


def stores(kind, name):
    steps = dis.get_instructions(kind.__init__)
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in steps)


def parameters(value):
    """`name` is required and `name=` is not. A leading dot marks one given by keyword only."""
    is_code = callable(value) and (inspect.isroutine(value) or inspect.isclass(value))
    if not is_code or not getattr(value, "__module__", "").startswith("nfrspec"):
        return None
    try:
        listed = inspect.signature(value).parameters.values()
    except ValueError:  # It takes what its built-in base takes.
        return None
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": "."}
    return [
        marks.get(p.kind.name, "") + p.name + ("" if p.default is p.empty else "=") for p in listed
    ]


def command_line(command=commands, path="nfrspec"):
    yield path
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        for word in parameter.opts if is_option else ():
            yield f"{path} {word}"
        for choice in getattr(parameter.type, "choices", ()):
            yield f"{path} {parameter.opts[0] + ' ' if is_option else ''}{choice}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_line(command.get_command(context, name), f"{path} {name}")


def registered():
    for point in distribution("nfrspec").entry_points:
        yield f"entry point {point.group}: {point.name} = {point.value}"
        plugin = point.load()
        for hook in (name for name in dir(plugin) if name.startswith("nfrspec_")):
            for item in getattr(plugin, hook)():
                yield f"{hook}: {item.name}"
                for key in schema_keys(getattr(item, "schema", {})):
                    yield f"{hook}: {item.name}: {key}"


def file_keys():
    package = Path(nfrspec.__file__).parent
    for file in sorted((package / "schemas").rglob("*.schema.json")):
        name = str(file.relative_to(package / "schemas")).removesuffix(".schema.json")
        yield from (f"{name}: {key}" for key in schema_keys(json.loads(file.read_text())))
    for folder in ("specs", "specs/rubrics"):
        yield from (f"{folder}: {file.stem}" for file in sorted((package / folder).glob("*.yaml")))
    yield from (f"template: {file.name}" for file in sorted((package / "reports").iterdir()))


def schema_keys(node, root=None, path="", seen=()):
    """Each key by its path, and each word of a choice, however the schema is arranged."""
    if not isinstance(node, dict):
        return
    root = root or node
    if (ref := node.get("$ref", "")).startswith("#/") and ref not in seen:
        target = root
        for step in ref.split("/")[1:]:
            target = target[step]
        yield from schema_keys(target, root, path, (*seen, ref))
    for word in [*node.get("enum", ()), *([node["const"]] if "const" in node else ())]:
        yield f"{path} = {word}".lstrip(".")
    for key, inner in node.get("properties", {}).items():
        yield f"{path}.{key}".lstrip(".")
        yield from schema_keys(inner, root, f"{path}.{key}", seen)
    anonymous = [node.get("items"), node.get("additionalProperties")]
    for inner in (*anonymous, *node.get("patternProperties", {}).values()):
        yield from schema_keys(inner, root, f"{path}.*", seen)
    choices = [inner for key in ("anyOf", "oneOf", "allOf") for inner in node.get(key, ())]
    for inner in (*choices, node.get("then"), node.get("else")):
        yield from schema_keys(inner, root, path, seen)


def output_columns():
    with tempfile.TemporaryDirectory() as folder:
        run = [sys.executable, "-m", "nfrspec", "run", "incident-replay", "--set=repeats=1"]
        subprocess.run([*run, "--out", folder], check=True, capture_output=True, cwd=folder)
        for file in sorted(Path(folder).iterdir()):
            yield f"output: {file.name}"
            if file.suffix == ".csv":
                header = next(csv.reader(file.read_text().splitlines()))
                yield from (f"output: {file.name}: {column}" for column in header)


if __name__ == "__main__":
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in surface().items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
