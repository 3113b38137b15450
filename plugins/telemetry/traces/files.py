"""Reads trace files, and joins the spans of each trace across them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from nfrspec.api import Imported, Importer, InputError, Problem, Value
from nfrspec.plugins.support.tables.read import table_text
from nfrspec.plugins.telemetry.prometheus.figures import SERVER_METRICS, is_page, read_page
from nfrspec.plugins.telemetry.traces import itbench_nfr
from nfrspec.plugins.telemetry.traces.analysis_json import analysis_json
from nfrspec.plugins.telemetry.traces.records import Trace, imported
from nfrspec.plugins.telemetry.traces.rows import COLUMN_NAMES, rows_in
from nfrspec.plugins.telemetry.traces.shapes import BadSpan, gather
from nfrspec.plugins.telemetry.traces.span import Batch, Page

_WANTED = re.compile(r".*(\.(jsonl?|ndjson|[ct]sv|xlsx|parquet|prom)|metrics.*\.txt)(\.gz)?", re.I)


class TraceFiles(Importer):
    metrics = SERVER_METRICS
    exports = {"itbench-nfr": analysis_json}  # noqa: RUF012 (never changed)

    def __init__(self) -> None:
        # The same trace in two files is one, unless each file is a scenario's own.
        self._traces: dict[tuple[Path | None, str], Trace] = {}
        self._verdicts: list[tuple[str, bool]] = []
        self._pages: list[tuple[Page, set[str]]] = []
        self._scrapes: dict[str, Mapping[str, Value]] = {}
        self._beside: dict[Path, itbench_nfr.Beside] = {}

    def wants(self, path: Path) -> bool:
        return bool(_WANTED.fullmatch(path.name)) or itbench_nfr.lies_beside(path)

    def add(self, path: Path) -> bool:
        if itbench_nfr.lies_beside(path):
            self._read_beside(path)
            return True
        text = table_text(path, COLUMN_NAMES)
        if is_page(text):
            self._scrapes[str(path)] = read_page(text, path)
            return True
        batch, scenario = _batch(text, path), itbench_nfr.scenario_of(path)
        if scenario and not batch.spans:
            raise InputError(Problem("this dump holds no observation", path))
        home = path.resolve() if scenario else None
        for span in batch.spans:
            if (home, span.trace) not in self._traces:
                self._traces[home, span.trace] = Trace(span.trace, str(path), scenario)
            self._traces[home, span.trace].add(span)
        self._verdicts += batch.verdicts
        if batch.page:
            self._pages.append((batch.page, {span.trace for span in batch.spans}))
        if itbench_nfr.is_dump(path):
            self._read_beside(path)
        return bool(batch.spans or batch.verdicts or batch.page)

    def _read_beside(self, path: Path) -> None:
        folder = path.resolve().parent
        if folder not in self._beside:
            self._beside[folder] = itbench_nfr.Beside(path.parent)
            self._beside[folder].problems.raise_if_any()

    def traces(self, agent: str) -> Iterable[Imported]:
        by_id: dict[str, list[Trace]] = {}
        by_folder: dict[Path, list[Trace]] = {}
        for (home, trace_id), trace in self._traces.items():
            by_id.setdefault(trace_id, []).append(trace)
            if home and itbench_nfr.is_dump(home):
                by_folder.setdefault(home.parent, []).append(trace)
        for trace_id, passed in self._verdicts:
            for trace in by_id.get(trace_id, ()):
                trace.judge(passed)
        for trace_id, note in dict(self._on_pages()).items():
            for trace in by_id[trace_id]:
                trace.notes.append(note)
        traceless = [
            trace
            for folder, beside in self._beside.items()
            for trace in beside.attach(by_folder.get(folder, []))
        ]
        return imported([*self._traces.values(), *traceless], agent)

    def _on_pages(self) -> Iterator[tuple[str, str]]:
        numbered = Counter(page.of for page in {page for page, _ in self._pages})
        for page, trace_ids in self._pages:
            if page.of is None or numbered[page.of] < page.of:
                which = f"page {page.number} of {page.of}" if page.of else "one page"
                note = f"The file is {which} of a longer reply. Without every page, counts are low."
                yield from ((trace_id, note) for trace_id in trace_ids)

    def figures(self) -> Mapping[str, Mapping[str, Value]]:
        return self._scrapes


def _batch(text: str, path: Path) -> Batch:
    batch = Batch()
    if not text.strip():
        if not path.name.removesuffix(".gz").endswith(".json"):
            return batch  # A scheduled export of a quiet hour
        raise InputError(Problem("the file is empty", path))
    rows = rows_in(text, path)
    for line, row in rows:
        try:
            gather(row, batch, trace=str(path))
        except BadSpan as error:
            raise InputError(Problem(str(error), path, line if len(rows) > 1 else None)) from error
    return batch
