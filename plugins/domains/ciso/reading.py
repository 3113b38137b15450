"""The tools with which an agent reads a scenario's files."""

from collections.abc import Mapping, Sequence

from nfrspec.api import Json, Tool, ToolError, object_schema, unknown

READING = ("list_files", "read_file")
_MAX_CHARACTERS = 200_000


def reading_tools(texts: Mapping[str, str], listing: Sequence[str]) -> list[Tool]:
    async def list_files(arguments: Json) -> str:
        return "\n".join(listing)

    async def read_file(arguments: Json) -> str:
        if (path := arguments["path"].removeprefix("./")) not in texts:
            raise ToolError(unknown("file", path, texts))
        return texts[path][:_MAX_CHARACTERS]

    path = object_schema({"path": {"type": "string"}}, "path")
    return [
        Tool("list_files", "List the files that you can read.", object_schema(), list_files),
        Tool("read_file", "Read one file.", path, read_file),
    ]
