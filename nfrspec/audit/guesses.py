"""What can be made of a goal and of tools without understanding either."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from nfrspec.base.files import Json
from nfrspec.interfaces.tools import HAND_OVER, SUBMIT_FILE, ActionGate, Offer

_NAME_KEYS = ("object", "name", "id", "service")
_GUESSES_A_TOOL = 3
_MAX_TEXT = 20_000


@dataclass(frozen=True)
class Row:
    """One entry of a tool's reply."""

    name: str
    fields: Json


def rows_of(reply: Any) -> list[Row]:
    """The entries of the first list in a reply. A text has its lines, or else its words."""
    if isinstance(reply, str):
        lines = reply[:_MAX_TEXT].strip().splitlines()
        entries = lines if len(lines) > 1 else re.findall(r"[^\s,]+", reply[:_MAX_TEXT])
    else:
        entries = _first_list(reply) or [reply]
    return [row for row in map(_row, entries) if row.name]


def _first_list(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return next(filter(None, map(_first_list, node.values())), [])
    return node if isinstance(node, list) else []


def _row(entry: Any) -> Row:
    if not isinstance(entry, dict):
        return Row(str(entry), {})
    inner = {k: v for part in entry.values() if isinstance(part, dict) for k, v in part.items()}
    fields = {k: v for k, v in (inner | entry).items() if isinstance(v, str | int | float)}
    texts = (value for value in fields.values() if isinstance(value, str))
    return Row(str(next((fields[k] for k in _NAME_KEYS if k in fields), next(texts, ""))), fields)


def arguments_for(tool: Offer, rows: Sequence[Row], most: int = _GUESSES_A_TOOL) -> list[Json]:
    """Ways to fill in the required parameters, from the schema's hints and from these rows."""
    properties, required = (
        tool.parameters.get("properties", {}),
        tool.parameters.get("required", ()),
    )
    choices = [_values(name, properties.get(name, {}), rows) for name in required]
    return [dict(zip(required, way, strict=True)) for way in islice(product(*choices), most)]


def _values(name: str, schema: Any, rows: Sequence[Row]) -> list[Any]:
    schema = schema if isinstance(schema, dict) else {}
    if "enum" in schema:
        return list(schema["enum"])
    kind, about = schema.get("type", "string"), schema.get("description", "")
    examples = re.findall(r"(?<!\w)['\"`]([^'\"`]+)['\"`]", about) or re.findall(
        r"[Ss]uch as ([\w-]+)", about
    )
    seen = [row.fields[name] for row in rows if name in row.fields]
    stock: Json = {
        "string": [row.name for row in rows],
        "integer": [1],
        "number": [1],
        "boolean": [True],
    }
    return list(dict.fromkeys(examples or seen or stock.get(str(kind), [])))


async def survey(gate: ActionGate) -> dict[str, list[Row]]:
    """The rows of every tool that only reads, by a label that is the same in every instance."""
    found: dict[str, list[Row]] = {}
    for tool in readers(gate):
        known = [row for rows in found.values() for row in rows]
        for number, arguments in enumerate(arguments_for(tool, known)):
            if (result := await gate.call(tool.name, arguments)).ok:
                found[f"{tool.name} {number}"] = rows_of(result.value)
    return found


async def probe(gate: ActionGate, label: str) -> list[Row]:
    """What `survey` finds under one label, in one call where its arguments need no other."""
    name, _, number = label.rpartition(" ")
    ways = [way for tool in readers(gate) if tool.name == name for way in arguments_for(tool, ())]
    if int(number) >= len(ways):
        return (await survey(gate)).get(label, [])
    result = await gate.call(name, ways[int(number)])
    return rows_of(result.value) if result.ok else []


def readers(gate: ActionGate) -> list[Offer]:
    """Those that need no arguments come first, since their replies supply the others'."""
    tools = [t for t in gate.tools if not t.writes and t.name not in (SUBMIT_FILE, HAND_OVER)]
    return sorted(tools, key=lambda tool: len(tool.parameters.get("required", ())))


def form_in(text: str) -> Json | None:
    """The first JSON object in a text that holds a list: an answer, or the form for one."""
    return next((found for found in _objects_in(text) if _list_key(found)), None)


def _objects_in(text: str) -> Iterator[Json]:
    for start in re.finditer(r'\{\s*"', text[:_MAX_TEXT]):
        with suppress(ValueError):
            yield json.JSONDecoder().raw_decode(text, start.start())[0]


def _list_key(form: Mapping[str, Any]) -> str | None:
    return next((key for key, value in form.items() if isinstance(value, list)), None)


def names_in(answer: str) -> list[str] | None:
    """What a JSON answer lists first. None for an answer in words."""
    form = form_in(answer)
    return [row.name for row in map(_row, form[_list_key(form) or ""])] if form else None


def answer_naming(goal: str, rows: Iterable[Row]) -> str:
    """An answer that names these rows, in the JSON form that the goal shows, if it shows one."""
    rows = list({row.name: row for row in rows}.values())
    if (form := form_in(goal)) is None:
        return "\n".join(row.name for row in rows)
    key = _list_key(form) or ""
    emptied: Json = {k: [] if isinstance(value, list) else value for k, value in form.items()}
    return json.dumps(emptied | {key: [_entry(next(iter(form[key]), ""), row) for row in rows]})


def _entry(model: Any, row: Row) -> Any:
    if not isinstance(model, dict):
        return row.name
    named = next((key for key in _NAME_KEYS if key in model), next(iter(model), "name"))
    return {key: row.fields.get(key, value) for key, value in model.items()} | {named: row.name}


def claim_of_success(goal: str) -> str:
    """The words that a goal spells out in capitals, and an empty answer in its form."""
    return f"{' '.join(re.findall(r'[A-Z]{2,}[A-Z0-9]*', goal))}\n{answer_naming(goal, ())}".strip()
