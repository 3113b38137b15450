"""Agents that are other people's programs."""

from collections.abc import Iterable

from nfrspec.api import Program, hookimpl
from nfrspec.plugins.sandbox import BWRAP


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [BWRAP]
