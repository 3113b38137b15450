"""Ollama's native API, which gives load, prefill and decode times, and can refuse to truncate."""

import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from nfrspec.api import InputError, Json, Reply, Request, TransientError, problem_at
from nfrspec.plugins.backends.base import HttpBackend, entries
from nfrspec.plugins.backends.options import OLLAMA_ADDRESS
from nfrspec.plugins.backends.protocols import ollama

_LOADING_SECONDS = 600.0
_SIZE_TAG = re.compile(r"([^/:]+):([\d.]+[bm])\b", re.I)  # as in qwen2.5-coder:7b
_TOO_OLD = re.compile(r"0\.([1-9]|1[0-2])\.")  # to know `truncate`


class Ollama(HttpBackend):
    listing = "api/tags"
    common_apis = "v1/"
    cuts_prompts = True
    default_address = OLLAMA_ADDRESS
    _asked_for_window = False

    def __init__(self, options: Json, entry: Json) -> None:
        super().__init__(options, entry)
        if tagged := _SIZE_TAG.search(self.model):
            self.family, self.size = self.family or tagged[1], self.size or tagged[2].upper()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Load the model, or the first trials would pay for that and might time out."""
        async with super().serving():
            start, body = time.monotonic(), self._native_body(Request([])) | {"stream": False}
            status, _ = await self._endpoint.ask("api/generate", body, _LOADING_SECONDS)
            if status == 200 and (seconds := time.monotonic() - start) >= 1:
                self._note(f"Ollama took {seconds:.0f} s to load {self.model}, before its trials.")
            yield

    async def _complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        body = self._native_body(request)
        reply = await self._endpoint.call("api/chat", body, ollama.OllamaReader(), on_token)
        if not self._asked_for_window:
            with suppress(TransientError):
                await self._learn_window()
        return reply

    def _native_body(self, request: Request) -> Json:
        options = self._sampling("num_predict") | self._seed(request)
        if "context_window" in self._options:
            options["num_ctx"] = self._options["context_window"]
        return self._body(ollama.body(request, self._stream) | {"options": options})

    async def _learn_window(self) -> None:
        """Ollama settles the window when it loads the model, and may give less than was asked."""
        _, loaded = await self._endpoint.ask("api/ps")
        for model in entries(loaded, "models"):
            if model.get("name") in (self.model, f"{self.model}:latest"):
                self.context_window = model.get("context_length") or self.context_window
        self._asked_for_window = True

    def _models(self, listing: Any) -> dict[str, Json]:
        return {str(model.get("name")): model for model in entries(listing, "models")}

    async def _learn(self, listed: Json) -> None:
        _, about = await self._endpoint.ask("api/version")
        version = str(about.get("version")) if isinstance(about, dict) else ""
        if _TOO_OLD.match(version):
            message = f"Ollama {version} may cut prompts silently; use 0.13 or later"
            raise InputError(problem_at(self._entry, "use", message))
        _, shown = await self._endpoint.ask("api/show", {"model": self.model})
        if isinstance(shown, dict) and "tools" not in shown.get("capabilities", ["tools"]):
            self._lacks_tools()
