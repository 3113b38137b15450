"""A model's side of a trial: what it was told, what it said, and the tools that it called."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from nfrspec.api import AgentError, Message, Offer, Reply, Result, Session

_TEXT_PROTOCOL = """\
To call a tool, reply with one line of this form, then wait for the result:
TOOL_CALL: {"tool": "name", "args": {"parameter": "value"}}
When you have finished, reply with:
FINAL_ANSWER: your answer"""
_MARKER = re.compile(r"(TOOL_CALL|FINAL_ANSWER)\**:(?:\*\*)?\s*")
_TAG = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning)"
_OPENS = rf"(?:<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>)"
_CLOSES = rf"(?:</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>)"
_THINKING = re.compile(rf"{_OPENS}.*?(?:{_CLOSES}|\Z)", re.S | re.I)
# A chat template may open the thinking itself, so that only its end is in the reply.
_END_OF_THINKING = re.compile(rf"{_CLOSES}|<\|channel\|>final<\|message\|>", re.I)
_EMPTY = "your reply held no readable tool call and no answer"
_END_TOKENS = 2  # what a server counts for a reply that is really empty


class Conversation:
    def __init__(self, session: Session, system: str, tools: bool = True) -> None:
        assert session.meter is not None
        self._gate, self._meter = session.gate, session.meter
        self._native = self._meter.backend.native_tools
        if tools and not self._native and self._gate.tools:
            system = f"{system}\n\n{described(self._gate.tools)}\n\n{_TEXT_PROTOCOL}".strip()
        self._messages = [Message("system", system)] if system else []

    async def ask(self, prompt: str, task: str) -> str:
        """One reply, with no tools on offer."""
        self._messages.append(Message("user", prompt))
        said, _ = await self._turn((), task)
        self._messages.append(replace(said, calls=()))
        return said.text

    async def work(self, prompt: str, task: str) -> str:
        """Run the model's tool calls until it answers without one."""
        self._messages.append(Message("user", prompt))
        while True:
            said, reply = await self._turn(self._gate.tools if self._native else (), task)
            marker = None if self._native else _MARKER.search(said.text)
            if said.calls and all(call.name for call in said.calls):
                await self._run_native(said)
            elif marker and marker[1] == "TOOL_CALL":
                await self._run_written(said, marker.end())
            elif said.calls:
                wrote = next(call.arguments for call in said.calls if not call.name)
                self._tell(said, self._gate.refuse("", wrote, f"unreadable tool call: {wrote}"))
            elif not said.text and _was_swallowed(reply):
                self._tell(said, self._gate.refuse("", "", _EMPTY))
            else:
                self._messages.append(said)
                return said.text[marker.end() :] if marker else said.text

    async def _turn(self, tools: Sequence[Offer], task: str) -> tuple[Message, Reply]:
        reply = await self._meter.chat(self._messages, tools, task)
        if reply.finish == "content_filter":  # In production too, the task would end here.
            raise AgentError("the provider's content filter stopped the reply")
        return Message("assistant", _spoken(reply), reply.calls, extra=reply.extra), reply

    async def _run_native(self, said: Message) -> None:
        self._messages.append(said)
        for call in said.calls:
            result = await self._gate.call(call.name, call.arguments)
            self._messages.append(Message("tool", result.text, answers=call))

    async def _run_written(self, said: Message, start: int) -> None:
        """Only the first call counts. What follows it is often a result that the model made up."""
        text = said.text
        fence = re.match(r"(`+(json)?\s*)?", text[start:])
        try:
            call, end = json.JSONDecoder().raw_decode(text, start + (fence.end() if fence else 0))
            json.dumps(call, allow_nan=False)
            name, arguments = str(call["tool"]), call.get("args", {})
        except (ValueError, LookupError, TypeError, RecursionError):
            wanted = 'TOOL_CALL takes JSON of the form {"tool": "name", "args": {...}}'
            self._tell(said, self._gate.refuse("", text[start : start + 2000], wanted))
        else:
            self._tell(replace(said, text=text[:end]), await self._gate.call(name, arguments))

    def _tell(self, said: Message, result: Result) -> None:
        told = Message("user", f"TOOL_RESULT: {result.text}")
        self._messages += [replace(said, text=said.text or "(nothing)", calls=()), told]


def described(tools: Sequence[Offer]) -> str:
    lines = (f"- {t.name}: {t.description} Parameters: {json.dumps(t.parameters)}" for t in tools)
    return "\n".join(["Tools:", *lines])


def final_answer(text: str) -> str | None:
    """What follows the marker FINAL_ANSWER, if the text has it."""
    marker = next((m for m in _MARKER.finditer(text) if m[1] == "FINAL_ANSWER"), None)
    return text[marker.end() :] if marker else None


def _spoken(reply: Reply) -> str:
    """Some servers leave thinking in the text, where a grader would take it for the answer."""
    return _END_OF_THINKING.split(_THINKING.sub("", reply.text))[-1].strip()


def _was_swallowed(reply: Reply) -> bool:
    """Ollama drops a tool call that it cannot parse, and still counts its tokens."""
    unseen = (reply.usage.output_tokens or 0) - (reply.usage.reasoning_tokens or 0)
    return unseen > _END_TOKENS or reply.finish in ("length", "tool_calls")
