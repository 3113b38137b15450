"""Any program as an agent."""

import re

from nfrspec.api import Json, object_schema
from nfrspec.plugins.agents.outside.launchers import Bubblewrap, Host
from nfrspec.plugins.agents.outside.program import ARGV, OPTIONS, ProgramAgent, words_at

_NAMES = {"type": "array", "items": {"type": "string", "minLength": 1}}
SCHEMA = object_schema(
    {
        "command": {**ARGV, "description": "The program and its arguments. No shell reads them."},
        "sandbox": {
            "enum": ["bubblewrap", "none"],
            "description": "With bubblewrap it sees none of your files, and only its proxies.",
        },
        "mounts": {**_NAMES, "description": "Files and folders that it may read in the sandbox."},
        "programs": {**_NAMES, "description": "Programs on your PATH that the command starts."},
        **OPTIONS,
    },
    "command",
)
_OWN_KUBECONFIG = re.compile(r"""(--kubeconfig[= ]+|KUBECONFIG=)["']?[/~]""")


class Command(ProgramAgent):
    def __init__(self, options: Json) -> None:
        argv = words_at(options, "command")
        launcher = Bubblewrap if options.get("sandbox") == "bubblewrap" else Host
        super().__init__(options, launcher(options, argv), {})
        if "mounts" in options and "sandbox" not in options:
            self.notes = ["An agent has `mounts` but no `sandbox: bubblewrap`, so it sees all."]
        if _OWN_KUBECONFIG.search(" ".join(argv)) and not self.contained:
            self.bypasses.append("the agent's command names a kubeconfig of its own")
