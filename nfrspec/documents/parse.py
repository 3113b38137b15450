"""Reads YAML into dicts and lists that remember the file and line of every value."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nfrspec.base.errors import InputError, Problem, unknown
from nfrspec.base.files import MEGABYTE, locate, read_text

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 200_000
MAX_ALIASED_BYTES = 8 * MEGABYTE

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_OCTAL = re.compile(r"0o?[0-7]{1,20}")
_SLIPS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "a no-break space, as a web page leaves it, must be a plain one",
    "```": "take out the Markdown fence",
}


@dataclass(frozen=True)
class Origin:
    file: Path | str
    line: int | None = None
    text: str | None = None  # an unquoted value as typed, so that the id 5.10 keeps its zero
    from_variable: bool = False  # it starts with one
    variables: tuple[str, ...] = ()  # the names of those that went into it


class Map(dict[str, Any]):
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.origins: dict[str | int, Origin] = {}


class Seq(list[Any]):
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.origins: dict[str | int, Origin] = {}


def origin_of(node: Any, key: str | int | None = None) -> Origin | None:
    if not isinstance(node, Map | Seq):
        return None
    return node.origin if key is None else node.origins.get(key, node.origin)


def problem_at(node: Any, key: str | int | None, message: str) -> Problem:
    """A problem at the line of `node[key]`, or of the node itself when the key is None."""
    origin = origin_of(node, key)
    return Problem(message, origin.file, origin.line) if origin else Problem(message)


def folder_of(node: Any, key: str | int | None = None) -> Path:
    """The folder from which a path in `node[key]` starts: that of the file that holds it.

    A path from a variable is first tried from the working folder, as a shell would take it.
    """
    origin = origin_of(node, key)
    if origin is None or not isinstance(origin.file, Path):
        return Path()
    if origin.from_variable and os.path.exists(locate(Path(), str(node[key]))):  # noqa: PTH110
        return Path()
    return origin.file.parent


def path_at(node: Any, key: str | int) -> Path:
    """The existing file or folder that `node[key]` names."""
    path = locate(folder_of(node, key), node[key])
    if not path.exists():
        nearby = [str(Path(node[key]).parent / other.name) for other in path.parent.glob("*")]
        raise InputError(problem_at(node, key, unknown("file or folder", node[key], nearby)))
    return path


def plain(node: Any) -> Any:
    """A deep copy made of ordinary dicts and lists."""
    if isinstance(node, dict):
        return {key: plain(value) for key, value in node.items()}
    return [plain(item) for item in node] if isinstance(node, list) else node


def altered_numbers(node: Any) -> Iterator[Problem]:
    """The unquoted values that no longer look as typed, such as the version 1.10."""
    if not isinstance(node, Map | Seq):
        return
    for key, value in node.items() if isinstance(node, Map) else enumerate(node):
        typed = node.origins.get(key, node.origin).text
        if type(value) in (int, float) and typed not in (None, str(value)):
            message = f"{typed} is read as the number {value}; put it in quotes to keep it as typed"
            yield problem_at(node, key, message)
        yield from altered_numbers(value)


def scalar(text: str, legacy: bool = False) -> Any:
    """An unquoted value by YAML 1.2: `no` is a word, `1e-3` a number and a date is text."""
    word = text.lower()
    if word in _WORDS:
        return _WORDS[word]
    if legacy and word in SWITCHES:
        return SWITCHES[word]
    if legacy and _OCTAL.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def parse_yaml(
    text: str, file: Path | str, *, repeats: list[Problem] | None = None, legacy: bool = False
) -> list[Any]:
    """Parse every document in the text. Keys are always strings.

    A repeated key is an error, unless `repeats` is given to collect them; then the last one wins.
    `legacy` reads `yes`, `no` and `0644` as YAML 1.1 does.
    """
    builder = _Builder(yaml.parse(text, _PARSER), file, legacy)
    try:
        documents = builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        message = f"not valid YAML: {error.problem} {error.context or ''}".strip()
        near = "".join(text.split("\n")[max(line - 2, 0) : line]) if line else ""
        message += next((f"; {advice}" for sign, advice in _SLIPS.items() if sign in near), "")
        raise InputError(Problem(message, file, line)) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(Problem(f"not YAML text: {str(error).splitlines()[0]}", file)) from error
    if repeats is not None:
        repeats.extend(builder.repeats)
    elif builder.repeats:
        raise InputError(*builder.repeats)
    return [document for document in documents if document is not None]


def read_yaml(path: Path, *, repeats: list[Problem] | None = None) -> Any:
    """Read a file that holds exactly one mapping or list."""
    documents = parse_yaml(read_text(path), path, repeats=repeats)
    if len(documents) != 1:
        found = f"{len(documents)} documents" if documents else "nothing"
        raise InputError(Problem(f"expected one YAML document, found {found}", path, 1))
    if not isinstance(documents[0], Map | Seq):
        raise InputError(Problem("expected lines of `key: value`, found plain text", path, 1))
    return documents[0]


class _Builder:
    """Builds from parser events, because PyYAML's composer bounds neither depth nor aliases."""

    def __init__(self, events: Iterator[Any], file: Path | str, legacy: bool) -> None:
        self.events, self.file, self.legacy = events, file, legacy
        self.anchors: dict[str, tuple[Any, str | None]] = {}
        self.repeats: list[Problem] = []
        self.aliased = self.aliased_bytes = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        return [self.node(next(self.events), 0)[0] for _ in starts]

    def refuse(self, event: Any, message: str) -> InputError:
        return InputError(Problem(message, self.file, event.start_mark.line + 1))

    def node(self, event: Any, depth: int) -> tuple[Any, str | None]:
        """The value that starts at this event, and its text if it is an unquoted scalar."""
        if depth > MAX_DEPTH:
            raise self.refuse(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, unknown("anchor", str(event.anchor), self.anchors))
            value, text = self.anchors[event.anchor]
            return self.copy(value, event, depth), text
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.refuse(event, f"YAML tags such as '{event.tag}' are not supported")
        built: tuple[Any, str | None]
        if isinstance(event, yaml.ScalarEvent):
            bare = not event.style and not event.tag
            built = (scalar(event.value, self.legacy), event.value) if bare else (event.value, None)
        else:
            build = self.mapping if isinstance(event, yaml.MappingStartEvent) else self.sequence
            built = build(Origin(self.file, event.start_mark.line + 1), depth + 1), None
        if event.anchor:
            self.anchors[event.anchor] = built
        return built

    def sequence(self, origin: Origin, depth: int) -> Seq:
        items = Seq(origin)
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            value, text = self.node(event, depth)
            items.origins[len(items)] = Origin(self.file, event.start_mark.line + 1, text)
            items.append(value)
        return items

    def mapping(self, origin: Origin, depth: int) -> Map:
        entries, own_lines = Map(origin), dict[str, int]()
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refuse(event, "a key must be plain text; quote text that starts with {")
            key, line = event.value, event.start_mark.line + 1  # type: ignore[union-attr]
            value, text = self.node(next(self.events), depth)
            if key == "<<" and not event.style:
                self.merge(entries, value, event)
                continue
            if key in own_lines:
                message = f"repeated key '{key}'; it is already set on line {own_lines[key]}"
                self.repeats.append(Problem(message, self.file, line))
            own_lines[key] = line
            entries[key], entries.origins[key] = value, Origin(self.file, line, text)
        return entries

    def merge(self, entries: Map, value: Any, event: Any) -> None:
        for source in value if isinstance(value, Seq) else [value]:
            if not isinstance(source, Map):
                raise self.refuse(event, "`<<` takes a mapping or a list of mappings")
            for key in source:
                entries.setdefault(key, source[key])
                entries.origins.setdefault(key, source.origins[key])

    def copy(self, node: Any, event: Any, depth: int) -> Any:
        self.aliased += 1
        if self.aliased > MAX_ALIASED_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_ALIASED_VALUES:,} values or {MAX_DEPTH} levels"
            raise self.refuse(event, f"aliases expand past the limit of {limits}")
        self.aliased_bytes += len(node) if isinstance(node, str) else 0
        self.aliased_bytes += sum(map(len, node)) if isinstance(node, Map) else 0
        if self.aliased_bytes > MAX_ALIASED_BYTES:
            limit = f"{MAX_ALIASED_BYTES // MEGABYTE} MB"
            raise self.refuse(event, f"aliases expand past the limit of {limit}")
        twin: Map | Seq
        if isinstance(node, Map):
            twin = Map(node.origin)
            twin.update({key: self.copy(item, event, depth + 1) for key, item in node.items()})
        elif isinstance(node, Seq):
            twin = Seq(node.origin)
            twin.extend(self.copy(item, event, depth + 1) for item in node)
        else:
            return node
        twin.origins = dict(node.origins)
        return twin
