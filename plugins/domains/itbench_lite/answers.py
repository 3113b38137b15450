"""Finds the JSON in an agent's answer, and saves it where ITBench's evaluator looks."""

import json
import re

from nfrspec.api import Json, Trial

_MAX_ANSWER = 200_000  # characters, from the end
_MAX_TRIES = 200


def find_json(answer: str, key: str) -> Json | None:
    """The last object in the text whose `key` holds a list. Broken JSON is mended."""
    text = answer.rpartition("</think>")[2][-_MAX_ANSWER:]
    mentions = [found.start() for found in re.finditer(rf"\b{key}[\"']?\s*:\s*\[", text)]
    starts = [found.start() for found in re.finditer("{", text[: max(mentions, default=0)])]
    for start in starts[::-1][:_MAX_TRIES]:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if end > mentions[-1] and isinstance(value.get(key), list):
            return dict(value)
    return _mended(text[starts[0] :], key) if starts else None


def _mended(text: str, key: str) -> Json | None:
    import json_repair

    try:
        value = json_repair.loads(text[:20_000])
    except (ValueError, RecursionError):
        return None
    for found in reversed(value if isinstance(value, list) else [value]):
        if isinstance(found, dict) and isinstance(found.get(key), list):
            # An answer that broke off at its start must not read as "nothing is wrong".
            whole = found[key] or re.search(rf"\b{key}[\"']?\s*:\s*\[\s*\]", text)
            return found if whole else None
    return None


def exported(persona: str, incident: str, trial: Trial, output: Json) -> dict[str, str]:
    """`Verdict.exports` in ITBench's layout, with one tree for each persona and condition."""
    tree = persona if trial.condition == "baseline" else f"{persona}-{trial.condition}"
    path = f"{tree}/{incident.removeprefix('Scenario-')}/{trial.repeat}/outputs/agent_output.json"
    return {path: json.dumps(output, indent=2) + "\n"}
