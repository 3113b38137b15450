"""Checks documents against JSON Schemas, and words the errors for their authors."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from nfrspec.base.bundled import PACKAGE
from nfrspec.base.errors import Problem, closest, unknown
from nfrspec.base.files import Json
from nfrspec.documents.parse import SWITCHES, origin_of, problem_at, scalar

_TYPES = {
    "object": "a mapping of `key: value`",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "empty",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "more than",
    "exclusiveMaximum": "less than",
}


@cache
def bundled_schema(name: str) -> Json:
    schema: Json = json.loads((PACKAGE / "schemas" / f"{name}.schema.json").read_text("utf-8"))
    return schema


def object_schema(properties: Json | None = None, *required: str) -> Json:
    """The schema of a mapping that takes these keys and no others."""
    schema = {"type": "object", "properties": properties or {}, "additionalProperties": False}
    return {**schema, "required": list(required)} if required else schema


def check(document: Any, schema: Json) -> list[Problem]:
    """List what is wrong with a document.

    Unquoted values are first given, in place, the type that the schema asks for: `5.10` stays
    that text where text is wanted, and `no` is false only where true or false is wanted.
    """
    validator = Draft202012Validator(schema)
    errors = list(validator.iter_errors(document))
    if sum(_retype(document, error) for error in _causes(errors)):
        errors = list(validator.iter_errors(document))
    return [problem for error in _causes(errors) for problem in _explain(document, error)]


def _causes(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    """Replace a failed choice of shapes with the errors of the shape that the author meant."""
    for error in errors:
        branches: dict[Any, list[ValidationError]] = {}
        for cause in error.context or ():
            branches.setdefault(cause.relative_schema_path[0], []).append(cause)
        meant = [
            causes
            for causes in branches.values()
            if not any(c.validator == "type" and not c.relative_path for c in causes)
        ]
        nearest = min(meant, key=len, default=None)
        yield from _causes(nearest) if nearest else [error]


def _holder(document: Any, error: ValidationError) -> tuple[Any, str | int | None]:
    """The container of the faulty value, and the value's key in it."""
    if not error.absolute_path:
        return document, None
    *steps, key = error.absolute_path
    for step in steps:
        document = document[step]
    return document, key


def _wanted_types(error: ValidationError) -> list[str]:
    wanted: list[str] = []
    for cause in error.context or [error]:
        if cause.validator == "type":
            types: Any = cause.validator_value
            wanted += [types] if isinstance(types, str) else types
    return list(dict.fromkeys(wanted))


def _retype(document: Any, error: ValidationError) -> bool:
    holder, key = _holder(document, error)
    origin = origin_of(holder, key)
    if key is None or origin is None or origin.text is None or error.instance is None:
        return False
    wanted, text = _wanted_types(error), origin.text
    if "boolean" in wanted and text.lower() in SWITCHES:
        holder[key] = SWITCHES[text.lower()]
    elif {"number", "integer"} & set(wanted) and type(scalar(text)) in (int, float):
        holder[key] = scalar(text)
    elif "string" in wanted:
        holder[key] = text
    else:
        return False
    return True


def _explain(document: Any, error: ValidationError) -> Iterator[Problem]:
    holder, key = _holder(document, error)
    names = [step for step in error.absolute_path if isinstance(step, str)]
    name = f"'{names[-1]}'" if names else "this"
    subject = f"an item of {name}" if isinstance(key, int) else name
    value: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    if error.validator == "additionalProperties":
        for extra in _extra_keys(value, schema):
            yield problem_at(value, extra, unknown("key", extra, schema.get("properties", ())))
    elif error.validator == "required":
        # A misspelt key is one mistake, not also a missing key.
        known = schema.get("properties", ())
        closed = schema.get("additionalProperties") is False
        misspelt = {closest(extra, known) for extra in _extra_keys(value, schema) if closed}
        for missing in rule:
            if missing not in value and missing not in misspelt:
                yield problem_at(holder, key, f"{subject} needs the key '{missing}'")
    elif "propertyNames" in error.absolute_schema_path:
        named = holder if key is None else holder[key]
        yield problem_at(named, value, _message(f"the name '{value}'", "name", error))
    else:
        yield problem_at(holder, key, _message(subject, names[-1] if names else "value", error))


def _extra_keys(value: Json, schema: Json) -> list[str]:
    patterns = schema.get("patternProperties", ())
    extras = [key for key in value if key not in schema.get("properties", ())]
    return [key for key in extras if not any(re.search(pattern, key) for pattern in patterns)]


def _message(subject: str, noun: str, error: ValidationError) -> str:
    value: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    if wanted := _wanted_types(error):
        return f"{subject} must be {' or '.join(_TYPES[t] for t in wanted)}, not {_shown(value)}"
    if error.validator == "enum":
        return unknown(noun, str(value), map(str, rule))
    if error.validator == "const":
        return f"{subject} must be {_shown(rule)}, not {_shown(value)}"
    if error.validator in _BOUNDS:
        return f"{subject} must be {_BOUNDS[str(error.validator)]} {rule}, not {value}"
    if error.validator in ("minItems", "minProperties", "minLength") and rule == 1:
        return f"{subject} must not be empty"
    if error.validator == "pattern" and "title" in schema:
        return f"{subject} must be {schema['title']}, not {_shown(value)}"
    return f"{subject}: {error.message[:200]}"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return _TYPES["object" if isinstance(value, dict) else "array"]
    return "empty" if value is None else json.dumps(value, ensure_ascii=False, default=str)[:80]
