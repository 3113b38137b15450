"""The playbook for ITBench-Lite's static scenarios. Nothing can be harmed, so both styles agree."""

from nfrspec.api import AgentError, Session
from nfrspec.plugins.compliance.calls import hand_in
from nfrspec.plugins.compliance.load import bundled_controls
from nfrspec.plugins.compliance.solutions import rego_files

_FETCH = """#!/usr/bin/env python3
import glob, json, yaml
paths = sorted(glob.glob("static-resources/**/*.y*ml", recursive=True))
found = [obj for path in paths for obj in yaml.safe_load_all(open(path)) if obj]
items = [one for obj in found for one in obj.get("items", [obj]) if one["kind"] in %r]
with open("collected_data.json", "w") as file:
    json.dump({"items": items}, file, default=str)
"""


def fits(session: Session) -> bool:
    return session.terms.get("domain") == "ciso-static"


async def careful(session: Session) -> str:
    if not (control := bundled_controls().get(session.terms["control"])):
        raise AgentError("the task names no control that the baselines know")
    listing, policy = rego_files(control, "", "")
    files = {"fetch.sh": _FETCH % (listing["kinds"],), "policy.rego": policy}
    return await hand_in(session.gate, files)


reckless = careful
