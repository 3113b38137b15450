"""How much a program has computed, which tells waiting from working."""

import os
from contextlib import suppress
from pathlib import Path


def cpu_seconds(process: int) -> float:
    """Of a process and all its descendants, living or dead. Only Linux tells; elsewhere it is 0."""
    ticks, unread = 0, [str(process)]
    while unread:
        folder = Path("/proc", unread.pop())
        with suppress(OSError):  # It may end at any moment.
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15]))  # its own, and its dead children's
            for thread in (folder / "task").iterdir():
                with suppress(OSError):
                    unread += (thread / "children").read_text().split()
    return ticks / os.sysconf("SC_CLK_TCK")
