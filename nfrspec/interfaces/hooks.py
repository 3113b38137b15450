"""The hooks through which plugins register things. The core decides when they run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

import pluggy

from nfrspec.base.files import Json
from nfrspec.base.secrets import Masker
from nfrspec.documents.schema import object_schema

if TYPE_CHECKING:
    from nfrspec.base.programs import Program
    from nfrspec.interfaces.agent import Agent
    from nfrspec.interfaces.backend import Backend
    from nfrspec.interfaces.domain import Domain
    from nfrspec.interfaces.executor import Executor
    from nfrspec.interfaces.importer import Importer
    from nfrspec.interfaces.metric import Metric
    from nfrspec.interfaces.operator import Operator
    from nfrspec.interfaces.telemetry import Telemetry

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
def nfrspec_drafters() -> Iterable[Factory[str]]:
    """For `init KIND --from PATH`: named KIND, it gets `{"from": path}` and gives the text."""
    return ()


@hookspec
def nfrspec_metrics() -> Iterable["Metric"]:
    """Metrics for rubrics and `trials.csv`."""
    return ()


@hookspec
def nfrspec_programs() -> Iterable["Program"]:
    """Optional programs, for `doctor` and `tools install`."""
    return ()


@hookspec
def nfrspec_maskers() -> Iterable[Masker]:
    """Hiders of secrets that are known by their shape."""
    return ()
