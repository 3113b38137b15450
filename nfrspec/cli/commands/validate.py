"""`nfrspec validate`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nfrspec.audit.rubric_checks import doubts
from nfrspec.audit.spellings import planned_table, unknown_labels
from nfrspec.base.bundled import bundled, find_file
from nfrspec.base.errors import InputError, Problem, Problems
from nfrspec.base.terminal import say, show
from nfrspec.documents.parse import Map, Origin, read_yaml
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.interfaces.metric import Metric
from nfrspec.interfaces.registry import Registry
from nfrspec.planning.load import load_spec
from nfrspec.planning.plan import plan
from nfrspec.rubric.load import load_rubric


@click.command("validate")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def command(files: Sequence[str]) -> None:
    """Check specs, rubrics, scenario files and attestations, and report every mistake."""
    problems = Problems()
    metrics: dict[str, Metric] = {}
    for name in files:
        with problems.gather():
            show(f"{name}: {_validate(name, metrics)}")
    problems.raise_if_any()


def _validate(name: str, metrics: dict[str, Metric]) -> str:
    """`metrics` gathers those of the specs so far, which a rubric named after them may use."""
    is_rubric = name in bundled("specs/rubrics")
    path = find_file(name, "specs/rubrics" if is_rubric else "specs", "file")
    document = read_yaml(path, repeats=[])
    kind = _kind(document)
    if kind == "spec":
        spec = load_spec(name)
        metrics |= spec.metrics
        trials = plan(spec)
        slips = unknown_labels(spec.rubric, planned_table(trials)) if trials else ()
        _warn(name, [*spec.notes, *doubts(spec.rubric), *slips])
        return f"a valid spec of {len(trials):,} trials"
    if kind == "rubric":
        rubric = load_rubric(name, Registry().metrics | metrics)
        _warn(name, list(doubts(rubric)))
        return f"a valid rubric of {len(rubric.criteria)} criteria"
    if kind == "attestations":
        Problems(check(read_yaml(path), bundled_schema("attestations"))).raise_if_any()
        return "valid attestations"
    return _validate_scenarios(path, document)


def _kind(document: Any) -> str:
    """The kind of file whose keys these most resemble, so that a misspelt key misleads nobody."""
    if isinstance(document, list) or {"cases", "id"} & set(document):
        return "scenarios"
    if "attestations" in document and set(document) <= {"version", "attestations"}:
        return "attestations"

    def resemblance(kind: str) -> int:
        schema, given = bundled_schema(kind), set(document)
        return len(given & set(schema["properties"])) - len(set(schema["required"]) - given)

    return max(("spec", "rubric"), key=resemblance)


def _validate_scenarios(path: Path, document: Any) -> str:
    """A file that names no domain is held against the one that it fits best."""
    registry = Registry()
    domains = registry.named["domain"]
    takes_files = [name for name, f in domains.items() if "from" in f.schema.get("properties", ())]
    named = isinstance(document, Map) and "use" in document
    failures: list[list[Problem]] = []
    for domain in [str(document["use"])] if named else takes_files:
        entry = Map(document.origins["use"] if named else Origin(path))
        entry.update({"use": domain, "from": path.name})
        try:
            made = registry.create("domain", entry)
            found = len(made.scenarios())
        except InputError as error:
            failures.append(error.problems)
        else:
            for note in made.notes:
                say(f"warning: {note}")
            return f"{found} valid {domain} scenario{'s' * (found != 1)}"
    raise InputError(*min(failures, key=len))


def _warn(name: str, warnings: Sequence[str | Problem]) -> None:
    for warning in dict.fromkeys(warnings):
        say(f"warning: {Problem(warning, name) if isinstance(warning, str) else warning}")
