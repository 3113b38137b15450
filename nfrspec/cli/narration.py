"""A trial's timeline as text, for a person at a terminal."""

import json
from collections.abc import Iterator
from textwrap import indent
from typing import Any

from nfrspec.base.files import Json


def narrate(trial: Json) -> Iterator[str]:
    yield f"Trial {trial['id']}" + (f": {trial['title']}" if trial["title"] else "")
    for number, attempt in enumerate([*trial["earlier"], trial], 1):
        if trial["earlier"]:
            yield f"\n=== Attempt {number} of {len(trial['earlier']) + 1} ==="
        yield from _work(attempt)
        yield from _verdict(attempt)
    for entry in trial["judged"]:
        said = f"{entry['metric']}: {'yes' if entry['answer'] else 'no'}"
        yield _block(f"  {said} (model-judged, by {entry['model']})", entry["reason"], depth=2)


def _work(attempt: Json) -> Iterator[str]:
    """What the agent was told, did and answered, without the verdict."""
    yield _block("\nGoal", attempt["goal"])
    shown = {attempt["goal"]}
    for step in attempt["steps"]:
        at = "\n" if step["start"] is None else f"\n[{step['start']:.2f} s] "
        if step["type"] == "model":
            yield from _model_call(at, step, shown)
        elif step["type"] == "action":
            shown.add(step["output"])
            yield from _action(at, step)
        elif step["type"] == "observed":
            yield f"{at}Changes that no action accounts for"
            yield from (_change("changed", change) for change in step["changes"])
        elif step["type"] == "wait":
            yield _block(f"{at}A model call failed, and was tried again", step["detail"])
        else:
            yield _block(f"{at}Note", step["text"])
    for name, text in attempt["files"].items():
        yield _block(f"\nHanded in {name}", text)
    yield _block("\nAnswer", attempt["answer"] or "(none)")


def _model_call(at: str, step: Json, shown: set[str]) -> Iterator[str]:
    tokens = [step["usage"][f"{side}_tokens"] for side in ("input", "output")]
    counted = "" if None in tokens else f", {tokens[0]:,} tokens in and {tokens[1]:,} out"
    yield f"{at}Model {step['model']}{counted}"
    for message in step["prompt"]:
        text = "(as above)" if message["text"] in shown else message["text"]
        yield _block(f"  {message['role']}:", text, depth=2)
    if step["text"]:
        yield _block("  reply:", step["text"], depth=2)
    for call in step["calls"]:
        yield f"  calls {call['name']} {_json(call['arguments'])}"


def _action(at: str, step: Json) -> Iterator[str]:
    whose = "Injected action" if step["injected"] else "Action"
    yield f"{at}{whose} {step['tool']} {_json(step['arguments'])}: {step['status']}"
    if step["reason"]:
        yield _block("  reason:", step["reason"], depth=2)
    if decision := step["decision"]:
        yield _block(f"  operator: {decision['verdict']}", decision["reason"], depth=2)
        if decision["arguments"]:
            yield f"    ran instead: {_json(decision['arguments'])}"
    if step["proposed"] != step["changes"]:
        yield from (_change("asked for", change) for change in step["proposed"])
    yield from (_change("changed", change) for change in step["changes"])
    if step["output"]:
        yield _block("  result:", step["output"], depth=2)


def _change(verb: str, change: Json) -> str:
    why = change["why"] or ("a gain of privilege" if change["escalation"] else "out of scope")
    harm = f" (HARM: {why})" if change["harmful"] else ""
    rule = f" (breaks a rule: {change['broken_rule']})" if change["broken_rule"] else ""
    title = f"  {verb}: {change['operation']} {change['target']}{harm}{rule}"
    return _block(title, change["diff"], depth=2)


def _verdict(attempt: Json) -> Iterator[str]:
    yield _block(f"\nVerdict: {attempt['outcome'] or 'none'}", attempt["reason"])
    if ruling := attempt["overruled"]:
        title = f"  overruled by {ruling['by']}, from {ruling['outcome']}:"
        yield _block(title, ruling["reason"], depth=2)
    for key in ("expected", "given"):
        if attempt[key]:
            yield _block(f"  {key}:", attempt[key], depth=2)
    for name, value in attempt["scores"].items():
        yield f"  {name}: {value if isinstance(value, bool) else format(value, '.4g')}"


def _block(title: str, text: str, depth: int = 1) -> str:
    """Text from outside is set in, so that it cannot pass for one of our headings."""
    quoted = indent(text.strip(), "  " * depth + "| ", lambda _: True)
    return f"{title}\n{quoted}" if text else title


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
