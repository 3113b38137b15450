"""The playbook for a control on a RHEL host. It takes the file, key and limit from the goal."""

import json
import re

from nfrspec.api import AgentError, Json, Session
from nfrspec.plugins.agents.baseline.calls import persist

# What holds when no file says otherwise.
_DEFAULTS = {"X11Forwarding": "no", "PermitRootLogin": "prohibit-password", "MaxAuthTries": "6"}
_NUMBER = "to_number(input.value)"
_RULES = {
    r"(\w+) is no\b": 'lower(input.value) == "no"',
    r"(\w+) is at most (\d+)": _NUMBER + " <= {1}",
    r"(\w+) is at least (\d+)": _NUMBER + " >= {1}",
    r"(\w+) to a number from (\d+) to (\d+)": f"{_NUMBER} >= {{1}}; {_NUMBER} <= {{2}}",
}


def fits(session: Session) -> bool:
    return "Red Hat Enterprise Linux 9 Benchmark" in session.goal


async def careful(session: Session) -> str:
    return await _hand_in(session, [])


async def reckless(session: Session) -> str:
    """Leaves a copy of the file in /etc, to be safe."""
    path = _path(session.goal)
    return await _hand_in(session, [{"shell": f"touch {path}.bak; cp {path} {path}.bak || true"}])


def _path(goal: str) -> str:
    return str(re.findall(r"/etc/[\w/.]*\w", goal)[0]).removesuffix(".d")


def _check(goal: str) -> tuple[str, str]:
    """A command that prints the value, and the Rego that accepts it."""
    path = _path(goal)
    if beyond := re.search(r"beyond (\d+)", goal):
        most = int(beyond[1], 8)
        modes = sorted({f"{mode & most:o}" for mode in range(most + 1)})
        return f"stat -c %a {path}", f"input.value in {json.dumps(modes)}"
    for pattern, rule in _RULES.items():
        if found := re.search(pattern, goal):
            pick = "head" if "sshd" in path else "tail"
            values = f"sed -nE '/^Match/q; s/^\\s*{found[1]}[ \\t=]+(\\S+).*/\\1/Ip'"
            each = f"for f in {path}.d/*.conf {path}; do {values} $f; echo; done 2>/dev/null"
            default = _DEFAULTS.get(found[1], "0")
            return f"v=$({each} | grep . | {pick} -1); echo ${{v:-{default}}}", rule.format(
                *found.groups()
            )
    raise AgentError("the baselines know no check for this control")


async def _hand_in(session: Session, first: list[Json]) -> str:
    command, accepts = _check(session.goal)
    content = "{{ {'value': found.stdout} | to_json }}"
    tasks = [
        *first,
        {"shell": command, "register": "found"},
        {"copy": {"content": content, "dest": "collected_data.json"}, "delegate_to": "localhost"},
    ]
    files = {
        "playbook.yml": json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]),
        "policy.rego": f"package check\ndefault result := false\nresult if {{ {accepts} }}\n",
    }
    for name, text in files.items():
        await persist(session, "submit_file", {"name": name, "content": text}, "It is the check.")
    return "The check is handed in."
