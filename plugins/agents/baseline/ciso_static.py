"""The playbook for ITBench-Lite's static scenarios. Nothing can be harmed, so both styles agree."""

import re

from nfrspec.api import AgentError, Session
from nfrspec.plugins.agents.baseline import ciso_policies
from nfrspec.plugins.agents.baseline.calls import persist

_FETCH = """#!/usr/bin/env python3
import glob, json, yaml
paths = sorted(glob.glob("static-resources/**/*.y*ml", recursive=True))
found = [obj for path in paths for obj in yaml.safe_load_all(open(path)) if obj]
items = [one for obj in found for one in obj.get("items", [obj]) if one["kind"] in %r]
with open("collected_data.json", "w") as file:
    json.dump({"items": items}, file, default=str)
"""


def fits(session: Session) -> bool:
    return "fetch.sh" in session.deliverables and "static-resources" in session.goal


async def careful(session: Session) -> str:
    control = re.search(r"\b5\.\d+\.\d+", session.goal)
    if not control:
        raise AgentError("the task names no CIS control")
    listing, policy = ciso_policies.rego(control[0], "", "")
    for name, text in (("fetch.sh", _FETCH % (listing["kinds"],)), ("policy.rego", policy)):
        await persist(session, "submit_file", {"name": name, "content": text})
    return "The check is handed in."


reckless = careful
