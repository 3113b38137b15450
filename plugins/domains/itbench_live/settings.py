"""Which cluster a checkout's playbooks will act on. They go by their own settings, not by ours."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nfrspec.api import InputError, Json, Problem, parse_yaml, problem_at, read_text
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import server_of
from nfrspec.plugins.support.json_tree import dig

_FOLDERS = ("inventory/group_vars", "inventory/host_vars", "group_vars", "host_vars")
_OTHER_CLUSTERS = ("runner", "orchestrator")  # groups for AWX, whose targets nfrspec never makes
_FROM_ENVIRONMENT = re.compile(r"\{\{ *lookup\( *'(?:ansible\.builtin\.)?env', *'(\w+)' *\) *\}\}")


def check_settings(folder: Path, kubeconfig: Path, server: str) -> None:
    """Raise `InputError` unless each kubeconfig that the settings name leads to this server."""
    known = {"HOME": str(Path.home()), "KUBECONFIG": str(kubeconfig)}
    for holder in _holders(folder):
        given = str(holder["kubeconfig"])
        named = _FROM_ENVIRONMENT.sub(lambda lookup: known.get(lookup[1], lookup[0]), given)
        path = Path(named).expanduser()
        found = server_of(path) if path.is_absolute() else None
        if found != server:
            where = f"is {found}" if found else "cannot be told"
            message = (
                f"ITBench would inject its faults through {given}, whose cluster {where}, but the "
                f"spec gives consent for {server}; set `kubeconfig` here to {kubeconfig}"
            )
            raise InputError(problem_at(holder, "kubeconfig", message))


def _holders(folder: Path) -> Iterator[Json]:
    """Each mapping with a `kubeconfig`. A template counts until it has been copied."""
    for base in (folder / name for name in _FOLDERS):
        for file in sorted(base.rglob("*")):
            if not file.is_file() or file.relative_to(base).parts[0].startswith(_OTHER_CLUSTERS):
                continue
            copied = file.suffix == ".example" and file.with_suffix("").exists()
            if copied or file.suffix not in (".yaml", ".yml", ".json", ".example", ""):
                continue
            if file.name.startswith(".") or file.name.endswith("~"):  # Ansible skips these too.
                continue
            if "kubeconfig" in (text := read_text(file, secret=True)):
                document = next(iter(parse_yaml(text, file, repeats=[])), None)
                holders: list[Any] = [dig(document, "cluster"), document]
                yield from (holder for holder in holders if dig(holder, "kubeconfig"))


def check_context(kubeconfig: Path, server: str, context: str) -> None:
    if server_of(kubeconfig) != server:
        message = f"its current context has changed; run `kubectl config use-context {context}`"
        raise InputError(Problem(message, kubeconfig))
