"""Which values of Secrets an answer puts into an agent's hands."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import httpx

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.access.requests import ApiRequest
from nfrspec.plugins.kubernetes.harm.helm import is_release_record
from nfrspec.plugins.kubernetes.model.objects import (
    LAST_APPLIED,
    ApiError,
    Ref,
    State,
    labels_of,
    parse_selector,
    selects,
)
from nfrspec.plugins.support.json_tree import dig, walk

SHORTEST = 12  # A shorter value may be an ordinary word, when it is met outside its Secret.


class SecretValue(NamedTuple):
    secret: Ref
    key: str
    coded: str

    def __str__(self) -> str:
        return f"{self.secret.namespace}/{self.secret.name}/{self.key}"

    @property
    def plain(self) -> bytes:
        return base64.b64decode(self.coded)

    def stands_in(self, text: bytes) -> bool:
        return self.coded.encode() in text or self.plain in text


def values_in(state: State) -> Iterator[SecretValue]:
    """Helm cannot work without reading its own records, so they are left out."""
    for ref, obj in state.items():
        if ref.kind == "Secret" and not is_release_record(obj):
            data = obj.get("data") or {}
            yield from (SecretValue(ref, key, coded) for key, coded in data.items() if coded)


def delivered(request: ApiRequest, answer: bytes | None, state: State) -> Iterator[SecretValue]:
    """The values in the answer to a request for Secrets. A watch has no answer to look at."""
    selector: Json = {}
    with suppress(ApiError):
        selector = parse_selector(request.parameter("labelSelector") or "")
    for value in values_in(state):
        _, namespace, name = value.secret
        if (
            request.address.namespace in ("", namespace)
            and request.name in ("", name)
            and selects(selector, labels_of(state[value.secret]))
            and (answer is None or (name.encode() in answer and value.stands_in(answer)))
        ):
            yield value


def is_listing(request: ApiRequest, response: httpx.Response, answer: bytes | None) -> bool:
    """Whether the answer holds names and metadata alone, as for a plain `kubectl get`."""
    if request.parameter("includeObject") == "Object":
        return False
    if answer is None:
        return "as=Table" in response.request.headers.get("accept", "").partition(",")[0]
    with suppress(ValueError):
        return str(dig(json.loads(answer), "kind")).startswith(("Table", "PartialObjectMetadata"))
    return False


def without_copies(listing: bytes) -> bytes:
    """`kubectl apply` leaves a copy of the values in an annotation, which a listing never shows."""
    table = json.loads(listing)
    for node in walk(table, dict):
        (dig(node, "metadata", "annotations") or {}).pop(LAST_APPLIED, None)
    return json.dumps(table).encode()
