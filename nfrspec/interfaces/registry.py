"""Finds plugins, and makes the parts that a spec names."""

import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from nfrspec.base.errors import InputError, Problem, describe, unknown
from nfrspec.base.files import Json, digest, read_text
from nfrspec.base.secrets import maskers
from nfrspec.documents.parse import problem_at
from nfrspec.documents.schema import check
from nfrspec.interfaces import hooks
from nfrspec.interfaces.metric import CORE_METRICS, LABELS, Metric

KINDS = {
    "domain": "nfrspec_domains",
    "agent": "nfrspec_agents",
    "backend": "nfrspec_backends",
    "operator": "nfrspec_operators",
    "executor": "nfrspec_executors",
    "telemetry source": "nfrspec_telemetry",
    "importer": "nfrspec_importers",
    "drafter": "nfrspec_drafters",
    "masker": "nfrspec_maskers",
    "metric": "nfrspec_metrics",
    "program": "nfrspec_programs",
}


class Registry:
    """Everything that the installed plugins, and these local files, register."""

    def __init__(self, local_files: Iterable[Path] = ()) -> None:
        self.named: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.named["metric"] = {metric.name: metric for metric in CORE_METRICS}
        self.sources = {("metric", name): "nfrspec" for name in (*self.metrics, *LABELS)}
        for point in entry_points(group="nfrspec"):
            try:
                self._add(point.load(), point.value)
            except Exception as error:
                raise InputError(
                    f"the plugin {point.value} is broken: {describe(error)}"
                ) from error
        for path in local_files:
            try:
                self._add(_import_file(path), path.name)
            except Exception as error:
                message = f"this plugin is broken: {describe(error)}"
                raise InputError(Problem(message, path, _line_in(path, error))) from error
        maskers.update(self.named["masker"])

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.named["metric"]

    def _add(self, plugin: object, source: str) -> None:
        manager = pluggy.PluginManager("nfrspec")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        for kind, hook in KINDS.items():
            for item in (item for items in getattr(manager.hook, hook)() for item in items):
                if other := self.sources.get((kind, item.name)):
                    raise InputError(f"the {kind} '{item.name}' is already registered by {other}")
                self.named[kind][item.name], self.sources[kind, item.name] = item, source

    def create(self, kind: str, entry: Json, core_keys: Iterable[str] = ()) -> Any:
        """Make the part that an entry's `use` names. `core_keys` are not the plugin's options."""
        factory: hooks.Factory[Any] | None = self.named[kind].get(entry["use"])
        if factory is None:
            raise InputError(
                problem_at(entry, "use", unknown(kind, entry["use"], self.named[kind]))
            )
        ours = dict.fromkeys(("use", "needs_env", *core_keys), True)
        schema = {**factory.schema, "properties": ours | factory.schema.get("properties", {})}
        if problems := check(entry, schema):
            raise InputError(*problems)
        try:
            return factory.create(entry)
        except InputError as error:
            located = [p if p.file else problem_at(entry, "use", p.message) for p in error.problems]
            raise InputError(*located) from error


def _import_file(path: Path) -> ModuleType:
    module = ModuleType(f"nfrspec_local_{digest(str(path.resolve()))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(read_text(path), str(path), "exec"), module.__dict__)
    return module


def _line_in(path: Path, error: Exception) -> int | None:
    line = error.lineno if isinstance(error, SyntaxError) else None
    frame = error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_filename == str(path):
            line = frame.tb_lineno
        frame = frame.tb_next
    return line
