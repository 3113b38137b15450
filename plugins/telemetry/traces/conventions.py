"""What a span is, by the attributes of GenAI, OpenInference, OpenLLMetry, Vercel or Langfuse."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from nfrspec.api import Json, Usage, excerpt
from nfrspec.plugins.telemetry.traces.fields import amount, decoded, mapping, objects
from nfrspec.plugins.telemetry.traces.span import Kind, Requested, Span
from nfrspec.plugins.telemetry.traces.usage import from_attributes, from_buckets

_KIND_KEYS = (
    *("langfuse.observation.type", "openinference.span.kind", "gen_ai.operation.name"),
    *("llm.request.type", "traceloop.span.kind", "ai.operationId", "type"),
)
_CHAINS = (
    "chain workflow invoke_workflow task"
    " ai.generatetext ai.streamtext ai.generateobject ai.streamobject"
)
_KINDS: dict[Kind, str] = {
    "model": "generation llm chat completion text_completion generate_content call_llm"
    " ai.generatetext.dogenerate ai.streamtext.dostream ai.generateobject.dogenerate"
    " ai.streamobject.dostream",
    "tool": "tool execute_tool",
    "agent": "agent invoke_agent",
    # These may name a model or repeat their children's tokens, and still are no call.
    "other": f"{_CHAINS} create_agent retriever retrieval reranker rerank embedding embeddings"
    " evaluator guardrail event prompt parser ai.embed ai.embed.doembed ai.embedmany"
    " ai.embedmany.doembed ai.rerank ai.rerank.dorerank",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_MODEL = (
    *("langfuse.observation.model.name", "gen_ai.response.model", "gen_ai.request.model"),
    *("llm.model_name", "ai.response.model", "ai.model.id"),
)
_INPUT = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args"),
    *("langfuse.observation.input", "input.value", "traceloop.entity.input"),
    *("gen_ai.input.messages", "tool.parameters", "ai.toolCall.args", "ai.prompt.messages"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "langfuse.observation.output"),
    *("output.value", "traceloop.entity.output", "gen_ai.output.messages", "gen_ai.output"),
    "ai.toolCall.result",
)
_REPLY_ID = ("gen_ai.response.id", "ai.response.id", "llm.response.id")
_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id")
# LangGraph and Pydantic AI raise these to wait for a person, or to hand over to another agent.
_PAUSE = re.compile(
    r"^[^\w\n]*(\w+\.)*((Graph|Node)Interrupt|ApprovalRequired|CallDeferred|Interrupt\(value)\b",
    re.MULTILINE,
)
_HANDOVER = re.compile(r"\W*(\w+\.)*ParentCommand\b")
_TOOL = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name", "tool_name", "traceloop.entity.name")
_FLAT_REQUEST = re.compile(
    r"((?:llm\.output_messages|gen_ai\.completion)\..*tool_calls\.\d+)\.[a-z_.]*?(name|arguments|id)"
)
_RESULT_OF = re.compile(r"(?:call_id|use_id|CallId|call_response\W+id)\W+([\w-]+)")
_REQUEST_TYPES = ("tool_use", "tool_call", "tool-call", "function_call")
_HOLDERS = (
    *("choices", "generations", "message", "content", "parts", "output"),
    *("additional_kwargs", "kwargs"),
)
_LONGEST_OUTPUT = 2000


def interpret(
    span: Span, attributes: Json, errors: Sequence[str], given: Any = None, made: Any = None
) -> Span:
    """Fill in what the attributes add. `given` and `made` are the span's input and output."""
    given = _first(attributes, _INPUT) if given is None else given
    made = _first(attributes, _OUTPUT) if made is None else made
    span.model = span.model or str(_first(attributes, _MODEL) or "")
    span.task = next((str(v) for key, v in attributes.items() if key.endswith("task_id")), "")
    span.failed |= "error.type" in attributes
    span.paused = any(map(_PAUSE.search, errors))
    span.failed &= not span.paused and not any(map(_HANDOVER.match, errors))
    if span.usage == Usage():
        details = mapping(attributes.get("langfuse.observation.usage_details"))
        span.usage = from_buckets(details) if details else from_attributes(attributes)
    elif span.usage.cached_tokens:  # Older servers add the cache to an input that held it already.
        told = from_attributes(attributes)
        if told.cached_tokens and 0 < (told.input_tokens or 0) < (span.usage.input_tokens or 0):
            span.usage = told
    word = _kind_word(span, attributes)
    span.kind = _KIND_OF[word] if word else _guessed_kind(span, attributes, made)
    span.sums = span.kind == "agent" or word in _CHAINS.split()
    if span.kind == "model" or span.sums:
        span.cost = span.cost or _cost(attributes)
    if span.kind == "model":
        span.call_id = str(_first(attributes, _REPLY_ID) or _reply_id(made))
        span.first_token = span.first_token or _first_token(span, attributes)
        span.requests = _requests(made, attributes)
        span.prompt = hash(prompt := str(given))
        span.answered = frozenset(_RESULT_OF.findall(prompt)).union(
            str(value) for key, value in attributes.items() if key.endswith("tool_call_id")
        )
        return span
    span.tool = str(_first(attributes, _TOOL) or "")
    if span.kind == "tool":
        span.tool = span.tool or re.sub(r"^execute_tool |\._use$|\.tool$", "", span.name)
        span.call_id = str(_first(attributes, _CALL_ID) or mapping(made).get("tool_call_id") or "")
        given = decoded(given)
        # CrewAI logs the agent's thought and the tool's whole definition beside the call.
        span.arguments = given.get("calling", given) if isinstance(given, dict) else given
        span.failed |= _reports_failure(mapping(made))
        text = made if isinstance(made, str) else "" if made is None else json.dumps(made)
        span.output = excerpt(text, _LONGEST_OUTPUT)
    elif isinstance(given, list) or (isinstance(given, str) and given.startswith("[")):
        items = objects(given)
        span.dispatches = tuple(str(i["name"]) for i in items if {"name", "args"} <= i.keys())
    return span


def _first(attributes: Json, keys: tuple[str, ...]) -> Any:
    return next((attributes[key] for key in keys if attributes.get(key) not in (None, "")), None)


def _kind_word(span: Span, attributes: Json) -> str:
    if "._prepare_" in span.name:  # LlamaIndex marks its preparations as model calls too.
        return "event"
    if "embed" in span.model.lower():  # Older SDKs type these as generations.
        return "embedding"
    if "gen_ai.aggregated_usage.input_tokens" in attributes:  # Pydantic AI's total of a run
        return "agent"
    words = (str(attributes.get(key)).lower() for key in _KIND_KEYS)
    return next((word for word in words if word in _KIND_OF), "")


def _guessed_kind(span: Span, attributes: Json, made: Any) -> Kind:
    if "gen_ai.tool.name" in attributes or "ai.toolCall.name" in attributes:
        return "tool"
    if span.usage != Usage() or (span.model and "gen_ai.agent.name" not in attributes):
        return "model"
    result = mapping(made)  # LangChain's tools were plain spans that return a tool message.
    return "tool" if result.get("type") == "tool" and "tool_call_id" in result else "other"


def _reply_id(made: Any) -> str:
    """Of an output that is a provider's whole reply."""
    reply = mapping(made)
    return str(reply.get("id") or "") if "model" in reply else ""


def _first_token(span: Span, attributes: Json) -> float | None:
    milliseconds = amount(attributes.get("ai.response.msToFirstChunk")) or 0
    waited = amount(attributes.get("gen_ai.response.time_to_first_chunk")) or milliseconds / 1000
    return span.start + waited if waited else None


def _cost(attributes: Json) -> float | None:
    stated = mapping(attributes.get("langfuse.observation.cost_details")).get("total")
    whole = amount(stated or _first(attributes, ("llm.cost.total", "gen_ai.usage.cost")))
    parts = (amount(attributes.get(f"gen_ai.usage.{side}_cost")) for side in ("input", "output"))
    return whole or sum(part or 0 for part in parts) or None


def _reports_failure(result: Json) -> bool:
    """By status alone. The word "error" in an output is as often about the incident."""
    codes = (result.get(key) for key in ("return_code", "returncode", "exit_code"))
    flagged = result.get("isError") is True or result.get("is_error") is True
    return flagged or result.get("status") == "error" or any(c not in (None, 0, "0") for c in codes)


def _requests(made: Any, attributes: Json) -> tuple[Requested, ...]:
    flat: dict[str, Json] = {}
    for key, value in attributes.items():
        if match := _FLAT_REQUEST.fullmatch(key):
            flat.setdefault(match[1], {})[match[2]] = value
    found: dict[str | int, Requested] = {}
    listed = objects(attributes.get("ai.response.toolCalls"))
    for number, call in enumerate(flat.values() or listed or _calls_in(made)):
        body = mapping(call.get("function")) or call
        arguments = decoded(_first(body, ("arguments", "args", "input")))
        call_id = str(_first(call, ("call_id", "toolCallId", "id")) or "")
        if name := _first(body, ("name", "toolName")):
            # One message may hold a call twice: in the provider's form and in the framework's.
            found[call_id or number] = Requested(str(name), arguments, call_id)
    return tuple(found.values())


def _calls_in(value: Any) -> Iterator[Json]:
    for inner in value if isinstance(value, list) else ():
        if isinstance(inner, list):  # LangChain has a list of generations for each prompt.
            yield from _calls_in(inner)
    for item in objects(value):
        if item.get("type") in _REQUEST_TYPES:
            yield item
        yield from objects(item.get("tool_calls"))
        for key in _HOLDERS:
            if isinstance(item.get(key), dict | list):
                yield from _calls_in(item[key])
