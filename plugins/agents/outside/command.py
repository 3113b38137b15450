"""Any program as an agent."""

import re
from collections.abc import Sequence
from pathlib import Path

from nfrspec.api import Json, object_schema
from nfrspec.plugins.agents.outside.program import ARGV, OPTIONS, OutsideAgent, Work, words_at
from nfrspec.plugins.processes import left_behind

_COMMAND = {**ARGV, "description": "The program and its arguments. No shell reads them."}
SCHEMA = object_schema({"command": _COMMAND, **OPTIONS}, "command")
_OWN_KUBECONFIG = re.compile(r"""(--kubeconfig[= ]+|KUBECONFIG=)["']?[/~]""")


class Command(OutsideAgent):
    def __init__(self, options: Json) -> None:
        argv = words_at(options, "command")
        super().__init__(options, argv, {})
        if _OWN_KUBECONFIG.search(" ".join(argv)):
            self.bypasses.append("the agent's command names a kubeconfig of its own")

    async def collect(self, stdout: str, folder: Path, names: Sequence[str]) -> Work:
        found = {name: left_behind(folder / name) for name in names}
        return Work(stdout, {name: data for name, data in found.items() if data is not None})
