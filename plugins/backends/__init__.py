"""Model servers. Their code, and aiohttp with it, loads only when a spec names one."""

from collections.abc import Callable, Iterable

from nfrspec.api import Backend, Factory, InputError, Json, hookimpl, plain, problem_at
from nfrspec.plugins.backends.options import ANTHROPIC, OLLAMA, OPENAI


def _sweep(make: Callable[[Json, Json], Backend], entry: Json) -> list[Backend]:
    """One backend for each model. What a model says of itself overrides the entry."""
    listed = entry["model"] if isinstance(entry["model"], list) else [entry["model"]]
    backends: dict[str, Backend] = {}
    for index, model in enumerate(listed):
        own = model if isinstance(model, dict) else {"name": model}
        if own["name"] in backends:
            raise InputError(problem_at(listed, index, f"repeated model '{own['name']}'"))
        backends[own["name"]] = make(plain(entry | own | {"model": own["name"]}), entry)
    return list(backends.values())


def _openai(entry: Json) -> list[Backend]:
    from nfrspec.plugins.backends.openai import OpenAI

    return _sweep(OpenAI, entry)


def _anthropic(entry: Json) -> list[Backend]:
    from nfrspec.plugins.backends.anthropic import Anthropic

    return _sweep(Anthropic, entry)


def _ollama(entry: Json) -> list[Backend]:
    from nfrspec.plugins.backends.ollama import Ollama

    return _sweep(Ollama, entry)


@hookimpl
def nfrspec_backends() -> Iterable[Factory[list[Backend]]]:
    return [
        Factory(
            "openai", "Any server with OpenAI's chat completions or Responses.", _openai, OPENAI
        ),
        Factory("anthropic", "Any server with Anthropic's Messages API.", _anthropic, ANTHROPIC),
        Factory("ollama", "Ollama, through its native API.", _ollama, OLLAMA),
    ]
