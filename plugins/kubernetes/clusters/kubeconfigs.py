"""The files through which a client finds a cluster."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    parse_yaml,
    path_at,
    problem_at,
    read_text,
    unknown,
)
from nfrspec.plugins.support.json_tree import dig

_QUOTED_WORD = re.compile(r"'\S{2,}'")


def server_in(option: Json) -> str:
    """The address of the cluster that a spec's `kubeconfig` and `context` name."""
    path, context = path_at(option, "kubeconfig"), option["context"]
    config = _parsed(path)
    if not (contexts := _named(config, "contexts")):
        message = f"{path.name} is not a readable kubeconfig: it lists no `contexts`"
        raise InputError(problem_at(option, "kubeconfig", message))
    if context not in contexts:
        raise InputError(problem_at(option, "context", unknown("context", context, contexts)))
    if not (server := _server(config, context)):
        message = f"the context '{context}' leads to no cluster with a `server`"
        raise InputError(problem_at(contexts[context], None, message))
    return server


def server_of(kubeconfig: Path | str) -> str | None:
    """The address of the current context's cluster, in a file or in its text."""
    try:
        config = _parsed(kubeconfig)
    except InputError:
        return None
    return _server(config, dig(config, "current-context"))


def _parsed(kubeconfig: Path | str) -> Any:
    text = kubeconfig if isinstance(kubeconfig, str) else read_text(kubeconfig, secret=True)
    file = "kubeconfig" if isinstance(kubeconfig, str) else kubeconfig
    try:
        documents = parse_yaml(text, file, repeats=[])
    except InputError as error:  # The word at fault may be a password.
        hidden = (replace(p, message=_QUOTED_WORD.sub("'...'", p.message)) for p in error.problems)
        raise InputError(*hidden) from None
    if len(documents) > 1:  # Which cluster is meant must be beyond doubt.
        raise InputError(Problem(f"expected one YAML document, found {len(documents)}", file, 1))
    return next(iter(documents), None)


def _named(config: Any, key: str) -> dict[str, Any]:
    entries = listed if isinstance(listed := dig(config, key), list) else []
    return {str(entry["name"]): entry for entry in entries if dig(entry, "name") is not None}


def _server(config: Any, context: Any) -> str | None:
    cluster = dig(_named(config, "contexts"), str(context), "context", "cluster")
    server = dig(_named(config, "clusters"), str(cluster), "cluster", "server")
    return str(server).rstrip("/") if server else None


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
