"""Reads a kubectl command, or plain words, into one request. Nothing is dropped in silence."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from nfrspec.api import ToolError, unknown
from nfrspec.plugins.domains.sre.entities import Entity, spellings

_WRITES = re.compile(
    r"(apply|create|delete|edit|patch|scale|set|restart|exec|drain|label|annotate|cordon|uncordon"
    r"|taint|replace|run|rollout (undo|restart|pause|resume))\b"
)
_SHORT = {"-n": "--namespace", "-A": "--all-namespaces", "-l": "--selector", "-o": "--output"}
_SHORT |= {"-c": "--container", "-p": "--previous"}
_SWITCHES = "--all-namespaces --previous --show-labels --all-containers --timestamps --no-headers"
_ANYWHERE = "--namespace --all-namespaces"
# The verbs, each with its own flags.
_FLAGS = {
    "get": "--selector --field-selector --output --sort-by --show-labels --no-headers",
    "describe": "--selector",
    "logs": "--selector --container --previous --tail --since --all-containers --timestamps",
    "top": "--selector --sort-by --no-headers",
    "events": "--for --types",
    "rollout history": "--revision",
    "rollout status": "",
}
# Plain words that say what is asked for.
_MEANINGS = {
    "failing": r"fail\w*|unhealthy|not (ready|running)|crash\w*|errors?|broken|problems?",
    "warning": r"warnings?",
    "pending": r"pending",
    "changed": r"change[sd]?|modified|updated",
    "history": r"history|revisions?",
    "describe": r"describe|yaml|json|manifests?|details?|spec",
    "events": r"events?",
    "logs": r"logs?",
    "all": r"all|every\w*",
}
# What each can be narrowed to.
_SORTS = {"logs": ("failing", "warning"), "events": ("failing", "warning")}
_ALL_SORTS = ("failing", "warning", "pending", "changed")
_NO_KINDS = ("no", "limits")  # Short names that are more likely to be English.
_FILLER = """a an and any are about at do does for from get give have has in is list me my namespace
    namespaces object objects of on please resources s show state status that the their there to
    what which with cluster find kubectl"""


@dataclass
class Request:
    verb: str
    kinds: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    flags: dict[str, str] = field(default_factory=dict)
    only: str = ""  # one of _ALL_SORTS
    exact: bool = True  # A name is one object's, and does not stand for its Pods too.
    unread: Sequence[str] = ()


def read_request(query: str, known: Collection[Entity], kinds: Collection[str]) -> Request:
    text = query.strip()
    if _WRITES.match(re.sub(r"^(kubectl )?((-n|--namespace)[ =]\S+ )?", "", text.lower())):
        raise ToolError("this tool only reads, and it changed nothing")
    if re.match(r"(kubectl|k|rollout|top)\s", text) or re.search(r"(?<!\S)--?[a-zA-Z]", text):
        return _command(text, kinds)
    return _words(text.lower(), known, kinds)


def _command(text: str, kinds: Collection[str]) -> Request:
    try:
        tokens = shlex.split(text)
    except ValueError as error:
        raise ToolError(f"cannot read the command: {str(error).lower()}") from error
    if shell := [token for token in tokens if re.fullmatch(r"[|&;<>]+.*|\d>.*|\$\(.*|.*;", token)]:
        raise ToolError(f"there is no shell here, so '{shell[0][:40]}' cannot be used")
    words, flags = _split(tokens[tokens[0] in ("kubectl", "k") :])
    length = 2 if words[:1] == ["rollout"] else 1
    verb, words = " ".join(words[:length]), words[length:]
    if verb not in _FLAGS:
        raise ToolError(f"cannot answer '{verb[:40]}'; the commands are {', '.join(_FLAGS)}")
    known = f"{_ANYWHERE} {_FLAGS[verb]}".split()
    for flag, value in flags.items():
        if flag not in known:
            raise ToolError(f"cannot answer {flag[:40]}; `{verb}` takes {', '.join(known)}")
        if not value:
            raise ToolError(f"{flag} needs a value")
    if "--all-namespaces" in flags:
        flags.pop("--namespace", None)
    if "--for" in flags:
        words.append(flags["--for"])
    elif verb == "logs":
        if len(words) > 2 - ("--container" in flags):
            raise ToolError("name one Pod or workload, and at most one container")
        if words[1:]:
            flags["--container"] = words.pop()
        words = ["pod" if "/" not in "".join(words) else "", *words]
    request = Request(verb, flags=flags)
    for number, word in enumerate(filter(None, words)):
        sorts, _, name = word.partition("/") if "/" in word or not number else ("", "", word)
        request.kinds |= {kind for sort in sorts.split(",") if sort for kind in _kind(sort, kinds)}
        request.names |= {name} - {""}
    if request.kinds == {"Event"} and verb in ("get", "describe"):
        request.verb, request.kinds = "events", set()
    elif "Event" in request.kinds:
        raise ToolError("ask for events in a command of their own")
    elif not request.kinds and verb != "events":
        raise ToolError(f"name a kind; the kinds are {', '.join(sorted(kinds))}")
    return request


def _split(tokens: list[str]) -> tuple[list[str], dict[str, str]]:
    words, flags = list[str](), dict[str, str]()
    while tokens:
        if not (token := tokens.pop(0)).startswith("-"):
            words.append(token)
            continue
        name, equals, value = token.partition("=")
        if not token.startswith("--"):  # Its value may follow at once, as in -owide.
            name, equals, value = token[:2], token[2:], token[2:].removeprefix("=")
        name = _SHORT.get(name, name)
        if name not in _SWITCHES.split():
            flags[name] = value if equals or not tokens else tokens.pop(0)
        elif value in ("", "true"):
            flags[name] = "true"
        elif value != "false":
            raise ToolError(f"cannot read {token[:40]}; {name} takes no value")
    return words, flags


def _kind(word: str, kinds: Collection[str]) -> list[str]:
    if word == "all":
        return ["Pod", "Service", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]
    spelt = word.lower().partition(".")[0]
    if found := [kind for kind in (*kinds, "Event") if spelt in spellings(kind)]:
        return found
    raise ToolError(unknown("kind", word[:60], kinds))


def _words(text: str, known: Collection[Entity], kinds: Collection[str]) -> Request:
    request, meant = Request("get", exact=False), set[str]()
    text = re.sub(r"\b(in |across )?all namespaces", " ", text)
    if place := _place(text, "in", "namespace", {entity.namespace for entity in known}):
        request.flags["--namespace"], text = place[1], text.replace(place[0], " ")
    place = _place(text, "on", "node", {entity.name for entity in known if entity.kind == "Node"})
    if place and re.search(r"\bpods?\b", text) and not re.search(r"\b(log|event)s?\b", text):
        request.flags["--field-selector"] = f"spec.nodeName={place[1]}"
        text = text.replace(place[0], " ")
    for meaning, pattern in _MEANINGS.items():
        text, count = re.subn(rf"(?<![\w-])({pattern})(?![\w-])", " ", text)
        meant |= {meaning} if count else set()
    request.kinds, left = _kinds_in(re.findall(r"[\w.-]*\w", text), kinds)
    request.names = {stem for entity in known for stem in entity.stems}.intersection(left)
    request.verb = next((v for v in ("logs", "events", "describe") if v in meant), "get")
    if "history" in meant and request.verb not in _SORTS:  # A description lists the versions.
        request.verb = "describe" if request.names else request.verb
        meant = meant - {"history"} | {"changed"}
    request.only = next(
        (sort for sort in _SORTS.get(request.verb, _ALL_SORTS) if sort in meant), ""
    )
    request.unread = [word for word in left if word not in (*request.names, *_FILLER.split())]
    request.unread += sorted(meant - {request.verb, request.only, "all"})
    if request.verb not in _SORTS and not (request.kinds or request.names or request.only):
        if "all" not in meant:
            raise ToolError(f"name a kind or an object; the kinds are {', '.join(sorted(kinds))}")
        request.kinds = set(_kind("all", kinds))
    return request


def _place(text: str, word: str, noun: str, names: Collection[str]) -> re.Match[str] | None:
    """Such as "in the shop namespace"."""
    phrases = re.finditer(rf"\b{word} (?:the )?(?:{noun} )?([\w.-]*\w)(?: {noun})?", text)
    return next((phrase for phrase in phrases if phrase[1] in names), None)


def _kinds_in(words: list[str], kinds: Collection[str]) -> tuple[set[str], list[str]]:
    """The kinds that these words spell, such as "network policies", and the words that remain."""
    found, left = set[str](), list(words)
    for length in (3, 2, 1):
        for phrase in zip(*(words[n:] for n in range(length)), strict=False):
            spelt = "".join(phrase)
            named = {kind for kind in kinds if spelt in spellings(kind) and spelt not in _NO_KINDS}
            if named and all(word in left for word in phrase):
                found |= named
                left = [word for word in left if word not in phrase]
    return found, left
