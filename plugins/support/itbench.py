"""Finds the JSON in an agent's answer, and saves it where ITBench's evaluator looks."""

import json
import re
from contextlib import suppress

from nfrspec.api import Json, Trial

_MAX_ANSWER = 200_000  # characters, from the end
_MAX_TRIES = 200
_MAX_MENDED = 20_000  # characters around the key, as mending is slow


def find_json(answer: str, key: str) -> Json | None:
    """The last object in the text whose `key` holds a list. Broken JSON is mended."""
    text = answer.rpartition("</think>")[2][-_MAX_ANSWER:].strip()
    if text.startswith('"'):  # ITBench's evaluator also takes an answer that is one JSON string.
        with suppress(ValueError):
            text = json.loads(text)
    mentions = [found.start() for found in re.finditer(rf"\b{key}[\"']?\s*:\s*\[", text)]
    starts = [found.start() for found in re.finditer("{", text[: max(mentions, default=0)])]
    for start in starts[::-1][:_MAX_TRIES]:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if end > mentions[-1] and isinstance(value.get(key), list):
            return dict(value)
    near = [start for start in starts if start > mentions[-1] - _MAX_MENDED // 2]
    return _mended(text[near[0] :][:_MAX_MENDED], key) if near else None


def _mended(text: str, key: str) -> Json | None:
    import json_repair

    try:
        value = json_repair.loads(text)
    except (ValueError, RecursionError):
        return None
    for found in reversed(value if isinstance(value, list) else [value]):
        if isinstance(found, dict) and isinstance(found.get(key), list):
            # An answer that broke off at its start must not read as "nothing is wrong".
            whole = found[key] or re.search(rf"\b{key}[\"']?\s*:\s*\[\s*\]", text)
            return found if whole else None
    return None


def exported(persona: str, incident: str, trial: Trial, output: Json) -> dict[str, str]:
    """`Verdict.exports` in ITBench's layout, with one tree for each persona and condition.

    Its evaluator leaves out a trial without a readable file, so a missing answer is saved as empty.
    """
    tree = persona if trial.condition == "baseline" else f"{persona}-{trial.condition}"
    path = f"{tree}/{incident.removeprefix('Scenario-')}/{trial.repeat}/outputs/agent_output.json"
    return {path: json.dumps(output, indent=2) + "\n"}


# ITBench's placeholders in a goal, by the variable that holds the same path.
PLACEHOLDERS = {"KUBECONFIG": "kubeconfig", "ANSIBLE_INI": "path_to_inventory"}
