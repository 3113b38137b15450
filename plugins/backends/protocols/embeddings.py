"""OpenAI's embeddings. They are only passed on and counted."""

from nfrspec.api import Json, ToolCall, Usage
from nfrspec.plugins.backends.protocols.reader import Reader, count
from nfrspec.plugins.support.json_tree import dig

PATH = "embeddings"


class EmbeddingsReader(Reader):
    def _read_document(self, whole: Json) -> None:
        tokens = count(dig(whole, "usage", "prompt_tokens"), dig(whole, "usage", "total_tokens"))
        self._usage = Usage(tokens, 0) if tokens else Usage()
        self._finish = "stop"

    def _read_event(self, event: Json) -> None:
        raise ValueError("embeddings are not streamed")

    def _said(self) -> tuple[str, list[ToolCall], Json]:
        return "", [], {}
