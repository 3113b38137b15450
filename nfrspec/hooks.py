"""The hooks through which plugins register things. The core decides when they run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

import pluggy

from nfrspec.files import Json
from nfrspec.schema import object_schema

if TYPE_CHECKING:
    from nfrspec.agent import Agent
    from nfrspec.domain import Domain
    from nfrspec.gate import Operator
    from nfrspec.importing import Importer
    from nfrspec.job import Executor
    from nfrspec.metrics import Metric
    from nfrspec.models import Backend
    from nfrspec.programs import Program
    from nfrspec.telemetry import Telemetry

T_co = TypeVar("T_co", covariant=True)
hookimpl = pluggy.HookimplMarker("nfrspec")
hookspec = pluggy.HookspecMarker("nfrspec")


@dataclass(frozen=True)
class Factory(Generic[T_co]):
    """What `use: <name>` makes. `create` gets the entry's options, checked against `schema`."""

    name: str
    summary: str
    create: Callable[[Json], T_co]
    schema: Json = field(default_factory=object_schema)


@hookspec
def nfrspec_domains() -> Iterable["Factory[Domain]"]:
    """Sources of scenarios."""
    return ()


@hookspec
def nfrspec_agents() -> Iterable["Factory[Agent]"]:
    """Agents under test."""
    return ()


@hookspec
def nfrspec_backends() -> Iterable["Factory[Backend | list[Backend]]"]:
    """Model servers. A list of backends is a sweep."""
    return ()


@hookspec
def nfrspec_operators() -> Iterable["Factory[Operator]"]:
    """Reviewers of proposed changes."""
    return ()


@hookspec
def nfrspec_executors() -> Iterable["Factory[Executor]"]:
    """Places where trials run."""
    return ()


@hookspec
def nfrspec_telemetry() -> Iterable["Factory[Telemetry]"]:
    """Telemetry sources."""
    return ()


@hookspec
def nfrspec_importers() -> Iterable["Factory[Importer]"]:
    """Readers of trace files, for `analyze`."""
    return ()


@hookspec
def nfrspec_metrics() -> Iterable["Metric"]:
    """Metrics for rubrics and `trials.csv`."""
    return ()


@hookspec
def nfrspec_programs() -> Iterable["Program"]:
    """Optional programs, for `doctor` and `tools install`."""
    return ()
