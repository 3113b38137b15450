"""The files through which a client finds a cluster."""

import base64
import json
from contextlib import suppress
from pathlib import Path

from nfrspec.api import InputError, Json, parse_yaml, path_at, problem_at, unknown


def server_in(option: Json) -> str:
    """The address of the cluster that a spec's `kubeconfig` and `context` name."""
    path = path_at(option, "kubeconfig")
    if (servers := _servers(path)) is None:
        message = f"{path.name} is not a readable kubeconfig with contexts and their clusters"
        raise InputError(problem_at(option, "kubeconfig", message))
    if option["context"] not in servers:
        message = unknown("context", option["context"], filter(None, servers))
        raise InputError(problem_at(option, "context", message))
    return servers[option["context"]]


def server_of(kubeconfig: Path | str) -> str | None:
    """The address of the current context's cluster, in a file or in its text."""
    return (_servers(kubeconfig) or {}).get(None)


def _servers(kubeconfig: Path | str) -> dict[str | None, str] | None:
    """By context. The current one is also under None."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, InputError):
        # Not `read_yaml`, or the credentials would be sent to workers among the spec's files.
        text = kubeconfig if isinstance(kubeconfig, str) else kubeconfig.read_text("utf-8-sig")
        (config,) = parse_yaml(text, "kubeconfig", repeats=[])
        clusters = {entry["name"]: entry["cluster"].get("server") for entry in config["clusters"]}
        found = {e["name"]: clusters.get(e["context"].get("cluster")) for e in config["contexts"]}
        found[None] = found.get(config.get("current-context"))
        return {name: str(server).rstrip("/") for name, server in found.items() if server}
    return None


def write_kubeconfig(
    path: Path, url: str, certificate: str, token: str, context: str = "trial"
) -> dict[str, str]:
    """Gives the variables that point a client at the file."""
    trusted = base64.b64encode(certificate.encode()).decode()
    cluster = {"server": url, "certificate-authority-data": trusted}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        "clusters": [{"name": context, "cluster": cluster}],
        "users": [{"name": context, "user": {"token": token}}],
    }
    path.unlink(missing_ok=True)  # An agent may have left a link of this name.
    path.touch(0o600, exist_ok=False)
    path.write_text(json.dumps(config))
    return {"KUBECONFIG": str(path)}
