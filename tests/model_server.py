"""A scripted model server on loopback, which speaks chat completions, Responses and Messages.

    model = ModelServer(serve, call("get_alerts"), error(429), say("RESOLVED"))
    backends, agents = {"m": model.backend()}, {"a": {"use": "react", "backend": "m"}}
    model.requests  # the body of each model call; model.headers and model.paths go with them
    model.usage  # the tokens that it reported for `say` and `call`

Calls get the replies in order, and the last reply serves all later calls. `say` and `call` take the
form of whichever API is asked. A reply may also be a function of the request's body that returns
one. Bodies may be scripted to the byte with `Raw`. Embeddings take no reply from the script.
"""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
EMBEDDED_TOKENS = 7
SEAL = "c2VhbGVk"  # stands for the signature or the cipher text of a model's thinking
# What makes a backend speak each API.
APIS = {"chat": {}, "responses": {"api": "responses"}, "messages": {"use": "anthropic"}}


@dataclass
class Raw:
    """A response whose `parts` are bytes to send and seconds to wait."""

    parts: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False  # drop the connection in place of ending the body


def events(*chunks, done=True):
    """A stream of chunks. A number among them is a wait, and a `type` names the event."""

    def part(chunk):
        if isinstance(chunk, int | float):
            return chunk
        name = f"event: {chunk['type']}\n" if "type" in chunk else ""
        return f"{name}data: {json.dumps(chunk)}\n\n".encode()

    parts = [*map(part, chunks), *[b"data: [DONE]\n\n"] * done]
    return Raw(parts, headers={"Content-Type": "text/event-stream"})


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def document(body, status=200, **headers):
    return Raw([json.dumps(body).encode()], status, {"Content-Type": "application/json"} | headers)


def error(status, message="it broke", **headers):
    return document({"error": {"message": message}}, status, **headers)


@dataclass(frozen=True)
class Turn:
    """What a model says, in no API's form. `usage` is as chat completions give it."""

    text: str = ""
    tool: str = ""
    arguments: str = ""
    usage: dict | None = None
    wait: float = 0  # before the first output
    thinking: str = ""
    namespace: str = ""  # of the tool, in Responses
    number: int = 1  # makes ids differ

    def count(self, *keys):
        found = self.usage or {}
        for key in keys:
            found = found.get(key, {})
        return found or 0


def say(text, usage=USAGE, wait=0, **more):
    return Turn(text, usage=usage, wait=wait, **more)


def call(name, arguments=None, usage=USAGE, wait=0, **more):
    """A tool call. Arguments that are text are sent as they are."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return Turn("", name, text, usage, wait, **more)


def _whole(turn, body):
    time.sleep(turn.wait)
    return document(body)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(turn, request):
    message, finish = {"role": "assistant", "content": turn.text}, "stop"
    if turn.tool:
        function = {"name": turn.tool, "arguments": turn.arguments}
        made = {"index": 0, "id": f"call_{turn.number}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "tool_calls": [made]}, "tool_calls"
    if turn.thinking:
        message["reasoning_content"] = turn.thinking
    base = {"id": f"reply_{turn.number}", "created": 0, "model": request.get("model")}
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = {"object": "chat.completion", "choices": [choice], "usage": turn.usage}
        return _whole(turn, base | whole)
    chunks = [delta(**message), delta(finish)]
    if turn.usage and (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": turn.usage})
    return events(turn.wait, *(base | {"object": "chat.completion.chunk"} | c for c in chunks))


def _responses(turn, request):
    steps, output = [], []

    def item(kind, empty, full, *between):
        head = {"id": f"{kind}_{turn.number}", "type": kind}
        where = {"output_index": len(output)}
        output.append(head | full)
        steps.append({"type": "output_item.added", "item": head | empty} | where)
        steps.extend(step | where | {"item_id": head["id"]} for step in between)
        steps.append({"type": "output_item.done", "item": output[-1]} | where)

    if turn.thinking:
        summary = [{"type": "summary_text", "text": turn.thinking}]
        item("reasoning", {"summary": []}, {"summary": summary, "encrypted_content": SEAL})
    if turn.tool:
        empty = {"call_id": f"call_{turn.number}", "name": turn.tool, "arguments": ""}
        empty |= {"namespace": turn.namespace} if turn.namespace else {}
        item(
            "function_call",
            empty | {"status": "in_progress"},
            empty | {"status": "completed", "arguments": turn.arguments},
            *(
                {"type": "function_call_arguments.delta", "delta": h}
                for h in _halves(turn.arguments)
            ),
            {"type": "function_call_arguments.done", "arguments": turn.arguments},
        )
    else:
        part, first = (
            {"type": "output_text", "annotations": [], "text": turn.text},
            {"content_index": 0},
        )
        item(
            "message",
            {"role": "assistant", "status": "in_progress", "content": []},
            {"role": "assistant", "status": "completed", "content": [part]},
            {"type": "content_part.added", "part": part | {"text": ""}} | first,
            *(
                {"type": "output_text.delta", "delta": h, "logprobs": []} | first
                for h in _halves(turn.text)
            ),
            {"type": "output_text.done", "text": turn.text, "logprobs": []} | first,
            {"type": "content_part.done", "part": part} | first,
        )
    prompt, made = turn.count("prompt_tokens"), turn.count("completion_tokens")
    cache = {
        k: turn.count("prompt_tokens_details", k) for k in ("cached_tokens", "cache_write_tokens")
    }
    thought = turn.count("completion_tokens_details", "reasoning_tokens")
    usage = {"input_tokens": prompt, "output_tokens": made, "total_tokens": prompt + made}
    usage |= {"input_tokens_details": cache, "output_tokens_details": {"reasoning_tokens": thought}}
    begun = {"id": f"resp_{turn.number}", "object": "response", "created_at": 0}
    begun |= {"model": request.get("model"), "status": "in_progress", "output": []}
    begun |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = begun | {"status": "completed", "output": output, "usage": turn.usage and usage}
    if not request.get("stream"):
        return _whole(turn, whole)
    steps = [
        {"type": "created", "response": begun},
        *steps,
        {"type": "completed", "response": whole},
    ]
    created, *rest = (
        step | {"type": f"response.{step['type']}", "sequence_number": number}
        for number, step in enumerate(steps)
    )
    return events(created, turn.wait, *rest, done=False)


def _messages(turn, request):
    steps, content = [], []

    def block(empty, full, *deltas):
        where = {"index": len(content)}
        content.append(empty | full)
        steps.append({"type": "content_block_start", "content_block": empty} | where)
        steps.extend({"type": "content_block_delta", "delta": piece} | where for piece in deltas)
        steps.append({"type": "content_block_stop"} | where)

    if turn.thinking:
        block(
            {"type": "thinking", "thinking": "", "signature": ""},
            {"thinking": turn.thinking, "signature": SEAL},
            *({"type": "thinking_delta", "thinking": half} for half in _halves(turn.thinking)),
            {"type": "signature_delta", "signature": SEAL},
        )
    if turn.tool:
        block(
            {"type": "tool_use", "id": f"call_{turn.number}", "name": turn.tool, "input": {}},
            {} if request.get("stream") else {"input": json.loads(turn.arguments)},
            *({"type": "input_json_delta", "partial_json": h} for h in _halves(turn.arguments)),
        )
    else:
        pieces = ({"type": "text_delta", "text": half} for half in _halves(turn.text))
        block({"type": "text", "text": ""}, {"text": turn.text}, *pieces)
    read = turn.count("prompt_tokens_details", "cached_tokens")
    written = turn.count("prompt_tokens_details", "cache_write_tokens")
    prompt = {"input_tokens": turn.count("prompt_tokens") - read - written}  # It leaves both out.
    prompt |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    made = {"output_tokens": turn.count("completion_tokens")}
    if thought := turn.count("completion_tokens_details", "reasoning_tokens"):
        made["output_tokens_details"] = {"thinking_tokens": thought}
    head = {"id": f"msg_{turn.number}", "type": "message", "role": "assistant"}
    head |= {"model": request.get("model"), "content": [], "stop_reason": None}
    stop = {"stop_reason": "tool_use" if turn.tool else "end_turn", "stop_sequence": None}
    if not request.get("stream"):
        return _whole(turn, head | stop | {"content": content, "usage": prompt | made})
    start = {"type": "message_start", "message": head | {"usage": prompt | {"output_tokens": 1}}}
    end = {"type": "message_delta", "delta": stop, "usage": made}
    return events(
        start, {"type": "ping"}, turn.wait, *steps, end, {"type": "message_stop"}, done=False
    )


def _embeddings(request):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, -0.25]}]
    usage = {"prompt_tokens": EMBEDDED_TOKENS, "total_tokens": EMBEDDED_TOKENS}
    return document({"object": "list", "model": request["model"], "data": data, "usage": usage})


_FORMS = {"completions": _chat, "chat": _chat, "responses": _responses, "messages": _messages}


class ModelServer:
    """`pages` are the responses to whole paths, such as `/v1/models`; unknown ones give 404."""

    def __init__(self, serve, *replies, pages=None):
        self.requests, self.headers, self.paths, self.embedded = [], [], [], []
        self.usage = Counter()  # input_tokens and output_tokens
        self._replies, self._pages, self._lock = replies, pages or {}, threading.Lock()
        self.root = serve(type("Handler", (_Handler,), {"model": self}))
        self.url = f"{self.root}/v1"

    def backend(self, **options):
        return {"use": "openai", "base_url": self.url, "model": "tiny"} | options

    def respond(self, path, headers, body):
        route = path.partition("?")[0]
        last = route.rpartition("/")[2]
        if route in self._pages or last not in (*_FORMS, "embeddings"):
            return self._pages.get(route) or error(404, "no such page")
        request = json.loads(body)
        if last == "embeddings":
            self.embedded.append(request)
            return _embeddings(request)
        with self._lock:
            reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
            self.requests.append(request)
            self.headers.append(headers)
            self.paths.append(path)
            number = len(self.requests)
        while callable(reply):
            reply = reply(request)
        if isinstance(reply, Raw):
            return reply
        with self._lock:
            self.usage["input_tokens"] += reply.count("prompt_tokens")
            self.usage["output_tokens"] += reply.count("completion_tokens")
        return _FORMS[last](replace(reply, number=number), request)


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
