"""Ollama's native chat: one JSON document a line, around messages like OpenAI's."""

from nfrspec.api import Json, Message, Request, Usage
from nfrspec.plugins.backends.protocols.chat import ChatReader, functions
from nfrspec.plugins.backends.protocols.reader import count, decoded, seconds


class OllamaReader(ChatReader):
    def _read_line(self, line: bytearray) -> None:
        if not line.strip():
            return
        chunk, self.from_ollama = decoded(line), True
        self._read_message(chunk.get("message") or {})
        if chunk.get("done"):
            self.done, self._finish = True, str(chunk.get("done_reason") or "stop")
            self._usage = Usage(
                input_tokens=count(chunk.get("prompt_eval_count")),
                output_tokens=count(chunk.get("eval_count")),
                cached_tokens=count(chunk.get("prompt_eval_cached_count")),
                load_seconds=seconds(chunk.get("load_duration"), 1e9),
                prefill_seconds=seconds(chunk.get("prompt_eval_duration"), 1e9),
                decode_seconds=seconds(chunk.get("eval_duration"), 1e9),
            )


def body(request: Request, streamed: bool) -> Json:
    messages = [_message(message) for message in request.messages]
    # Otherwise it drops part of a long prompt, before or during the reply, without a word.
    whole = {"truncate": False, "shift": False}
    return {"messages": messages, "stream": streamed} | whole | functions(request)


def _message(message: Message) -> Json:
    sent: Json = {"role": message.role, "content": message.text, **message.extra}
    if message.calls:
        sent["tool_calls"] = [
            {"function": {"name": call.name, "arguments": call.arguments}} for call in message.calls
        ]
    if message.answers:
        sent["tool_name"] = message.answers.name
    return sent
