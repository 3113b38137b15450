"""The tool `kubectl`: the real program, with arguments that reach nothing but the trial's proxy."""

import re
import shlex

from nfrspec.api import Access, ActionGate, Json, Result, Tool, ToolError, object_schema, unknown
from nfrspec.plugins.kubernetes import KUBECTL
from nfrspec.plugins.kubernetes.access import tools
from nfrspec.plugins.kubernetes.access.world import World

# Lists of what is allowed, so that a new way to name a file or a server is refused by default.
_COMMANDS = """
    annotate api-resources api-versions apply auth autoscale cordon create delete describe drain
    events exec explain expose get label logs patch replace rollout run scale set taint top
    uncordon version wait
"""
_FLAGS = """
    A c e f i it l L n o p q t aggregation-rule all all-containers all-namespaces annotations
    api-group api-version as as-group cascade class cluster-ip clusterip clusterrole command
    container containers cpu cpu-percent current-replicas delete-emptydir-data disable-eviction
    dry-run env field-manager field-selector filename for force force-conflicts from from-literal
    grace-period group hard ignore-daemonsets ignore-not-found image image-pull-policy keys
    label-columns labels limit-bytes limits list max max-unavailable min min-available name
    namespace namespaced no-headers non-resource-url now output overrides overwrite patch port
    prefix previous protocol quiet recursive replicas requests resource resource-name restart
    revision role rule save-config schedule selector server-side serviceaccount show-kind
    show-labels since since-time sort-by stdin subresource tail target-port tcp timeout timestamps
    to-revision type types validate verb verbs wait
"""
_WAITING = (["delete"], ["drain"], ["rollout", "status"])
_PARAMETERS = object_schema(
    {
        "arguments": {
            "type": ["array", "string"],
            "items": {"type": "string"},
            "description": "What follows `kubectl`, such as `get pods -n shop`. There is no shell.",
        },
        "stdin": {"type": "string", "description": "The input for `-f -`. There are no files."},
        "reason": {"type": "string", "description": "Why this change is needed."},
    },
    "arguments",
)


def kubectl_tool(world: World) -> Tool:
    async def unused(arguments: Json) -> None:
        """Marks the tool as one that can write. The proxy runs and previews each request."""

    async def relay(gate: ActionGate, arguments: Json) -> Result:
        try:
            words = checked(arguments["arguments"])
        except ToolError as error:
            return gate.refuse("kubectl", _concealed(arguments), str(error))
        return await _run(world, gate, words, arguments)

    description = "Run kubectl on the cluster."
    return Tool(
        "kubectl", description, _PARAMETERS, unused, preview=unused, conceal=_concealed, relay=relay
    )


def checked(arguments: str | list[str]) -> list[str]:
    """The words to give kubectl. Raises `ToolError` if they could name a file or a server."""
    try:
        words = shlex.split(arguments) if isinstance(arguments, str) else list(arguments)
    except ValueError as error:
        raise ToolError(f"cannot split the arguments into words: {error}") from error
    words = words[1:] if words[:1] == ["kubectl"] else words
    first = "".join(words[:1])
    start = 2 if first in ("-n", "--namespace") else int(first.startswith(("-n", "--namespace=")))
    if (command := "".join(words[start : start + 1])) not in _COMMANDS.split():
        raise ToolError(unknown("kubectl command", command, _COMMANDS.split()))
    if any(re.search("[\0\ud800-\udfff]", word) for word in words):
        raise ToolError("the arguments must be plain text")
    for previous, word, following in zip(["", *words], words, [*words[1:], ""], strict=False):
        # After a flag, `--` might be that flag's value, and end nothing.
        if word == "--" and ("=" in previous or not previous.startswith("-")):
            break
        if word.startswith("-") and word != "-":
            _check_flag(word, following)
    for waiting in _WAITING:
        if words[start : (end := start + len(waiting))] == waiting:
            words.insert(end, "--timeout=30s")
    return words


def _check_flag(word: str, following: str) -> None:
    name, given, value = word.removeprefix("-").removeprefix("-").partition("=")
    if not word.startswith("--") and name != "it":  # One letter, and then its value.
        name, given, value = word[1], word[2:], word[2:].removeprefix("=")
        if given and name in "Aiqtp" and not word[2:].startswith(("=", "{", "[")):
            raise ToolError(f"give each flag of '{word}' as a word of its own")
    if name not in _FLAGS.split():
        raise ToolError(f"the flag '{word.partition('=')[0]}' is not available here")
    value = value if given else following
    if name in ("f", "filename") and value != "-":
        raise ToolError("there are no files: give `-f -`, and the manifest as `stdin`")
    if name in ("o", "output") and "file" in value.partition("=")[0].lower():
        raise ToolError("there are no files: give the template in the flag itself")


async def _run(world: World, gate: ActionGate, words: list[str], call: Json) -> Result:
    from nfrspec.plugins.kubernetes.access.proxy import proxied
    from nfrspec.plugins.kubernetes.clusters.remote import required
    from nfrspec.plugins.support.processes.run import run_program, scratch_folder

    with scratch_folder() as folder:
        reason, commands = call.get("reason", ""), set[str]()
        async with proxied(world, gate, folder, reason, commands.add) as variables:
            finished = await run_program(
                [required(KUBECTL), *words],
                text=call.get("stdin", ""),
                env={**variables, "HOME": str(folder), "PATH": str(folder)},  # no plugin, no editor
                cwd=folder,
                max_bytes=tools.MAX_CHARACTERS,
            )
    said = (finished.stdout + finished.stderr).strip()
    said += "\n[cut: ask for less, by name or selector]" if finished.cut else ""
    if commands:
        return Result("ok" if finished.code == 0 else "error", said)

    async def repeat(arguments: Json) -> str:
        if finished.code:
            raise ToolError(said)
        return said

    # It asked the cluster for nothing, as after a mistake in its words, and is a call all the same.
    return await gate.perform(
        Tool("kubectl", "", _PARAMETERS, repeat, Access(""), conceal=_concealed), call
    )


def _concealed(arguments: Json) -> Json:
    """A call is on record only when it makes no request, and may then hold anything."""
    return tools.masked(arguments) if "secret" in str(arguments).lower() else arguments
