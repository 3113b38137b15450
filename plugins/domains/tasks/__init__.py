"""Your own tasks: folders with a prompt, and scripts that set up, verify and clean up."""

from collections.abc import Iterable

from nfrspec.api import SCENARIO_SOURCES, Domain, Factory, Json, hookimpl, object_schema
from nfrspec.plugins.kubernetes.domain import KUBECONFIG_SCHEMA

_URL = {"type": "string", "title": "an address that starts with http", "pattern": "^https?://"}
_TEXTS = {"type": "array", "items": {"type": "string"}}
_ANY_SERVICE = {
    "description": {"type": "string", "description": "What the agent is told about it."},
    "headers": {"type": "object", "additionalProperties": {"type": "string"}},
}
_HTTP = {
    "url": _URL,
    "paths": {**_TEXTS, "description": "Patterns of the paths that may be read. Default: all."},
    "posts": {**_TEXTS, "description": "Patterns of the paths at which a POST only asks."},
}
_MCP = {"mcp": _URL, "tools": {**_TEXTS, "description": "Those of its tools that only read."}}
_OPTIONS: Json = {
    "from": {"type": "string", "description": "A folder of tasks. Default: the bundled ones."},
    "only": SCENARIO_SOURCES["only"],
    "cluster": {
        "description": "Where the tasks run: local (the default), or your own.",
        "if": {"type": "object"},
        "then": KUBECONFIG_SCHEMA,
        "else": {"enum": ["local"]},
    },
    "services": {
        "type": "object",
        "description": "Your own services that the agent may read, such as prometheus.",
        "propertyNames": {"title": "small letters, digits and _", "pattern": "^[a-z][a-z0-9_]*$"},
        "additionalProperties": {
            "if": {"type": "object", "required": ["mcp"]},
            "then": object_schema(_MCP | _ANY_SERVICE, "mcp", "tools"),
            "else": object_schema(_HTTP | _ANY_SERVICE, "url"),
        },
    },
}


def _create(options: Json) -> Domain:
    from nfrspec.plugins.domains.tasks.domain import Tasks

    return Tasks(options)


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    summary = "Tasks of your own, as scripts, on your cluster. Reads k8s-ai-bench's format."
    return [Factory("tasks", summary, _create, object_schema(_OPTIONS))]
