"""Langfuse's API over plain HTTP, since no one version of its SDK serves old and new servers."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from nfrspec.api import InfraError, InputError, Json, describe
from nfrspec.plugins.backends.failures import seconds_to_wait
from nfrspec.plugins.backends.network import httpx_settings, way_to

_TRIES = 6
_LONGEST_PAUSE_SECONDS = 120.0
_NO_SUCH_ROUTE = (404, 405, 501)


@dataclass(frozen=True)
class Server:
    url: str
    public_key: str
    secret_key: str = field(repr=False)
    timeout_seconds: float


class Absent(InfraError):
    """The server has no such route, or no such trace yet."""


class Client:
    def __init__(self, server: Server) -> None:
        self.server, self._url = server, server.url
        self.http = httpx.Client(
            base_url=f"{server.url}/api/public",
            auth=(server.public_key, server.secret_key),
            timeout=server.timeout_seconds,
            **httpx_settings(server.url),
        )
        self._takes_lists = True

    def check(self) -> None:
        """Raise if the server cannot be reached, or refuses the keys."""
        self._request("GET", "projects")

    def get(self, route: str, query: Json) -> Any:
        reply = self._patiently("GET", route, params={k: v for k, v in query.items() if v})
        if reply.status_code == 200:
            with suppress(ValueError):
                return reply.json()
        raise self._failure(route, reply)

    def post_spans(self, otlp: bytes) -> None:
        path = os.environ.get("LANGFUSE_OTEL_TRACES_EXPORT_PATH") or "api/public/otel/v1/traces"
        headers = {"Content-Type": "application/x-protobuf", "x-langfuse-ingestion-version": "4"}
        reply = self._patiently("POST", f"{self._url}/{path}", content=otlp, headers=headers)
        if not reply.is_success:
            raise self._failure(path, reply)

    def post_scores(self, scores: Sequence[Json]) -> None:
        """A server before 4.59 refuses a list, and takes one score a request."""
        if self._takes_lists and scores:
            reply = self._patiently("POST", "scores", json=scores)
            if reply.status_code != 400:
                self._check_stored(reply)
                return
            self._takes_lists = False
        for score in scores:
            self._check_stored(self._patiently("POST", "scores", json=score))

    def _check_stored(self, reply: httpx.Response) -> None:
        if not reply.is_success or reply.status_code == 207:  # 207 is for a list taken in part.
            raise self._failure("scores", reply)

    def _failure(self, route: str, reply: httpx.Response) -> InfraError:
        kind = Absent if reply.status_code in _NO_SUCH_ROUTE else InfraError
        return kind(f"{self._url} answered {route} with {reply.status_code} {reply.text:.200}")

    def _patiently(self, method: str, route: str, **content: Any) -> httpx.Response:
        for attempt in range(1, _TRIES + 1):
            reply = self._request(method, route, **content)
            if reply.status_code not in (429, 500, 502, 503, 504) or attempt == _TRIES:
                break
            pause = seconds_to_wait(reply.headers.get("Retry-After", "")) or 2**attempt / 4
            if pause > _LONGEST_PAUSE_SECONDS:
                raise InfraError(f"{self._url} asks to be left alone for {pause:.0f} s")
            time.sleep(pause)
        return reply

    def _request(self, method: str, route: str, **content: Any) -> httpx.Response:
        try:
            reply = self.http.request(method, route, **content)
        except httpx.HTTPError as error:
            silent = f"no answer from {self._url}{way_to(self._url)}"
            raise InfraError(f"{silent} ({describe(error)})") from error
        if reply.status_code in (401, 403):
            raise InputError(f"{self._url} refused the Langfuse keys")
        return reply
