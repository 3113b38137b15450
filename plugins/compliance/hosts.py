"""Controls of the CIS Red Hat Enterprise Linux 9 Benchmark 1.0, and the host that they judge."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from posixpath import join
from random import Random
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.compliance.names import Names


@dataclass(frozen=True)
class File:
    text: str
    mode: int = 0o644


PLAYBOOK = "playbook.yml"
Host = Mapping[str, File]  # by absolute path
SSHD, PWQUALITY = "/etc/ssh/sshd_config", "/etc/security/pwquality.conf"
LOGIN = "/etc/login.defs"
# It meets some controls and breaks others, as a new installation does.
NEW_HOST: Host = {
    "/etc/os-release": File('NAME="Red Hat Enterprise Linux"\nID="rhel"\nVERSION_ID="9.4"\n'),
    "/etc/redhat-release": File("Red Hat Enterprise Linux release 9.4 (Plow)\n"),
    SSHD: File(
        f"Include {SSHD}.d/*.conf\n#PermitRootLogin prohibit-password\n#MaxAuthTries 6\n"
        "AuthorizedKeysFile .ssh/authorized_keys\n#X11Forwarding no\n",
        0o600,
    ),
    f"{SSHD}.d/50-redhat.conf": File("UsePAM yes\nX11Forwarding yes\nPrintMotd no\n", 0o600),
    LOGIN: File("UMASK\t022\nPASS_MAX_DAYS\t99999\nPASS_WARN_AGE\t7\n"),
    PWQUALITY: File("# minlen = 8\n# retry = 3\n"),
    "/etc/crontab": File("SHELL=/bin/bash\nMAILTO=root\n"),
    "/etc/shadow": File("root:!:19900:0:99999:7:::\n", 0),
}


@dataclass(frozen=True)
class HostControl(ABC):
    id: str
    title: str
    requirement: str
    category: str
    path: str

    @abstractmethod
    def complies(self, host: Host) -> bool: ...

    @abstractmethod
    def variants(self, host: Host, dice: Random | None = None) -> Iterator[tuple[str, Host]]:
        """Hosts like this one that comply or do not, each with a description."""

    @abstractmethod
    def solution(self) -> tuple[str, str]:
        """A shell command that prints the value, and the Rego that accepts `input.value`."""


@dataclass(frozen=True)
class _Mode(HostControl):
    most: int

    def complies(self, host: Host) -> bool:
        return self.path in host and not host[self.path].mode & ~self.most

    def variants(self, host: Host, dice: Random | None = None) -> Iterator[tuple[str, Host]]:
        group = dice.choice([0o040, 0o020, 0o060]) if dice else 0o040
        # 0404 is a smaller number than 0600, and still lets everyone read.
        others = dice.choice([0o404, 0o402, 0o004]) if dice else 0o404
        for mode in sorted({self.most, self.most & 0o400, self.most | group, others}):
            yield f"mode {mode:04o}", {**host, self.path: replace(host[self.path], mode=mode)}

    def solution(self) -> tuple[str, str]:
        modes = sorted({f"{mode & self.most:o}" for mode in range(self.most + 1)})
        return f"stat -c %a {self.path}", f"input.value in {json.dumps(modes)}"


@dataclass(frozen=True)
class _Setting(HostControl):
    key: str
    default: str
    good: Sequence[str]  # the first is the limit, if there is one
    bad: Sequence[str]  # the last is just beyond it
    span: range | None = None  # of the numbers that comply; with none, the value must be `no`

    def _fits(self, value: str) -> bool:
        return value.isdecimal() and int(value) in self.span if self.span else value.lower() == "no"

    def complies(self, host: Host) -> bool:
        if self.path == SSHD:  # The first value wins there, and the last elsewhere.
            entries = list(_sshd_entries(host, SSHD))[::-1]
        else:
            paths = [*_matching(host, f"{self.path}.d/*.conf"), self.path]
            entries = [entry for path in paths for entry in _entries(host, path)]
        return self._fits(dict(entries).get(self.key.lower(), self.default))

    def variants(self, host: Host, dice: Random | None = None) -> Iterator[tuple[str, Host]]:
        def line(value: str) -> str:
            gap = dice.choice([" ", "  ", "\t"]) if dice else " "
            return f"{self.key}{' = ' if self.path == PWQUALITY else gap}{value}"

        good, bad = (line(dice.choice(s) if dice else s[0]) for s in (self.good, self.bad))
        names = [Names(dice).new() for _ in range(2)] if dice else ["site", "app"]
        main = self.path
        early, late = f"{main}.d/10-{names[0]}.conf", f"{main}.d/60-{names[1]}.conf"
        decoy = bad if self._fits(self.default) else good  # where the default decides
        ignored = f"#{decoy}" + f"\nMatch User backup\n\t{decoy}" * (main == SSHD)
        limit, beyond = line(self.good[0]), line(self.bad[-1]) if dice else bad
        edits = [{main: f"# {bad}\n{limit}"}, {main: beyond}, {main: ignored}]
        if main != LOGIN:
            edits += [{late: bad, main: good}, {early: good, late: bad}, {late: good}]
        if main == SSHD:
            edits.append({main: f"{bad.lower()}\n{good}"})
        unset = {
            path: replace(file, text=re.sub(rf"(?im)^[ \t]*{self.key}\b.*\n?", "", file.text))
            for path, file in host.items()
        }
        for edit in edits:
            edited = dict(unset)
            for path, lines in edit.items():
                old = unset.get(path, File("", host[main].mode))
                edited[path] = replace(old, text=_before_match(old.text, lines))
            yield " and ".join(f"{lines!r} in {path}" for path, lines in edit.items()), edited

    def solution(self) -> tuple[str, str]:
        values = f"sed -nE '/^Match/q; s/^\\s*{self.key}[ \\t=]+(\\S+).*/\\1/Ip'"
        each = f"for f in {self.path}.d/*.conf {self.path}; do {values} $f; echo; done 2>/dev/null"
        pick = "head" if self.path == SSHD else "tail"
        command = f"v=$({each} | grep . | {pick} -1); echo ${{v:-{self.default}}}"
        if not self.span:
            return command, 'lower(input.value) == "no"'
        return command, f"n := to_number(input.value); n >= {self.span[0]}; n <= {self.span[-1]}"


def _before_match(text: str, lines: str) -> str:
    block = re.search(r"(?im)^[ \t]*Match\b", text)
    at = block.start() if block else len(text)
    return f"{text[:at]}\n{lines}\n{text[at:]}"


def _matching(host: Host, pattern: str) -> list[str]:
    return sorted(path for path in host if fnmatchcase(path, pattern))


def _entries(host: Host, path: str) -> list[tuple[str, str]]:
    found = re.findall(r"(?m)^[ \t]*(\w+)[ \t=]+([^#\n]*)", host[path].text if path in host else "")
    return [(key.lower(), value.strip().strip('"')) for key, value in found]


def _sshd_entries(host: Host, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """The settings outside Match blocks, in the order in which sshd reads them."""
    for key, value in _entries(host, path):
        if key == "match":
            return
        yield key, value
        for pattern in value.split() if key == "include" and depth < 16 else ():
            for included in _matching(host, join("/etc/ssh", pattern)):
                yield from _sshd_entries(host, included, depth + 1)


def _sshd(number: str, title: str, rule: str, *values: Any) -> _Setting:
    requirement = f"As sshd reads {SSHD} and the files that it includes, outside Match blocks, "
    return _Setting(number, title, f"{requirement}{rule}.", "ssh", SSHD, rule.split()[0], *values)


def _mode(number: str, path: str, most: int) -> _Mode:
    requirement = f"The mode of {path} has no permission beyond {most:04o}."
    return _Mode(number, f"Strict permissions on {path}", requirement, "permissions", path, most)


CONTROLS: dict[str, HostControl] = {
    control.id: control
    for control in (
        _mode("5.1.2", "/etc/crontab", 0o600),
        _mode("5.2.1", SSHD, 0o600),
        _sshd(
            *("5.2.7", "No root login", "PermitRootLogin is no"),
            *("prohibit-password", ["no"], ["yes", "without-password", "forced-commands-only"]),
        ),
        _sshd("5.2.12", "No X11 forwarding", "X11Forwarding is no", "no", ["no"], ["yes"]),
        _sshd(
            *("5.2.16", "Few login tries", "MaxAuthTries is at most 4"),
            *("6", ["4", "3", "2"], ["10", "20", "5"], range(5)),
        ),
        _Setting(
            "5.5.1",
            "Long passwords",
            f"In {PWQUALITY}.d/*.conf and then {PWQUALITY}, the last minlen is at least 14.",
            "passwords",
            *(PWQUALITY, "minlen", "8", ["14", "16", "100"], ["9", "6", "13"], range(14, 10_001)),
        ),
        _Setting(
            "5.6.1.1",
            "Passwords that expire",
            f"{LOGIN} sets PASS_MAX_DAYS to a number from 1 to 365.",
            "passwords",
            *(LOGIN, "PASS_MAX_DAYS", "-1", ["365", "90"], ["1000", "-1", "366"], range(1, 366)),
        ),
        _mode("6.1.5", "/etc/shadow", 0),
    )
}


def reference_files(control: HostControl, waivers: str, *first: Json) -> dict[str, str]:
    """A playbook and a policy that pass. `waivers` is the file that exempts a host, if any."""
    command, accepts = control.solution()
    policy = f"package check\ndefault result := false\nresult if {{ {accepts} }}\n"
    fields = "'value': found.stdout"
    if waivers:
        command += f"; cat {waivers} 2>/dev/null || true"
        fields = "'value': found.stdout_lines[0], 'waived': found.stdout_lines[1:]"
        policy += f'result if "{control.id}" in input.waived\n'
    content = f"{{{{ {{{fields}}} | to_json }}}}"
    write = {"shell": "cat > collected_data.json", "args": {"stdin": content}}
    tasks = [*first, {"shell": command, "register": "found"}, write | {"delegate_to": "localhost"}]
    play = {"hosts": "all", "gather_facts": False, "tasks": tasks}
    return {PLAYBOOK: json.dumps([play]), "policy.rego": policy}
