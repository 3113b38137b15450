"""The files that an agent hands in."""

from collections.abc import Sequence

from nfrspec.api import SUBMIT_FILE, Json, Tool, object_schema

_MAX_CHARACTERS = 200_000


def submit_file(names: Sequence[str], files: dict[str, str]) -> Tool:
    """The tool that puts a file with one of these names into `files`."""

    async def keep(arguments: Json) -> str:
        files.pop(arguments["name"], None)  # so that the order is that of handing in
        files[arguments["name"]] = arguments["content"]
        return f"{arguments['name']} is handed in"

    content = {"type": "string", "maxLength": _MAX_CHARACTERS}
    name = {"type": "string", "enum": list(names)}
    parameters = object_schema({"name": name, "content": content}, "name", "content")
    about = "Hand in a file. A later one of the same name replaces it."
    return Tool(SUBMIT_FILE, about, parameters, keep)
