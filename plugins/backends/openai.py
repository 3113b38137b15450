"""Servers with OpenAI's APIs: OpenAI, vLLM, llama.cpp, Gemini, Azure and many more."""

import json
from collections.abc import Callable
from typing import Any

from yarl import URL

from nfrspec.api import Json, Reply, Request
from nfrspec.plugins.backends.base import HttpBackend, entries
from nfrspec.plugins.backends.protocols.chat import CHAT
from nfrspec.plugins.backends.protocols.responses import RESPONSES
from nfrspec.plugins.support.json_tree import dig

_MOST_CHARACTERS_IN_A_TOKEN = 12


class OpenAI(HttpBackend):
    def __init__(self, options: Json, entry: Json) -> None:
        super().__init__(options, entry)
        host = self._endpoint.url.host
        self._azure = _is_azure(self._endpoint.url)
        self._api = RESPONSES if options.get("api") == "responses" else CHAT
        # OpenAI's reasoning models refuse the older name, which is all that some others know.
        newer = host == "api.openai.com" or str(host).endswith(".azure.com")
        self._longest_as = "max_completion_tokens" if newer else "max_tokens"
        if host == "generativelanguage.googleapis.com" and "seed" not in options:
            self._refused.add("seed")

    def _credentials(self, url: URL, key: str) -> dict[str, str]:
        return {"api-key": key} if _is_azure(url) else super()._credentials(url, key)

    async def _complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        if self._api is CHAT:
            own = self._sampling(self._longest_as) | self._seed(request)
        else:  # It has no seed, but some servers take one.
            own = self._sampling("max_output_tokens")
            own |= self._seed(request) if "seed" in self._options else {}
        body = self._body(self._api.body(request, self._stream) | own)
        reply = await self._call(self._api.path, body, self._api.reader(), on_token)
        if request.tools and len(request.messages) <= 2:
            self._warn_of_dropped_tools(body.get("tools"), reply.usage.input_tokens)
        return reply

    def _warn_of_dropped_tools(self, tools: Any, prompt_tokens: int | None) -> None:
        if prompt_tokens and prompt_tokens * _MOST_CHARACTERS_IN_A_TOKEN < len(json.dumps(tools)):
            self._note(
                f"The server of {self.model} counts too few prompt tokens to have shown it the "
                "tools. If its chat template has none, set `tool_calls: text`."
            )

    def _models(self, listing: Any) -> dict[str, Json]:
        if self._azure:  # It lists models, but calls name a deployment.
            return {}
        return {
            str(name): model
            for model in entries(listing, "data")
            for name in (model.get("id"), *(model.get("aliases") or ()))
            if name
        }

    async def _learn(self, listed: Json) -> None:
        window = listed.get("max_model_len") or dig(listed, "meta", "n_ctx")
        if self.context_window is None and isinstance(window, int):
            self.context_window = window
        if listed.get("owned_by") == "llamacpp":
            _, properties = await self._endpoint.ask("../props")
            abilities = properties.get("chat_template_caps") if isinstance(properties, dict) else {}
            if abilities and abilities.get("supports_tools") is False:
                self._lacks_tools()


def _is_azure(url: URL) -> bool:
    return str(url.host).endswith(".azure.com") or "api-version" in url.query
