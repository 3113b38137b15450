"""What the backends share: options, the check before the first trial, and a proxy's way in."""

import asyncio
import re
import shutil
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from yarl import URL

from nfrspec.api import (
    AgentError,
    Backend,
    InputError,
    Json,
    LimitReached,
    Message,
    PermanentError,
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
from nfrspec.plugins.backends.endpoint import Endpoint, Sink, address
from nfrspec.plugins.backends.failures import Filtered, Rejected, UnreadableCall
from nfrspec.plugins.backends.protocols import chat, embeddings
from nfrspec.plugins.backends.protocols.messages import MESSAGES, VERSION
from nfrspec.plugins.backends.protocols.reader import Reader
from nfrspec.plugins.backends.protocols.responses import RESPONSES
from nfrspec.plugins.backends.protocols.wire import objects
from nfrspec.plugins.backends.server import running
from nfrspec.plugins.support.json_tree import merged

APIS = {api.path: api for api in (chat.CHAT, RESPONSES, MESSAGES)}
_UNASKED = ("seed", "stream_options", "include")  # fields that nfrspec adds, and can do without
_CHARACTERS_IN_A_TOKEN = 4
_NO_NAME = re.compile(r"[^\w-]", re.ASCII)


class HttpBackend(Backend):
    listing = "models"  # the path of the server's list of models
    common_apis = ""  # what stands before the paths of OpenAI's and Anthropic's APIs
    cuts_prompts = False  # in those APIs
    default_address = ""

    def __init__(self, options: Json, entry: Json) -> None:
        """`options` are this model's. `entry` is the backend as the spec has it, for errors."""
        self._options, self._entry = options, entry
        self.model = options["model"]
        self.family, self.size = options.get("family", ""), options.get("size", "")
        self.context_window = options.get("context_window")
        self.prices = _prices(options)
        others = [
            m if isinstance(m, dict) else {"name": m} for m in options.get("other_models", ())
        ]
        self.other_models = {other["name"]: _prices(other) for other in others}
        self.retries = options.get("retries", self.retries)
        self.native_tools = options.get("tool_calls") != "text"
        self.fresh_per_scenario = options.get("server", {}).get("fresh_per_scenario", False)
        self._stream: bool = options.get("stream", True)
        url = self._address(address(options.get("base_url", self.default_address)))
        key = self._key = options.get("api_key", "").strip()
        headers = (self._credentials(url, key) if key else {}) | options.get("headers", {})
        self._endpoint = Endpoint(url, key, headers, options.get("timeout_seconds", 120))
        own = {name.lower() for name in options.get("headers", ())}
        wanted = VERSION | ({"x-api-key": key} if key else {})
        self._for_messages = {name: text for name, text in wanted.items() if name not in own}
        self._refused: set[str] = set()
        self._folder = folder_of(entry)
        self._note: Callable[[str], None] = lambda _: None
        if "seed" in options:
            self.notes = [
                f"{self.model} has one fixed seed, so repeats of a scenario may be copies of each "
                "other, and bounds then overstate the evidence."
            ]

    async def start(self, resources: Resources) -> None:
        self._note = resources.note
        await resources.shared(self, self._endpoint.opened)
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
        offered = {tool.name for tool in request.tools}
        request = replace(request, messages=[_sendable(m, offered) for m in request.messages])
        refused = set(self._refused)
        try:
            reply = await self._complete(request, on_token if self._stream else lambda: None)
        except UnreadableCall as error:  # The model's mistake, so the model hears of it.
            return Reply(calls=[ToolCall("", "", str(error))], finish="tool_calls")
        except Filtered as error:
            raise AgentError(str(error)) from error
        except Rejected as error:
            raise self._meaning(error, request, refused) from None
        return with_call_ids(reply, request)

    def _meaning(self, error: Rejected, request: Request, left_out: Collection[str]) -> Exception:
        """What it means that the server refuses a request which nfrspec wrote."""
        asked = {*self._options, *self._options.get("extra_body", ()), *left_out}
        if field := next((f for f in _UNASKED if f not in asked and error.names(f)), None):
            self._refused.add(field)
            self._note(f"The server of {self.model} refuses `{field}`, so calls leave it out.")
            return TransientError(str(error), retry_after=0)
        if error.lasting:
            return PermanentError(str(error))
        size = sum(len(message.text) for message in request.messages) / _CHARACTERS_IN_A_TOKEN
        if self.context_window and size > self.context_window and error.status != 429:
            return LimitReached(f"the prompt overflows the context window: {error}")
        return error

    async def relay(
        self,
        path: str,
        body: Json,
        headers: Mapping[str, str],
        on_token: Callable[[], None],
        sink: Sink,
    ) -> Reply:
        """It raises as `complete` does, and `Rejected` where the request itself is at fault."""
        reader = APIS[path].reader() if path in APIS else embeddings.EmbeddingsReader()
        reader.from_ollama = self.cuts_prompts and path in APIS
        if path == chat.CHAT.path:
            body = chat.counted(body)
        return await self._call(path, body, reader, on_token, sink, headers)

    async def _call(
        self,
        path: str,
        body: Json,
        reader: Reader,
        on_token: Callable[[], None],
        sink: Sink | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        if path == MESSAGES.path:
            headers = {**self._for_messages, **(headers or {})}
        path = self.common_apis + path
        reply = await self._endpoint.call(path, body, reader, on_token, sink, headers)
        if reply.usage.output_tokens is None and reply.finish != "repetition":
            self._note(
                f"The server of {self.model} left token counts out. Tokens and cost are unknown "
                "for those calls, which count towards no limit and no budget."
            )
        if reader.from_ollama:
            self._note(
                f"{self.model} was called through Ollama's compatible endpoints, which cut "
                "long prompts without a word. Built-in agents avoid that with `use: ollama`."
            )
        return reply

    def _address(self, url: URL) -> URL:
        return url

    def _credentials(self, url: URL, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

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
        said, strict = str(listing), self._options.get("check_model", True)
        refused = status in (401, 403) or (status == 400 and re.search(r"API.key", said, re.I))
        way_out = "If calls work all the same, set `check_model: false`"
        if strict and refused and "scope" not in said:  # A key may be good for calls alone.
            key = "api_key" if "api_key" in self._entry else "use"
            fault = "refuses this api_key" if self._key else "wants an api_key"
            message = f"{self._endpoint} {fault} ({status}). {way_out}"
            raise InputError(problem_at(self._entry, key, message))
        models = self._models(listing) if status == 200 else {}
        routed = self.model.rpartition(":")[0]  # as OpenRouter's `:nitro`
        spellings = (self.model, f"{self.model}:latest", f"models/{self.model}", routed)
        listed = next((models[name] for name in spellings if name in models), None)
        if strict and listed is None and models:
            message = f"{self._endpoint}: {unknown('model', self.model, models)} ({way_out})"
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

    def _sampling(self, longest_as: str) -> Json:
        names = {"temperature": "temperature", "top_p": "top_p", "max_tokens": longest_as}
        return {names[key]: self._options[key] for key in names if key in self._options}

    def _seed(self, request: Request) -> Json:
        return {"seed": self._options.get("seed", request.seed % 2**31)}

    def _body(self, own: Json) -> Json:
        changes = dict.fromkeys(self._refused) | self._options.get("extra_body", {})
        body: Json = merged({"model": self.model} | own, changes)
        return body


def _prices(model: Json) -> Prices | None:
    return Prices(**model["prices"]) if "prices" in model else None


def entries(listing: Any, key: str) -> list[Json]:
    """The objects under a key of a server's answer, which may have any shape."""
    return objects(listing.get(key) if isinstance(listing, dict) else listing)


def with_call_ids(reply: Reply, request: Request) -> Reply:
    """Some servers give calls no id, or all the same one, and each result must name its call."""
    ids = [call.id for call in reply.calls]
    if all(ids) and len(set(ids)) == len(ids):
        return reply
    turn = len(request.messages)
    calls = [replace(call, id=f"call{turn:03}{n:02}") for n, call in enumerate(reply.calls)]
    return replace(reply, calls=calls)


def _sendable(message: Message, offered: Collection[str]) -> Message:
    """Servers refuse a history that holds a broken call."""

    def mended(call: ToolCall) -> ToolCall:
        name = call.name if call.name in offered else _NO_NAME.sub("_", call.name)[:64]
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        return ToolCall(call.id, name or "unreadable", arguments, call.extra)

    made = [message.answers] if message.answers else message.calls
    if all(call.name in offered and isinstance(call.arguments, dict) for call in made):
        return message
    calls = [mended(call) for call in message.calls]
    return replace(message, calls=calls, answers=message.answers and mended(message.answers))
