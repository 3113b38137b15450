"""Other tools' trace files, for `nfrspec analyze`."""

from collections.abc import Iterable

from nfrspec.api import Factory, Importer, Json, hookimpl


def _create(_: Json) -> Importer:
    from nfrspec.plugins.telemetry.traces.files import TraceFiles

    return TraceFiles()


@hookimpl
def nfrspec_importers() -> Iterable[Factory[Importer]]:
    summary = "Langfuse, LangSmith, Phoenix, OTLP, Tempo, Jaeger, and ITBench-NFR's folders."
    return [Factory("traces", summary, _create)]
