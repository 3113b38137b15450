"""Reads a request to the Kubernetes API as the API server will: what does it ask for?"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from nfrspec.api import InputError, parse_yaml, plain
from nfrspec.plugins.kubernetes.model.objects import ApiError
from nfrspec.plugins.kubernetes.model.validation import check_storable
from nfrspec.plugins.support.json_tree import dig

QUESTIONS = ("authorization.k8s.io", "authentication.k8s.io")  # posted, but never stored
_PROTOBUF = b"k8s\0"
_OPEN_TO_ALL = ("api", "apis", "version", "openapi", "healthz", "livez", "readyz")


@dataclass(frozen=True)
class Address:
    """The parts of a path. One that names no resource has only `root`."""

    root: str
    group: str = ""
    resource: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    legacy_verb: str = ""  # `watch` or `proxy`, at the start of an old form of path

    @property
    def is_question(self) -> bool:
        return self.group in QUESTIONS


def address_of(path: str) -> Address:
    root, *steps = path.removeprefix("/").removesuffix("/").split("/")
    if not path.startswith("/") or {"", ".", ".."} & {*steps, root or "/"}:
        raise ApiError(400, "the path has an empty or a relative step")
    head = {"api": 1, "apis": 2}.get(root, len(steps))
    group, steps = "".join(steps[:1]) if root == "apis" else "", steps[head:]
    legacy_verb = steps.pop(0) if steps[1:] and steps[0] in ("watch", "proxy") else ""
    namespace = ""
    if steps[2:] and steps[0] == "namespaces" and steps[2] not in ("status", "finalize"):
        namespace, steps = steps[1], steps[2:]
    resource, name, subresource, *_ = [*steps, "", "", ""]
    return Address(root, group, resource, namespace, name, subresource, legacy_verb)


@dataclass(frozen=True)
class ApiRequest:
    method: str
    path: str
    query: str
    content: bytes

    @cached_property
    def address(self) -> Address:
        return address_of(self.path)

    @property
    def is_discovery(self) -> bool:
        address = self.address
        return self.method == "GET" and not address.resource and address.root in _OPEN_TO_ALL

    @cached_property
    def parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.query, keep_blank_values=True)

    def parameter(self, name: str) -> str | None:
        return next((value for key, value in self.parameters if key == name), None)

    @cached_property
    def body(self) -> Any:
        """The body as JSON, or None. Of protobuf, only the fields that matter here are read."""
        with suppress(ValueError, LookupError, InputError, RecursionError, ApiError):
            check_storable(body := self._parsed())
            return body
        return None

    def _parsed(self) -> Any:
        if self.content.startswith(_PROTOBUF):
            return self._outline(dict(_fields(self.content[len(_PROTOBUF) :]))[2])
        with suppress(ValueError):
            return json.loads(self.content)
        return plain(parse_yaml(self.content.decode(), "the body", repeats=[], legacy=True)[0])

    @property
    def readable(self) -> bool:
        return self.body is not None and not self.content.startswith(_PROTOBUF)

    def _outline(self, message: bytes) -> Any:
        fields = dict(_fields(message))
        if self.method == "DELETE":
            return {"dryRun": ["All"]} if 5 in fields else {}
        return {"metadata": {"name": dict(_fields(fields[1])).get(1, b"").decode()}}

    @property
    def name(self) -> str:
        """The name of the one object that the request is about, if there is one."""
        field, _, value = (self.parameter("fieldSelector") or "").partition("=")
        selected = value.lstrip("=") if field == "metadata.name" and "," not in value else ""
        posted = dig(self.body, "metadata", "name") if self.method == "POST" else selected
        return self.address.name or str(posted or "")

    @property
    def dry_run(self) -> bool:
        options = self.body if self.method == "DELETE" else None
        if self.address.subresource == "eviction":
            options = dig(self.body, "deleteOptions")
        return bool(self.parameter("dryRun") or dig(options, "dryRun"))

    @property
    def streams(self) -> bool:
        flags = (value for name, value in self.parameters if name in ("watch", "follow"))
        return bool(self.address.legacy_verb) or any(f.lower() not in ("0", "false") for f in flags)


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The fields of a protobuf message that hold text or messages, by number."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        size, at = _varint(message, at)
        if tag & 7 == 2:
            yield tag >> 3, message[at : at + size]
            at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise ValueError("not protobuf")
