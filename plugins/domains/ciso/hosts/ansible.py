"""Runs a playbook: on a generated host under bubblewrap, or on the user's own."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
    read_text,
)
from nfrspec.plugins.domains.ciso import checks
from nfrspec.plugins.domains.ciso.checks import PYTHON, BrokenCheck
from nfrspec.plugins.domains.ciso.hosts.controls import LOGIN, NEW_HOST, PWQUALITY, SSHD, File, Host
from nfrspec.plugins.processes import Finished, minimal_environment, run_program
from nfrspec.plugins.sandbox import Sandbox

PLAYBOOK = "playbook.yml"
_SECONDS = 180
_COMMAND = (PYTHON, "-m", "ansible.cli.playbook", "--inventory")
_SETTINGS = {
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_PIPELINING": "1",
    "ANSIBLE_STDOUT_CALLBACK": "oneline",
}
_LOCAL = f"[rhel9_servers]\nrhel9 ansible_connection=local ansible_python_interpreter={PYTHON}\n"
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


async def on_generated(playbook: str, host: Host) -> Run:
    with TemporaryDirectory(prefix="nfrspec-host-") as temporary:
        etc, folder = Path(temporary, "etc"), Path(temporary, "work")
        _generate(host, etc)
        folder.mkdir()
        (folder / PLAYBOOK).write_text(playbook, "utf-8", "replace")
        (folder / "hosts.ini").write_text(_LOCAL)
        mounts, env = checks.libraries()
        if Path("/etc/alternatives").is_dir():  # Programs such as awk are links through it.
            mounts[Path("/run/alternatives")] = Path("/etc/alternatives")
        before = _stamps(etc)
        finished = await Sandbox({}).run(
            [*_COMMAND, "hosts.ini", "--extra-vars", "ansible_become=false", PLAYBOOK],
            folder,
            env=env | _SETTINGS,
            seconds=_SECONDS,
            read_only=mounts,
            writable={Path("/etc"): etc},
        )
        return replace(_run(finished, folder), changes=differences(before, _stamps(etc)))


def _generate(host: Host, etc: Path) -> None:
    # Whoever runs nfrspec owns the files, and so is this host's root.
    accounts = {
        "/etc/passwd": File(f"root:x:{os.getuid()}:{os.getgid()}:root:{etc.parent}/work:/bin/sh\n"),
        "/etc/group": File(f"root:x:{os.getgid()}:\n"),
    }
    (etc / "security/pwquality.conf.d").mkdir(parents=True)
    for name, file in {**accounts, **host}.items():
        path = etc / name.removeprefix("/etc/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file.text, "utf-8")
        path.chmod(file.mode)
        os.utime(path, (0, 0))  # so that any write shows, however coarse the clock
    (etc / "alternatives").symlink_to("/run/alternatives")
    if Path("/etc/ld.so.cache").is_file():
        shutil.copy("/etc/ld.so.cache", etc)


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
            argv: list[str | Path] = [*_COMMAND, self.path, *key, PLAYBOOK]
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
