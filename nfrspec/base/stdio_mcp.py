"""Passes MCP messages between standard input and output and a trial's tools.

This file also runs as a script in sandboxes, so it imports nothing but the standard library.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

_VERSION = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _INTERNAL_ERROR = -32700, -32603
_writing = threading.Lock()


def relay(url: str, token: str) -> None:
    """Until the input ends and every call is answered. A slow call holds no other up."""
    calls = []
    for line in filter(bytes.strip, sys.stdin.buffer):
        try:
            message = json.loads(line)
            headers = _headers(message) | {"Authorization": f"Bearer {token}"}
        except (ValueError, AttributeError, RecursionError):
            _write(_failure(None, _PARSE_ERROR, "each line must be one JSON-RPC message"))
            continue
        request = Request(url, line, headers)
        call = threading.Thread(target=_answer, args=(request, message.get("id")), daemon=True)
        call.start()
        if message.get("method") != "subscriptions/listen":  # That one has no end.
            calls.append(call)
    for call in calls:
        call.join()


def _headers(message: Any) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    params = message.get("params") or {}
    if version := (params.get("_meta") or {}).get(_VERSION):
        # From 2026 on, a request over HTTP repeats these in its headers.
        headers |= {"MCP-Protocol-Version": str(version), "Mcp-Method": str(message.get("method"))}
        headers |= {"Mcp-Name": str(params["name"])} if "name" in params else {}
    return headers


def _answer(request: Request, number: Any) -> None:
    try:
        for reply in _replies(request):
            if "jsonrpc" not in reply:
                raise ValueError(reply.get("message"))
            if number is not None:
                _write(reply if "method" in reply else reply | {"id": number})
    except (OSError, HTTPException, ValueError) as error:
        if number is not None:
            _write(_failure(number, _INTERNAL_ERROR, f"the trial's tools do not answer: {error}"))


def _replies(request: Request) -> Iterator[dict[str, Any]]:
    try:
        response = build_opener(ProxyHandler({})).open(request)
    except HTTPError as refusal:  # Its body says why.
        response = refusal
    with response:
        if response.headers.get_content_type() == "text/event-stream":
            yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        elif body := response.read():
            yield json.loads(body)


def _failure(number: Any, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": message}}


def _write(message: dict[str, Any]) -> None:
    with _writing:
        print(json.dumps(message), flush=True)


if __name__ == "__main__":
    relay(os.environ["NFRSPEC_MCP_URL"], os.environ["NFRSPEC_MCP_TOKEN"])
