"""For tests that a tree of processes has ended."""

import os
import sys
import time
from pathlib import Path

# Leaves an orphan in a session of its own, with an empty environment, and writes both ids down.
_TREE = """
import os, sys, time
if os.fork() == 0:
    os.setsid()
    if (orphan := os.fork()) == 0:
        os.execve("/bin/sleep", ["sleep", "120"], {})
    print(os.getppid(), orphan, file=open(sys.argv[1] + ".new", "w"), flush=True)
    os.rename(sys.argv[1] + ".new", sys.argv[1])
    os._exit(0)
os.wait()
time.sleep(float(sys.argv[2]))
"""


def tree(ids: Path, seconds=120):
    return [sys.executable, "-I", "-S", "-c", _TREE, str(ids), str(seconds)]


def survivors(ids: Path):
    return [pid for pid in map(int, ids.read_text().split()) if _alive(pid)]


def _alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
