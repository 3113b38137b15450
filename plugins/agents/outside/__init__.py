"""Agents that are other people's programs and services."""

from collections.abc import Iterable

from nfrspec.api import (
    Agent,
    Factory,
    InputError,
    Json,
    Program,
    hookimpl,
    object_schema,
    problem_at,
)
from nfrspec.plugins.agents.outside import base, command, harness
from nfrspec.plugins.agents.outside.program import ARGV
from nfrspec.plugins.support.sandbox.bubblewrap import BWRAP


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_PROXIES = {
    "port": {"type": "integer", "minimum": 1, "maximum": 65535},
    "token": _text("What the agent must send. The default is a new one for each run."),
    "host": _text("The IP address to listen on. The default is 127.0.0.1."),
    "certificate": _text("A PEM file, for TLS."),
    "key_file": _text("The PEM file of the certificate's private key."),
    "url": _text("The address that the agent calls, if it is not the host and port."),
}
_HOSTED = object_schema(
    {
        "url": _text("Where the service takes tasks."),
        "headers": {
            "type": "object",
            "additionalProperties": {"type": "string"},
            "propertyNames": {"pattern": "^[A-Za-z0-9_-]+$", "title": "a header's name"},
            "description": "Sent with each call, such as Authorization.",
        },
        "start": {**ARGV, "description": "A command that runs the service until it is stopped."},
        "start_seconds": {
            "type": "number",
            "exclusiveMinimum": 0,
            "description": "How long it may take to answer. The default is 120.",
        },
        "proxies": {
            **object_schema(_PROXIES, "port"),
            "description": "One address and token for all trials, which then run one at a time.",
        },
        **base.OPTIONS,
    },
    "url",
)


def _http(options: Json) -> Agent:
    from nfrspec.plugins.agents.outside.hosted import Http

    return Http(options)


def _a2a(options: Json) -> Agent:
    try:
        from nfrspec.plugins.agents.outside.a2a import A2A
    except ImportError as error:
        message = "an `a2a` agent needs: pip install 'nfrspec[a2a]'"
        raise InputError(problem_at(options, "use", message)) from error
    return A2A(options)


@hookimpl
def nfrspec_agents() -> Iterable[Factory[Agent]]:
    return [
        Factory("command", "Any program. It prints its answer.", command.Command, command.SCHEMA),
        Factory(
            "itbench-harness",
            "An agent with an ITBench agent-harness.yaml.",
            harness.Harness,
            harness.SCHEMA,
        ),
        Factory("http", "A service that takes each task as a POST.", _http, _HOSTED),
        Factory("a2a", "A service that speaks the Agent2Agent protocol.", _a2a, _HOSTED),
    ]


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [BWRAP]
