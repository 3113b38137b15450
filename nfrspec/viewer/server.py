"""Listens on loopback, and keeps up with the runs that are live."""

import socket
import time
from contextlib import suppress
from threading import Thread

import uvicorn

from nfrspec.base.errors import InputError
from nfrspec.viewer.app import Viewer

HOST = "127.0.0.1"
USUAL_PORT = 7676  # The same from day to day, so that a saved address goes on working.
_FOLLOW_SECONDS = 1


def listen(port: int | None) -> socket.socket:
    """Without a port: the usual one or, if that is taken, any."""
    try:
        listener = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise InputError(f"cannot listen on port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(viewer: Viewer, listener: socket.socket) -> None:
    """Until a signal comes."""
    [*viewer.scorecards.values()][-1].renew()  # The newest run's is the likeliest to be wanted.
    Thread(target=_follow, args=[viewer], daemon=True).start()
    config = uvicorn.Config(
        viewer.app(),
        ws="none",
        lifespan="off",
        log_level="error",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])


def _follow(viewer: Viewer) -> None:
    """So that no page has to wait for all that happened while nobody looked."""
    while True:
        time.sleep(_FOLLOW_SECONDS)
        for index in viewer.indexes.values():
            if index.run.live:
                with suppress(InputError, OSError):  # The next page will report it.
                    index.catch_up()
