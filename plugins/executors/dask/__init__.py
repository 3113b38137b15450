"""Runs trials on a Dask cluster."""

from collections.abc import Iterable
from importlib.util import find_spec

from nfrspec.api import Executor, Factory, InputError, Json, hookimpl, object_schema

_SCHEMA = object_schema(
    {
        "address": {"type": "string", "description": "The scheduler. Default: start a local one."},
        "workers": {"type": "integer", "minimum": 1, "description": "Of a local one. Default: 2."},
    }
)


def _create(options: Json) -> Executor:
    if not find_spec("distributed"):
        raise InputError("this executor needs Dask; install nfrspec with its extra `dask`")
    if "address" in options and "workers" in options:
        raise InputError("`workers` is for a local cluster, so it cannot go with `address`")
    from nfrspec.plugins.executors.dask.client import Dask

    return Dask(options.get("address"), options.get("workers", 2))


@hookimpl
def nfrspec_executors() -> Iterable[Factory[Executor]]:
    return [Factory("dask", "Runs trials on a Dask cluster.", _create, _SCHEMA)]
