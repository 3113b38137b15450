"""The parts of the reference that are made from the commands, the schemas and the metrics."""

import json
from pathlib import Path

import click

from nfrspec.cli import COMMANDS, nfrspec
from nfrspec.interfaces.registry import Registry

SCHEMAS = Path(__file__).parent.parent / "schemas"
PARTS = ("domain", "agent", "backend", "operator", "executor", "telemetry source")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.replace("|", "\\|").split()) for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def metrics():
    registry, groups = Registry(), {}
    for name, metric in registry.metrics.items():
        source = registry.sources["metric", name].split(".")[-1].replace("_", "-")
        row = [f"`{name}`", metric.unit + ", harm" * metric.harm, metric.definition]
        groups.setdefault("core" if source == "nfrspec" else source, []).append(row)
    header = ["Metric", "Unit", "Definition"]
    return "".join(f"\n## {source}\n\n{table(header, rows)}" for source, rows in groups.items())


def commands():
    root = click.Context(nfrspec)
    return "".join(command_section(name, nfrspec.get_command(root, name)) for name in COMMANDS)


def command_section(name, command):
    if isinstance(command, click.Group):
        return "".join(command_section(f"{name} {n}", c) for n, c in command.commands.items())
    context = click.Context(command)
    usage = " ".join(["nfrspec", name, *command.collect_usage_pieces(context)])
    options = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [[f"`{flags}`", text] for flags, text in options]
    described = " ".join(command.help.split())
    section = f"\n## {name}\n\n`{usage}`\n\n{described}\n"
    return f"{section}\n{table(['Option', 'Does'], rows)}" if rows else section


def keys():
    page = ""
    for name in ("spec", "rubric"):
        schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
        page += f"\n## A {name}\n\n{table(['Key', 'Holds'], key_rows(schema, schema))}"
    named = Registry().named
    for kind in PARTS:
        for name, factory in named[kind].items():
            rows = list(key_rows(factory.schema, factory.schema))
            page += f"\n## {kind.capitalize()} `{name}`\n\n{factory.summary}\n"
            page += f"\n{table(['Option', 'Holds'], rows)}" if rows else ""
    return page


def key_rows(schema, root, path=""):
    """A row for each key that the schema describes, and for each one at its top."""
    if schema.get("$ref", "").startswith("#/$defs/"):
        schema = root.get("$defs", {}).get(schema["$ref"].split("/")[-1], {}) | schema
    for key, inner in schema.get("properties", {}).items():
        if not isinstance(inner, dict) or (path and key in ("use", "needs_env")):
            continue
        if not path or "description" in inner or "enum" in inner:
            choices = ", ".join(f"`{choice}`" for choice in inner.get("enum", ()))
            required = "Required." * (key in schema.get("required", ()))
            facts = [required, inner.get("description", ""), choices and f"One of {choices}."]
            yield [f"`{path}{key}`", " ".join(facts)]
        if key not in ("cases", "also"):  # A domain's page has the first, and `levels` the second.
            yield from key_rows(inner, root, f"{path}{key}.")
    if isinstance(each := schema.get("additionalProperties"), dict):
        yield from key_rows(each, root, f"{path}*.")
    if isinstance(each := schema.get("items"), dict):
        yield from key_rows(each, root, f"{path.removesuffix('.')}[].")


GENERATED = {"commands.md": commands, "keys.md": keys, "metrics.md": metrics}
