"""A run's scorecard, made in the background: scoring a large run takes several seconds."""

from concurrent.futures import Future, wait
from threading import Lock, Thread

from nfrspec.scorecard.model import build
from nfrspec.scorecard.output import as_last_scored
from nfrspec.scorecard.pages import render_for_viewer
from nfrspec.viewer.index import Index

_PATIENCE_SECONDS = 0.5
_ONE_AT_A_TIME = Lock()


class Scorecard:
    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, Lock()
        self._version, self._page = -1, Future[str]()
        self._last: str | None = None

    def renew(self) -> None:
        """Begin to score, if the run has changed and no scoring is under way."""
        with self._lock:
            if self._version != self._index.version and (self._version < 0 or self._page.done()):
                self._version, self._page = self._index.version, Future()
                Thread(target=self._make, args=[self._page], daemon=True).start()

    def page(self) -> str | None:
        """None while it is being made. For a live run, the one before it will do meanwhile."""
        self.renew()
        page = self._page
        if wait([page], _PATIENCE_SECONDS).done:
            return page.result()
        return self._last if self._index.run.live else None

    def _make(self, page: Future[str]) -> None:
        folders = self._index.run.folders
        try:
            with _ONE_AT_A_TIME:
                scored = as_last_scored(folders[0], live=folders)
                self._last = render_for_viewer(build(scored, folders[0]), scored, self._index.path)
            page.set_result(self._last)
        except Exception as error:  # It goes to whoever asks for the page.
            page.set_exception(error)
