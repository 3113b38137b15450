"""The viewer's addresses."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from nfrspec.base.bundled import TEMPLATES
from nfrspec.base.errors import InputError, describe
from nfrspec.base.files import Json, digest
from nfrspec.record.runs import Run, open_runs
from nfrspec.record.store import MANIFEST
from nfrspec.scorecard.addresses import address
from nfrspec.scorecard.output import CARD, scored_from
from nfrspec.scorecard.templates import templates
from nfrspec.viewer import trials
from nfrspec.viewer.guard import guard
from nfrspec.viewer.index import Index
from nfrspec.viewer.listing import chosen_in, link, listing, tallies
from nfrspec.viewer.scorecards import Scorecard


def runs_in(folders: Sequence[Path]) -> dict[str, Run]:
    """By the name in their addresses, which is their folder's. A site stands for its runs."""

    def own(folder: Path) -> list[Path]:
        is_scorecard = (folder / CARD).is_file() and not (folder / MANIFEST).exists()
        return scored_from(folder)[0] if is_scorecard else [folder]

    runs = open_runs((each for folder in folders for each in own(folder)), may_be_live=True)
    places = {min(folder.resolve() for folder in run.folders): run for run in runs}
    times = Counter(place.name for place in places)
    return {
        address(place.name, *[digest(str(place))[:6]] * (times[place.name] > 1)): run
        for place, run in places.items()
    }


class Viewer:
    def __init__(self, runs: dict[str, Run]) -> None:
        self.indexes = {name: Index(name, run) for name, run in runs.items()}
        self.scorecards = {name: Scorecard(index) for name, index in self.indexes.items()}

    def app(self) -> Starlette:
        routes = [
            Route("/", self._home),
            Route("/viewer.js", self._script),
            Route("/{run}/", self._trials),
            Route("/{run}/scorecard", self._scorecard),
            Route("/{run}/{trial}", self._trial),
        ]
        return Starlette(
            routes=routes,
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
            exception_handlers=dict.fromkeys((HTTPException, InputError, OSError), _mishap),
        )

    def _home(self, request: Request) -> Response:
        if len(self.indexes) == 1:
            return self._trials(request)
        runs: list[Json] = []
        for index in map(self._index, reversed(self.indexes)):
            with index.lock:
                runs.append({"index": index, "tallies": tallies(index)})
        return _page("runs.html", runs=runs, live=any(each["index"].run.live for each in runs))

    def _script(self, _: Request) -> Response:
        script = (TEMPLATES / "viewer" / "viewer.js").read_bytes()
        return Response(script, media_type="text/javascript")

    def _trials(self, request: Request) -> Response:
        index = self._index(request.path_params.get("run") or next(iter(self.indexes)))
        with index.lock:
            return self._of_run("trials.html", index, listing(index, request.query_params))

    def _scorecard(self, request: Request) -> Response:
        index = self._index(request.path_params["run"])
        page = self.scorecards[index.name].page()
        if page is None:
            return _page("message.html", 202, title="Scoring", text="The run is being scored.")
        return HTMLResponse(page.encode(errors="backslashreplace"))

    def _trial(self, request: Request) -> Response:
        query = request.query_params
        index, key = self._find(request.path_params["run"], request.path_params["trial"])
        if query.get("format") == "json":  # An unbounded score is no number in JSON.
            with index.lock:
                told = json.loads(
                    json.dumps(trials.whole(index, key)), parse_constant=lambda _: None
                )
            return Response(json.dumps(told, indent=2), media_type="application/json")
        columns, chosen = [trials.column(index, key)], chosen_in(query)
        if beside := query.get("beside"):
            columns.append(trials.column(*self._find(*beside.partition("/")[::2])))
        with index.lock:
            around = trials.neighbours(index, key, chosen)
        context = {
            "columns": columns,
            "comparison": trials.comparison(*columns) if beside else None,
            "others": trials.others(self.indexes.values(), index, columns[0]["row"]),
            "around": around,
            "chosen": chosen,
            "live": any(each["state"] in ("running", "waiting") for each in columns),
        }
        return self._of_run("trial.html", index, context)

    def _index(self, name: str) -> Index:
        if name not in self.indexes:
            raise HTTPException(404, "This viewer serves no such run.")
        self.indexes[name].catch_up()
        return self.indexes[name]

    def _find(self, run: str, trial: str) -> tuple[Index, str]:
        if not (key := (index := self._index(run)).keys.get(trial)):
            raise HTTPException(404, "This run has no such trial.")
        return index, key

    def _of_run(self, template: str, index: Index, context: Json) -> Response:
        own = index.run.manifest.get("report", {}).get("templates", {}).get("custom.css")
        shared: Json = {"index": index, "live": index.run.live, "several": len(self.indexes) > 1}
        return _page(template, styles=own, **shared | context)


def _page(template: str, status: int = 200, styles: str | None = None, **context: Any) -> Response:
    environment = templates((("custom.css", styles),) if styles else ())
    html = environment.get_template(f"viewer/{template}").render(context, link=link, status=status)
    return HTMLResponse(html.encode(errors="backslashreplace"), status)


def _mishap(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _page("message.html", error.status_code, title="Not here", text=error.detail)
    text = str(error) if isinstance(error, InputError) else describe(error)
    return _page("message.html", 500, title="This run cannot be read", text=text)
