"""Runs one program for run.py, and ends everything that descends from it.

This file is a script. It stands between nfrspec and the program, and holds one end of a socket
whose other end closes when nfrspec is done or dead. On Linux it adopts the program's orphans, so
a child cannot get away by starting a session of its own. It is started often, so it imports little.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds enums, and 10 ms
import _thread
import marshal
import os
import sys

_PR_SET_CHILD_SUBREAPER = 36


def main(line: int) -> int:
    os.set_inheritable(line, False)
    with open(line, "rb", closefd=False) as orders:
        argv, env = marshal.load(orders)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.environ["PATH"] = env.get("PATH", os.defpath)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        program = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)
    except (OSError, ValueError) as error:
        os.write(line, f"{getattr(error, 'strerror', error)}\n".encode())
        return 127
    try:
        # A handler would miss a signal that comes as a thread starts, or just before `wait`.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        _thread.start_new_thread(pass_on_sigterm, (program,))
        os.closerange(0, 3)  # The program's pipes close when it closes them.
        os.write(line, b"\n")
        _thread.start_new_thread(end_on_hangup, (line, program))
        while (ended := os.wait())[0] != program:
            pass
    finally:
        send(-program, signal.SIGKILL)
        end_orphans()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def send(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def pass_on_sigterm(program: int) -> None:
    while True:
        send(-program, signal.sigwait({signal.SIGTERM}))


def end_on_hangup(line: int, program: int) -> None:
    try:
        os.read(line, 1)
    finally:
        send(program, signal.SIGKILL)


def end_orphans() -> None:
    """One generation at a time: each that dies leaves its own children to us."""
    try:
        os.waitpid(-1, os.WNOHANG)  # Raises in the usual case, where there is none.
        while killed := [pid for pid in children() if send(pid, signal.SIGKILL)]:
            for pid in killed:
                os.waitpid(pid, 0)
    except (ChildProcessError, FileNotFoundError):
        pass


def children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (pathlib loads slowly)
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                parent = stat.read().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue
        if int(parent) == os.getpid():
            found.append(int(pid))
    return found


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1])))
