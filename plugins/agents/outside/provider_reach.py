"""Requests that would have a model's provider reach out for a contained agent."""

import re

from nfrspec.api import Json
from nfrspec.plugins.support.json_tree import dig, walk

# The kinds of tool that the caller runs itself, so that a new hosted kind is refused by default.
_OWN_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|(bash|text_editor|memory|computer)(_\w+)?"
)
_OPTIONS = ("mcp_servers", "container", "web_search_options", "search_parameters", "plugins")
_MEDIA = ("image_url", "input_image", "input_file", "image", "document")


def provider_reach(body: Json) -> str:
    """What the request asks the provider to run or fetch, if anything."""
    for option in _OPTIONS:
        if body.get(option) not in (None, []):
            return f"the option {option}"
    unread = [body]
    while unread:
        tools = unread.pop().get("tools")
        for tool in filter(lambda t: isinstance(t, dict), tools if isinstance(tools, list) else ()):
            kind = str(tool.get("type") or "custom")
            local = tool.get("execution") == "client" and kind == "tool_search"
            local |= dig(tool, "environment", "type") in (None, "local") and kind == "shell"
            if not (local or _OWN_TOOL.fullmatch(kind)):
                return f"the hosted tool {kind}"
            unread.append(tool)
    for part in walk([body.get("messages"), body.get("input")], dict):
        if part.get("type") in _MEDIA:
            url = part.get("image_url") or part.get("file_url") or dig(part, "source", "url")
            if url and not str(dig(url, "url") or url).startswith("data:"):
                return "a file by its address"
    return ""
