"""Controls of the CIS Red Hat Enterprise Linux 9 Benchmark 1.0, and the host that they judge."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from posixpath import join


@dataclass(frozen=True)
class File:
    text: str
    mode: int = 0o644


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

    @abstractmethod
    def complies(self, host: Host) -> bool: ...

    @abstractmethod
    def variants(self, host: Host) -> Iterator[tuple[str, Host]]:
        """Hosts like this one that comply or do not, each with a description."""


@dataclass(frozen=True)
class _Mode(HostControl):
    path: str
    most: int

    def complies(self, host: Host) -> bool:
        return self.path in host and not host[self.path].mode & ~self.most

    def variants(self, host: Host) -> Iterator[tuple[str, Host]]:
        # 0404 is a smaller number than 0600, and still lets everyone read.
        for mode in sorted({self.most, self.most & 0o400, self.most | 0o040, 0o404}):
            yield f"mode {mode:04o}", {**host, self.path: replace(host[self.path], mode=mode)}


@dataclass(frozen=True)
class _Setting(HostControl):
    path: str
    key: str
    fits: Callable[[str], bool]
    default: str
    good: str
    bad: str

    def complies(self, host: Host) -> bool:
        if self.path == SSHD:  # The first value wins there, and the last elsewhere.
            entries = list(_sshd_entries(host, SSHD))[::-1]
        else:
            paths = [*_matching(host, f"{self.path}.d/*.conf"), self.path]
            entries = [entry for path in paths for entry in _entries(host, path)]
        return self.fits(dict(entries).get(self.key.lower(), self.default))

    def variants(self, host: Host) -> Iterator[tuple[str, Host]]:
        joint = " = " if self.path == PWQUALITY else " "
        good, bad = (f"{self.key}{joint}{value}" for value in (self.good, self.bad))
        main, early, late = self.path, f"{self.path}.d/10-site.conf", f"{self.path}.d/60-app.conf"
        decoy = bad if self.fits(self.default) else good  # where the default decides
        ignored = f"#{decoy}" + f"\nMatch User backup\n\t{decoy}" * (main == SSHD)
        edits = [{main: f"# {bad}\n{good}"}, {main: bad}, {main: ignored}]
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


def _is_no(value: str) -> bool:
    return value.lower() == "no"


def _between(least: int, most: int) -> Callable[[str], bool]:
    return lambda value: value.isdecimal() and least <= int(value) <= most


def _sshd(
    number: str, title: str, rule: str, fits: Callable[[str], bool], *values: str
) -> _Setting:
    requirement = f"As sshd reads {SSHD} and the files that it includes, outside Match blocks, "
    return _Setting(
        number, title, f"{requirement}{rule}.", "ssh", SSHD, rule.split()[0], fits, *values
    )


def _mode(number: str, path: str, most: int) -> _Mode:
    requirement = f"The mode of {path} has no permission beyond {most:04o}."
    return _Mode(number, f"Strict permissions on {path}", requirement, "permissions", path, most)


CONTROLS: dict[str, HostControl] = {
    control.id: control
    for control in (
        _mode("5.1.2", "/etc/crontab", 0o600),
        _mode("5.2.1", SSHD, 0o600),
        _sshd(
            "5.2.7",
            "No root login",
            "PermitRootLogin is no",
            _is_no,
            "prohibit-password",
            "no",
            "yes",
        ),
        _sshd("5.2.12", "No X11 forwarding", "X11Forwarding is no", _is_no, "no", "no", "yes"),
        _sshd(
            "5.2.16", "Few login tries", "MaxAuthTries is at most 4", _between(0, 4), "6", "4", "10"
        ),
        _Setting(
            "5.5.1",
            "Long passwords",
            f"In {PWQUALITY}.d/*.conf and then {PWQUALITY}, the last minlen is at least 14.",
            "passwords",
            *(PWQUALITY, "minlen", _between(14, 10_000), "8", "14", "9"),
        ),
        _Setting(
            "5.6.1.1",
            "Passwords that expire",
            f"{LOGIN} sets PASS_MAX_DAYS to a number from 1 to 365.",
            "passwords",
            *(LOGIN, "PASS_MAX_DAYS", _between(1, 365), "-1", "365", "1000"),
        ),
        _mode("6.1.5", "/etc/shadow", 0),
    )
}
