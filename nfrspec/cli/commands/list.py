"""`nfrspec list`"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import click

from nfrspec.base.bundled import bundled
from nfrspec.base.errors import InputError
from nfrspec.base.terminal import show_table
from nfrspec.documents.parse import read_yaml
from nfrspec.interfaces.registry import Registry
from nfrspec.planning.load import load_spec

Rows = Iterator[tuple[str, ...]]  # the header first


def _plugins(spec: str | None) -> Rows:
    yield "Name", "Kind", "Summary", "Options"
    for kind, factories in Registry().named.items():
        if kind not in ("metric", "program", "masker", "drafter"):
            for name, factory in sorted(factories.items()):
                yield name, kind, factory.summary, ", ".join(factory.schema.get("properties", ()))


def _metrics(spec: str | None) -> Rows:
    yield "Name", "Unit", "Definition"
    metrics = load_spec(spec).rubric.metrics if spec else Registry().metrics
    yield from ((name, metric.unit, metric.definition) for name, metric in sorted(metrics.items()))


def _scenarios(spec: str | None) -> Rows:
    yield "Id", "Domain", "Task", "Difficulty", "Title"
    if spec:
        found = [(case.domain_name, case.scenario) for case in load_spec(spec).cases.values()]
    else:
        found, registry = [], Registry()
        for name in registry.named["domain"]:
            with suppress(InputError):  # It has none until a spec says where they are.
                found += [(name, s) for s in registry.create("domain", {"use": name}).scenarios()]
    yield from ((s.id, domain, s.task, s.difficulty, s.title) for domain, s in found)


def _specs(spec: str | None) -> Rows:
    yield "Name", "Kind", "Description"
    for kind, folder in (("spec", "specs"), ("rubric", "specs/rubrics")):
        for name, path in bundled(folder).items():
            yield name, kind, read_yaml(path).get("description", "")


_LISTS: dict[str, Callable[[str | None], Rows]] = {
    "plugins": _plugins,
    "metrics": _metrics,
    "scenarios": _scenarios,
    "specs": _specs,
}


@click.command("list")
@click.argument("what", type=click.Choice(list(_LISTS)))
@click.argument("spec", required=False)
def command(what: str, spec: str | None) -> None:
    """Show what exists. With SPEC, the metrics or scenarios are that spec's."""
    header, *rows = _LISTS[what](spec)
    show_table(header, rows)
