"""`nfrspec view` as a process of its own, on a free port."""

import signal
import subprocess
import time
from contextlib import contextmanager

from tests.incidents import NFRSPEC


@contextmanager
def viewing(*folders):
    """Gives its address. Ctrl-C must end it cleanly."""
    command = [*NFRSPEC, "view", *map(str, folders), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().rstrip("/")
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def eventually(look, seconds=120):
    """The first result that is true. The limit is only there to end a test that has failed."""
    end = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return found
