"""What the backends share: options, the check before the first trial, and a proxy's way in."""

import asyncio
import re
import shutil
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from nfrspec.api import (
    Backend,
    InputError,
    Json,
    Offer,
    Prices,
    Reply,
    Request,
    Resources,
    ToolCall,
    TransientError,
    folder_of,
    problem_at,
    unknown,
)
from nfrspec.plugins.backends.endpoint import Endpoint, Sink
from nfrspec.plugins.backends.failures import UnreadableCall
from nfrspec.plugins.backends.replies import OpenAIReader
from nfrspec.plugins.backends.server import running


class HttpBackend(Backend):
    listing: str  # the path of the server's list of models
    completions: str  # the path of its OpenAI-compatible endpoint
    default_address = ""

    def __init__(self, options: Json, entry: Json) -> None:
        """`options` are this model's. `entry` is the backend as the spec has it, for errors."""
        self._options, self._entry = options, entry
        self.model = options["model"]
        self.family, self.size = options.get("family", ""), options.get("size", "")
        self.context_window = options.get("context_window")
        self.prices = Prices(**options["prices"]) if "prices" in options else None
        self.retries = options.get("retries", self.retries)
        self.native_tools = options.get("tool_calls") != "text"
        self.fresh_per_scenario = options.get("server", {}).get("fresh_per_scenario", False)
        self._stream: bool = options.get("stream", True)
        self._endpoint = Endpoint(
            options.get("base_url", self.default_address),
            options.get("api_key", ""),
            options.get("headers", {}),
            options.get("timeout_seconds", 120),
        )
        self._completions = self._endpoint.at(self.completions)
        self._folder = folder_of(entry)
        self._note: Callable[[str], None] = lambda _: None
        if "seed" in options:
            self.notes = [
                f"{self.model} has one fixed seed, so repeats of a scenario may be copies of each "
                "other, and bounds then overstate the evidence."
            ]

    async def start(self, resources: Resources) -> None:
        self._note = resources.note
        await resources.shared(self, partial(self._endpoint.opened, resources.concurrency))
        if "server" not in self._options:
            await self._check()
            return
        program = self._options["server"]["command"][0]
        if not shutil.which(self._folder / program if "/" in program else program):
            message = f"cannot find the program '{program}'"
            raise InputError(problem_at(self._entry["server"], "command", message))

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if server := self._options.get("server"):
                await stack.enter_async_context(
                    running(server, self.model, self._folder, self._endpoint, self.listing)
                )
                await self._check()
            yield

    async def complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        try:
            return await self._complete(request, on_token if self._stream else lambda: None)
        except UnreadableCall as error:  # The model's mistake, so the model hears of it.
            return Reply(calls=[ToolCall("", "", str(error))], finish="tool_calls")

    async def relay(self, body: Json, on_token: Callable[[], None], sink: Sink) -> Reply:
        """Try another program's chat-completions request once, with this model and its key.

        `sink` gets the bytes of a successful response as they arrive. It raises as `complete`
        does, and `Rejected` where the request itself is at fault.
        """
        body = body | {"model": self.model}
        if body.get("stream"):
            body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        return await self._chat_completion(body, on_token, sink)

    async def _chat_completion(
        self, body: Json, on_token: Callable[[], None], sink: Sink | None = None
    ) -> Reply:
        reader = OpenAIReader()
        reply = await self._endpoint.call(self._completions, body, reader, on_token, sink)
        if reply.usage.output_tokens is None and reply.finish != "repetition":
            self._note(
                f"The server of {self.model} left token counts out. Tokens and cost are unknown "
                "for those calls, which count towards no limit and no budget."
            )
        if reader.from_ollama:
            self._note(
                f"{self.model} was called through Ollama's OpenAI-compatible endpoint, which cuts "
                "long prompts without a word. Built-in agents avoid that with `use: ollama`."
            )
        return reply

    @abstractmethod
    async def _complete(self, request: Request, on_token: Callable[[], None]) -> Reply: ...

    @abstractmethod
    def _models(self, listing: Any) -> dict[str, Json]:
        """What the server's list says of each model, by name."""

    @abstractmethod
    async def _learn(self, listed: Json) -> None:
        """Fill in what the spec leaves open."""

    async def _check(self) -> None:
        status, listing = await self._list()
        said = str(listing)
        refused = status in (401, 403) or (status == 400 and re.search(r"API.key", said, re.I))
        if refused and "scope" not in said:  # A key may be good for calls, but not for lists.
            key = "api_key" if "api_key" in self._entry else "use"
            fault = "refuses this api_key" if self._options.get("api_key") else "wants an api_key"
            raise InputError(problem_at(self._entry, key, f"{self._endpoint} {fault} ({status})"))
        models = self._models(listing) if status == 200 else {}
        spellings = (self.model, f"{self.model}:latest", f"models/{self.model}")
        listed = next((models[name] for name in spellings if name in models), None)
        if listed is None and models and self._options.get("check_model", True):
            message = f"{self._endpoint}: {unknown('model', self.model, models)}"
            raise InputError(problem_at(self._entry, "model", message))
        await self._learn(listed or {})

    async def _list(self) -> tuple[int, Any]:
        for _ in range(min(self.retries, 4)):
            try:
                return await self._endpoint.ask(self.listing)
            except TransientError:
                await asyncio.sleep(0.5)
        return await self._endpoint.ask(self.listing)

    def _lacks_tools(self) -> None:
        if "tool_calls" not in self._options:
            self.native_tools = False
            self._note(f"{self.model} has no native tool calls here, so agents use text for them.")
        elif self.native_tools:
            message = f"the server has no native tool calls for {self.model}; choose text"
            raise InputError(problem_at(self._entry, "tool_calls", message))

    def _sampling(self, request: Request, max_tokens_as: str = "max_tokens") -> Json:
        names = {"temperature": "temperature", "top_p": "top_p", "max_tokens": max_tokens_as}
        given = {names[key]: self._options[key] for key in names if key in self._options}
        return given | {"seed": self._options.get("seed", request.seed % 2**31)}

    def _body(self, request: Request, messages: Sequence[Json], own: Json) -> Json:
        body = {"model": self.model, "messages": messages, "stream": self._stream} | own
        if request.tools:
            body["tools"] = [_function(tool) for tool in request.tools]
        return _merged(body, self._options.get("extra_body", {}))


def entries(listing: Any, key: str) -> list[Json]:
    """The objects under a key of a server's answer, which may have any shape."""
    found = listing.get(key) if isinstance(listing, dict) else listing
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def sendable(call: ToolCall) -> tuple[str, Json]:
    """A call's name and arguments for the history. Servers refuse one that holds a broken call."""
    name = re.sub(r"[^\w.-]", "_", call.name, flags=re.ASCII)[:64] or "unreadable"
    return name, call.arguments if isinstance(call.arguments, dict) else {}


def _function(tool: Offer) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _merged(body: Json, extra: Json) -> Json:
    merged = dict(body)
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(body.get(key), dict):
            merged[key] = _merged(body[key], value)
        else:
            merged[key] = value
    return merged
