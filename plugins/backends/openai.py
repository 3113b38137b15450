"""OpenAI's chat completions API, as OpenAI, vLLM, llama.cpp, Gemini and Azure serve it."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nfrspec.api import Json, Message, Reply, Request, ToolCall
from nfrspec.plugins.backends.base import HttpBackend, entries, sendable

_MOST_CHARACTERS_IN_A_TOKEN = 12


class OpenAI(HttpBackend):
    listing = "models"
    completions = "chat/completions"

    async def _complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        host = self._endpoint.url.host
        # OpenAI's reasoning models refuse the older name, which is all that some others know.
        newer = host == "api.openai.com" or host.endswith(".azure.com")
        own = self._sampling(request, "max_completion_tokens" if newer else "max_tokens")
        if host == "generativelanguage.googleapis.com" and "seed" not in self._options:
            del own["seed"]  # Gemini refuses it.
        if self._stream:
            own["stream_options"] = {"include_usage": True}
        body = self._body(request, [_message(message) for message in request.messages], own)
        reply = await self._chat_completion(body, on_token)
        if request.tools and len(request.messages) <= 2:
            self._warn_of_dropped_tools(body["tools"], reply.usage.input_tokens)
        calls = [
            call if call.id else replace(call, id=f"call{len(request.messages):03}{number:02}")
            for number, call in enumerate(reply.calls)
        ]
        return replace(reply, calls=calls)

    def _warn_of_dropped_tools(self, tools: list[Json], prompt_tokens: int | None) -> None:
        if prompt_tokens and prompt_tokens * _MOST_CHARACTERS_IN_A_TOKEN < len(json.dumps(tools)):
            self._note(
                f"The server of {self.model} counts too few prompt tokens to have shown it the "
                "tools. If its chat template has none, set `tool_calls: text`."
            )

    def _models(self, listing: Any) -> dict[str, Json]:
        if self._endpoint.azure:  # It lists models, but calls name a deployment.
            return {}
        return {
            str(name): model
            for model in entries(listing, "data")
            for name in (model.get("id"), *(model.get("aliases") or ()))
            if name
        }

    async def _learn(self, listed: Json) -> None:
        window = listed.get("max_model_len") or (listed.get("meta") or {}).get("n_ctx")
        if self.context_window is None and isinstance(window, int):
            self.context_window = window
        if listed.get("owned_by") == "llamacpp":
            _, properties = await self._endpoint.ask("../props")
            abilities = properties.get("chat_template_caps") if isinstance(properties, dict) else {}
            if abilities and abilities.get("supports_tools") is False:
                self._lacks_tools()


def _message(message: Message) -> Json:
    sent: Json = {"role": message.role, "content": message.text}
    if message.calls:
        sent |= {"content": message.text or None, "tool_calls": list(map(_call, message.calls))}
    if message.answers:
        sent["tool_call_id"] = message.answers.id
    return sent


def _call(call: ToolCall) -> Json:
    name, arguments = sendable(call)
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call.id, "type": "function", "function": function, **call.extra}
