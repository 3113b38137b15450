"""Servers with Anthropic's Messages API: Anthropic, llama.cpp, Ollama, vLLM and gateways."""

import re
from collections.abc import Callable
from typing import Any

from yarl import URL

from nfrspec.api import Json, Reply, Request
from nfrspec.plugins.backends.base import HttpBackend, entries
from nfrspec.plugins.backends.options import ANTHROPIC_ADDRESS
from nfrspec.plugins.backends.protocols.messages import MESSAGES, VERSION
from nfrspec.plugins.support.json_tree import dig

_LONGEST_REPLY = 8192  # The API has no default.


class Anthropic(HttpBackend):
    default_address = ANTHROPIC_ADDRESS

    def _address(self, url: URL) -> URL:
        """Anthropic's own clients are given the address without its version."""
        path = url.path.rstrip("/").removesuffix("/v1")
        return url.with_path(f"{path}/v1", keep_query=True)

    def _credentials(self, url: URL, key: str) -> dict[str, str]:
        bearer = {} if url.host == "api.anthropic.com" else super()._credentials(url, key)
        return {"x-api-key": key} | VERSION | bearer  # Many gateways know only the last.

    async def _complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        own = {"max_tokens": _LONGEST_REPLY} | self._sampling("max_tokens")
        body = self._body(MESSAGES.body(request, self._stream) | own)
        return await self._call(MESSAGES.path, body, MESSAGES.reader(), on_token)

    def _models(self, listing: Any) -> dict[str, Json]:
        models = {
            name: model
            for model in entries(listing, "data")
            for name in (str(model.get("id")), re.sub(r"-\d{8}$", "", str(model.get("id"))))
        }
        return {} if dig(listing, "has_more") and self.model not in models else models

    async def _learn(self, listed: Json) -> None:
        window = listed.get("max_input_tokens") or dig(listed, "meta", "n_ctx")
        if self.context_window is None and isinstance(window, int):
            self.context_window = window
