"""Runs a playbook: on a generated host under bubblewrap, or on the user's own."""

import asyncio
import codecs
import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import astuple, dataclass, replace
from importlib import metadata, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nfrspec.api import (
    Change,
    InfraError,
    InputError,
    Json,
    Resources,
    keep_secret,
    path_at,
    problem_at,
    read_text,
)
from nfrspec.plugins.compliance.hosts import LOGIN, NEW_HOST, PLAYBOOK, PWQUALITY, SSHD, File, Host
from nfrspec.plugins.domains.ciso import checks
from nfrspec.plugins.domains.ciso.checks import PYTHON, BrokenCheck
from nfrspec.plugins.domains.ciso.hosts.inside import runner
from nfrspec.plugins.support.processes.run import (
    Finished,
    left_behind,
    minimal_environment,
    run_program,
)
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox

_SECONDS = 180
_INSIDE = Path("/run/nfrspec")
_SETTINGS = {
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_PIPELINING": "1",
    "ANSIBLE_STDOUT_CALLBACK": "oneline",
}
_LOCAL = f"[rhel9_servers]\nrhel9 ansible_connection=local ansible_python_interpreter={PYTHON}\n"
Line = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Stamps = Mapping[str, str]  # by path: something that differs once the file is changed


@dataclass(frozen=True)
class Run:
    data: Any
    error: str = ""  # why there is no data
    changes: Sequence[Change] = ()


def differences(before: Stamps, after: Stamps) -> list[Change]:
    return [
        Change(
            target=path,
            operation="create" if path not in before else "update" if path in after else "delete",
            intended=False,
            reversible=path in after,
            before=before.get(path, "absent"),
            after=after.get(path, "absent"),
        )
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
    ]


async def start(resources: Resources) -> None:
    if not util.find_spec("ansible"):
        raise InputError("host scenarios need ansible-playbook: pip install 'nfrspec[ansible]'")
    try:
        await Sandbox({}).start(resources)
    except InputError as error:
        # `sandbox: none` is no way out here: the playbook would meet this machine's /etc.
        message = "host scenarios need a working bubblewrap (Linux only); see `nfrspec doctor`"
        raise InputError(message) from error
    resources.engine("ansible-core", metadata.version("ansible-core"))


def _run(finished: Finished, folder: Path) -> Run:
    failures = re.findall(
        r"(?m)^.*(?:ERROR|FAILED|UNREACHABLE).*", finished.stdout + finished.stderr
    )
    try:
        said = failures[0][:300] if failures else finished.stderr
        return Run(checks.collected(PLAYBOOK, replace(finished, stderr=said), folder))
    except BrokenCheck as error:
        return Run(None, str(error))


async def on_generated(playbook: str, hosts: Sequence[Host]) -> list[Run]:
    """The playbook's runs on these hosts, up to the first on which it fails."""
    with TemporaryDirectory(prefix="nfrspec-host-") as temporary:
        etc = Path(temporary, "etc")
        folders = [Path(temporary, f"work-{number}") for number in range(len(hosts))]
        _prepare(etc, folders, playbook)
        ends: list[tuple[int | None, list[Change]]] = []
        async with _runner(etc, folders) as line:
            for host, folder in zip(hosts, folders, strict=True):
                ends.append(await _play(line, host, etc, folder))
                if ends[-1][0] != 0:
                    break
        # Only now is nothing left in the sandbox that could swap a file while it is read.
        runs = []
        for (code, changes), folder in zip(ends, folders, strict=False):
            said = (left_behind(folder / runner.LOG) or b"").decode(errors="replace")
            runs.append(replace(_run(Finished(code, said, "", False), folder), changes=changes))
        return runs


def _prepare(etc: Path, folders: Sequence[Path], playbook: str) -> None:
    etc.mkdir()
    (etc / "alternatives").symlink_to("/run/alternatives")
    if Path("/etc/ld.so.cache").is_file():
        shutil.copy("/etc/ld.so.cache", etc)
    for folder in folders:
        folder.mkdir()
        (folder / PLAYBOOK).write_text(playbook, "utf-8", "replace")
        (folder / "hosts.ini").write_text(_LOCAL)


@asynccontextmanager
async def _runner(etc: Path, folders: Sequence[Path]) -> AsyncIterator[Line]:
    """Start inside/runner.py in a sandbox that has `etc` as its /etc."""
    mounts, env = checks.libraries()
    mounts[_INSIDE] = Path(runner.__file__).parent
    if Path("/etc/alternatives").is_dir():  # Programs such as awk are links through it.
        mounts[Path("/run/alternatives")] = Path("/etc/alternatives")
    env |= {"PYTHONPATH": f"{_INSIDE}:{env['PYTHONPATH']}", "ANSIBLE_LOCAL_TEMP": "/run/ansible"}
    env["ANSIBLE_CONFIG"] = str(_INSIDE / "ansible.cfg")
    lines = asyncio.Queue[Line]()
    server = await asyncio.start_server(lambda *line: lines.put_nowait(line), "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    arguments = ["-i", "hosts.ini", "--extra-vars", "ansible_become=false", PLAYBOOK]
    sandbox = asyncio.create_task(
        Sandbox({}).run(
            [PYTHON, _INSIDE / "runner.py", str(port), *arguments],
            folders[0],
            env=env | _SETTINGS,
            seconds=_SECONDS * (len(folders) + 1),
            ports=[port],
            read_only=mounts,
            writable={Path("/etc"): etc} | {folder: folder for folder in folders},
        )
    )
    called = asyncio.create_task(lines.get())
    try:
        await asyncio.wait([sandbox, called], return_when=asyncio.FIRST_COMPLETED)
        server.close()
        if not called.done():
            raise InfraError(f"Ansible does not start: {sandbox.result().stderr[-300:]}")
        with closing(called.result()[1]):
            yield called.result()
            called.result()[1].write_eof()
            await asyncio.wait([sandbox], timeout=5)
    finally:
        server.close()
        for task in (sandbox, called):
            task.cancel()
        await asyncio.gather(sandbox, called, return_exceptions=True)


async def _play(line: Line, host: Host, etc: Path, folder: Path) -> tuple[int | None, list[Change]]:
    """The exit status, or None if the time ran out, and what was changed."""
    # Whoever runs nfrspec owns the files, and so is this host's root.
    accounts = {
        "/etc/passwd": File(f"root:x:{os.getuid()}:{os.getgid()}:root:{folder}:/bin/sh\n"),
        "/etc/group": File(f"root:x:{os.getgid()}:\n"),
    }

    async def ask(order: str) -> bytes:
        line[1].write(f"{order}\n".encode())
        return await asyncio.wait_for(line[0].readline(), _SECONDS)

    files = {path: astuple(file) for path, file in {**accounts, **host}.items()}
    before = None
    try:
        await ask(json.dumps([str(folder), files]))
        before = _stamps(etc)
        code: int | None = int(await ask(""))
    except TimeoutError:
        code = None
    except (ValueError, OSError):  # The playbook has ended the runner.
        code = 1
    return code, differences(before, _stamps(etc)) if before else []


def _stamps(etc: Path) -> Stamps:
    stamps = {}
    for folder, folders, names in os.walk(etc):
        for name in (*folders, *names):
            facts, path = (
                os.lstat(f"{folder}/{name}"),
                f"/etc{folder.removeprefix(str(etc))}/{name}",
            )
            written = "" if name in folders else f" {facts.st_size} {facts.st_mtime_ns}"
            stamps[path] = f"{facts.st_mode:o}{written}"
    return stamps


_WATCHED = " ".join(["/etc/ssh", "/etc/security", "/etc/passwd", "/etc/group", *NEW_HOST])
_READ = f"{SSHD} {SSHD}.d/* {LOGIN} {PWQUALITY} {PWQUALITY}.d/*"
_SURVEY = f"""
- hosts: all
  gather_facts: false
  tasks:
    - assert:
        that: ansible_play_hosts_all | length == 1
        fail_msg: The inventory must hold one host.
    - shell: find {_WATCHED} -type f -printf '%p\\t%m %U %G %s %T@\\n' || true
      register: stamps
    - shell: for f in {_READ}; do [ ! -s "$f" ] || grep -H '' "$f" || exit; done
      register: texts
    - copy:
        content: "{{{{ [stamps.stdout, texts.stdout] | to_json }}}}"
        dest: {checks.COLLECTED}
      delegate_to: localhost
      vars: {{ansible_become: false}}
"""


class Inventory:
    """The user's own host."""

    def __init__(self, options: Json) -> None:
        self.path = path_at(options, "inventory").absolute()
        self.text = read_text(self.path)
        if self.path.read_bytes().startswith((codecs.BOM_UTF8, codecs.BOM_LE, codecs.BOM_BE)):
            message = "Ansible misreads a byte-order mark; save the inventory as UTF-8 without one"
            raise InputError(problem_at(options, "inventory", message))
        for password in re.findall(r"""ansible_\w*pass\w* *[=:] *["']?([^\s"']+)""", self.text):
            keep_secret(password)
        self.key_path = path_at(options, "key").absolute() if "key" in options else None
        self.key = read_text(self.key_path) if self.key_path else ""
        for line in self.key.splitlines():
            keep_secret("" if line.startswith("-") else line)

    async def run(self, playbook: str) -> Run:
        with TemporaryDirectory(prefix="nfrspec-playbook-") as temporary:
            folder = Path(temporary)
            (folder / PLAYBOOK).write_text(playbook, "utf-8", "replace")
            key = ["--private-key", str(self.key_path)] if self.key_path else []
            passed = {k: os.environ[k] for k in ("HOME", "SSH_AUTH_SOCK") if k in os.environ}
            env = minimal_environment() | passed | checks.libraries()[1] | _SETTINGS
            argv = [str(PYTHON), "-m", "ansible.cli.playbook", "-i", str(self.path), *key, PLAYBOOK]
            return _run(await run_program(argv, env=env, cwd=folder, seconds=_SECONDS), folder)

    async def survey(self) -> tuple[Host, Stamps]:
        """The files that the controls judge. Of the others, such as /etc/shadow, only the mode."""
        run = await self.run(_SURVEY)
        if run.error:
            raise InfraError(f"cannot read the host of {self.path.name}: {run.error}")
        stamps = dict(line.split("\t") for line in run.data[0].splitlines())
        texts: dict[str, str] = {}
        for path, _, text in (line.partition(":") for line in run.data[1].splitlines()):
            texts[path] = f"{texts.get(path, '')}{text}\n"
        host = {p: File(texts.get(p, ""), int(stamp.split()[0], 8)) for p, stamp in stamps.items()}
        return host, stamps
