"""Runs one playbook on one generated host after another, and loads Ansible only once.

Usage: runner.py PORT ARGUMENT... For each host, the port sends a line of JSON with a folder and
the files of /etc. An empty line each way then starts the playbook, and its exit status ends it.
"""

import gc
import json
import os
import shutil
import socket
import sys
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

LOG = "ansible.log"
# Nothing that a run leaves in these may meet the next one.
_SWEPT = ("/", "/dev/shm", "/etc", "/run", "/tmp")
_PLUGINS = ("become", "callback", "connection", "filter", "inventory", "shell", "test", "vars")


def _entries() -> set[Path]:
    return {entry for folder in _SWEPT for entry in Path(folder).iterdir()}


def _lay_out(files: dict[str, tuple[str, int]], kept: set[Path]) -> None:
    for entry in _entries() - kept:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    Path("/etc/security/pwquality.conf.d").mkdir(parents=True)
    for name, (text, mode) in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        path.chmod(mode)
        os.utime(path, (0, 0))  # so that any write shows, however coarse the clock


def _play(folder: str, arguments: list[str]) -> None:
    os.chdir(folder)
    os.environ["HOME"] = folder
    log = os.open(LOG, os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.modules["ansible.cli.playbook"].main(["ansible-playbook", *arguments])


def _load_ansible() -> None:
    """All that each run, and each of its workers, would otherwise load for itself."""
    gc.disable()
    import_module("ansible.cli.playbook")
    loader = import_module("ansible.plugins.loader")
    loader.init_plugin_loader()
    for kind in _PLUGINS:
        list(getattr(loader, f"{kind}_loader").all(class_only=True))
    gc.freeze()
    gc.enable()


def _serve(port: str, *arguments: str) -> None:
    _load_ansible()
    kept = _entries()
    with socket.create_connection(("127.0.0.1", int(port))) as line, line.makefile("rb") as orders:
        for order in orders:
            folder, files = json.loads(order)
            _lay_out(files, kept)
            line.sendall(b"\n")
            orders.readline()
            child = get_context("fork").Process(target=_play, args=(folder, arguments))
            child.start()
            child.join()
            line.sendall(f"{child.exitcode}\n".encode())


if __name__ == "__main__":
    _serve(*sys.argv[1:])
