"""What a spec may say about a backend."""

from nfrspec.api import Json, object_schema


def _option(kind: str, description: str, **rules: object) -> Json:
    return {"type": kind, "description": description, **rules}


def _texts(description: str) -> Json:
    return _option("object", description, additionalProperties={"type": "string"})


_NAME = _option("string", "The model, as the server names it.", minLength=1)
_PRICES = {
    "input": _option("number", "The price of prompt tokens.", minimum=0),
    "output": _option("number", "The price of generated tokens.", minimum=0),
    "cached_input": _option("number", "The price of cached prompt tokens.", minimum=0),
    "cache_write": _option("number", "The price of tokens written to the cache.", minimum=0),
    "long_cache_write": _option("number", "The same, for the longer-lived cache.", minimum=0),
}
_OF_A_MODEL = {
    "family": _option("string", "A label for grouping models, such as qwen."),
    "size": _option("string", "A label for the number of parameters, such as 7B."),
    "context_window": _option("integer", "In tokens. Default: what the server says.", minimum=1),
    "prices": object_schema(_PRICES, "input", "output") | {"description": "Per million tokens."},
    "tool_calls": {
        "enum": ["native", "text"],
        "description": "How agents call tools. Default: native, unless the server says it cannot.",
    },
    "temperature": _option("number", "Default: the server's.", minimum=0),
    "top_p": _option("number", "Default: the server's.", minimum=0, maximum=1),
    "max_tokens": _option("integer", "The longest reply. Default: the server's.", minimum=1),
    "extra_body": _option("object", "Merged into each request. A null removes a field."),
}
_MODELS = {
    "type": "array",
    "minItems": 1,
    "items": {"anyOf": [_NAME, object_schema({"name": _NAME} | _OF_A_MODEL, "name")]},
}
_OTHER_MODEL = object_schema({"name": _NAME, "prices": _OF_A_MODEL["prices"]}, "name")
_SERVER = {
    "command": _option(
        "array",
        "The program and its arguments. {model} stands for the model's name.",
        items={"type": "string"},
        minItems=1,
    ),
    "env": _texts("Variables to add to its environment."),
    "startup_seconds": _option("number", "The wait for it. Default: 600.", exclusiveMinimum=0),
    "fresh_per_scenario": _option("boolean", "Start it anew for each scenario. Default: false."),
}
_COMMON = {
    "model": {"anyOf": [_NAME, _MODELS], "description": "One model, or a list to sweep."},
    "other_models": _option(
        "array",
        "Further models that an outside agent may ask for by name.",
        items={"anyOf": [_NAME, _OTHER_MODEL]},
    ),
    "api_key": _option("string", "Give it as ${VARIABLE}. It is never written or printed."),
    "headers": _texts("Further HTTP headers."),
    **_OF_A_MODEL,
    "seed": _option("integer", "One sampling seed for all calls. Default: the trial's own."),
    "stream": _option("boolean", "Default: true. Time to first token needs it."),
    "timeout_seconds": _option(
        "number", "The longest wait for the next output. Default: 120.", exclusiveMinimum=0
    ),
    "retries": _option("integer", "Further tries of a failed call. Default: 3.", minimum=0),
    "check_model": _option("boolean", "Look the model up in the server's list. Default: true."),
    "server": object_schema(_SERVER, "command")
    | {"description": "A server that nfrspec starts, waits for and stops."},
}

OLLAMA_ADDRESS = "http://127.0.0.1:11434"
ANTHROPIC_ADDRESS = "https://api.anthropic.com/v1"
_API = {"enum": ["chat", "responses"], "description": "What built-in agents speak. Default: chat."}
OPENAI = object_schema(
    {"base_url": _option("string", "The address before /chat/completions."), "api": _API} | _COMMON,
    "base_url",
    "model",
)
ANTHROPIC = object_schema(
    {"base_url": _option("string", f"Default: {ANTHROPIC_ADDRESS}.")}
    | {name: option for name, option in _COMMON.items() if name != "seed"},
    "model",
)
OLLAMA = object_schema(
    {"base_url": _option("string", f"Default: {OLLAMA_ADDRESS}.")} | _COMMON, "model"
)
