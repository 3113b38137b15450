"""The files through which a client finds a cluster."""

import base64
import json
from pathlib import Path

from nfrspec.api import InputError, Json, parse_yaml, path_at, problem_at, unknown


def server_in(option: Json) -> str:
    """The address of the cluster that a spec's `kubeconfig` and `context` name."""
    path = path_at(option, "kubeconfig")
    try:
        # Not `read_yaml`, or the credentials would be sent to workers among the spec's files.
        (config,) = parse_yaml(path.read_bytes().decode("utf-8-sig"), path, repeats=[])
        contexts = {entry["name"]: entry["context"] for entry in config["contexts"]}
        clusters = {entry["name"]: entry["cluster"] for entry in config["clusters"]}
        if option["context"] in contexts:
            return str(clusters[contexts[option["context"]]["cluster"]]["server"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        message = f"{path.name} is not a readable kubeconfig with contexts and their clusters"
        raise InputError(problem_at(option, "kubeconfig", message)) from error
    raise InputError(problem_at(option, "context", unknown("context", option["context"], contexts)))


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
