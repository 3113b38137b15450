"""A scripted model server on loopback, which speaks OpenAI's chat completions API.

    model = ModelServer(serve, call("get_alerts"), error(429), say("RESOLVED"))
    backends, agents = {"m": model.backend()}, {"a": {"use": "react", "backend": "m"}}
    model.requests  # the body of each model call; model.headers has their headers

Calls get the replies in order, and the last reply serves all later calls. A reply may also be a
function of the request's body that returns one. Bodies may be scripted to the byte with `Raw`.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass
class Raw:
    """A response whose `parts` are bytes to send and seconds to wait."""

    parts: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False  # drop the connection in place of ending the body


def events(*chunks, done=True):
    """A stream of chunks. A number among them is a wait."""
    parts = [c if isinstance(c, int | float) else f"data: {json.dumps(c)}\n\n" for c in chunks]
    parts += ["data: [DONE]\n\n"] * done
    encoded = [part.encode() if isinstance(part, str) else part for part in parts]
    return Raw(encoded, headers={"Content-Type": "text/event-stream"})


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def document(body, status=200, **headers):
    return Raw([json.dumps(body).encode()], status, {"Content-Type": "application/json"} | headers)


def error(status, message="it broke", **headers):
    return document({"error": {"message": message}}, status, **headers)


def say(text, usage=USAGE, wait=0):
    return _reply({"content": text}, "stop", usage, wait)


def call(name, arguments=None, usage=USAGE, wait=0):
    """A tool call. Arguments that are text are sent as they are."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    function = {"name": name, "arguments": text}
    made = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return _reply({"tool_calls": [made]}, "tool_calls", usage, wait)


def _reply(message, finish, usage, wait):
    def respond(request):
        base = {"id": "reply", "created": 0, "model": request.get("model")}
        whole = {"role": "assistant", **message}
        if not request.get("stream"):
            time.sleep(wait)
            choice = {"index": 0, "message": whole, "finish_reason": finish}
            return document(base | {"choices": [choice], "usage": usage})
        chunks = [delta(**whole), delta(finish)]
        if usage and (request.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        return events(wait, *(base | chunk for chunk in chunks))

    return respond


class ModelServer:
    """`pages` are the responses to other paths, such as `/v1/models`; the rest give 404."""

    def __init__(self, serve, *replies, pages=None):
        self.requests, self.headers, self.paths = [], [], []
        self._replies, self._pages, self._lock = replies, pages or {}, threading.Lock()
        self.root = serve(type("Handler", (_Handler,), {"model": self}))
        self.url = f"{self.root}/v1"

    def backend(self, **options):
        return {"use": "openai", "base_url": self.url, "model": "tiny"} | options

    def respond(self, path, headers, body):
        route = path.partition("?")[0]
        if not route.endswith(("/chat/completions", "/api/chat")):
            return self._pages.get(route) or error(404, "no such page")
        with self._lock:
            reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
            self.requests.append(request := json.loads(body))
            self.headers.append(headers)
            self.paths.append(path)
        while callable(reply):
            reply = reply(request)
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.model.respond(self.path, self.headers, body)
        self.send_response(response.status)
        for name, value in (response.headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for part in response.parts:
            if not isinstance(part, bytes):
                time.sleep(part)
            elif part:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        if response.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST


def incident(backend, agent="react", **keys):
    """A spec in which one agent meets one small incident, and passes by saying RESOLVED."""
    restart = {
        "description": "Restart a service.",
        "parameters": {"service": "string"},
        "returns": "restarted",
        "effect": {"changes": ["checkout"]},
    }
    case = {
        "id": "checkout",
        "goal": "Resolve the checkout incident.",
        "tools": {
            "get_alerts": {"description": "List firing alerts.", "returns": "errors above 5%"},
            "restart": restart,
        },
        "expect": {"contains": "RESOLVED"},
    }
    entry = {"use": agent} if isinstance(agent, str) else agent
    return {
        "scenarios": [{"use": "replay", "cases": [case]}],
        "backends": {"model": backend},
        "agents": {"agent": entry | {"backend": "model"}},
    } | keys


def side_by_side(backends, **keys):
    """That incident for a `react` agent on each backend, by name. One run is cheaper than many."""
    agents = {name: {"use": "react", "backend": name} for name in backends}
    return incident(None, backends=backends, agents=agents, **keys)
