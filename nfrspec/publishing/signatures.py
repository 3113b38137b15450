"""Signs a site's list of hashes with an OpenSSH key, and checks such a signature."""

import re
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

from nfrspec.base.errors import InfraError, InputError, Problem
from nfrspec.base.files import MEGABYTE, read_text
from nfrspec.base.programs import find_program

NAMESPACE = "nfrspec"  # A signature that was made for another purpose does not pass for ours.
_PUBLIC_KEY = re.compile(
    r"(?:^|\s)((?:sk-)?(?:ssh|ecdsa)-[\w@.-]+)[ \t]+(AAAA[A-Za-z\d+/=]+)", re.M
)
_GOOD = re.compile(r"with (\S+ key \S+)")


class BadSignature(Exception):
    pass


def sign(file: Path, key: Path) -> None:
    """Writes FILE.sig. ssh-keygen asks for a passphrase itself, or turns to the agent."""
    done = _ssh_keygen("-Y", "sign", "-n", NAMESPACE, "-f", key.absolute(), file.absolute())
    if done.returncode:
        raise InputError(Problem(f"cannot sign with this key: {_complaint(done)}", key))


def public_keys(path: Path) -> list[str]:
    """Those of a `.pub` file, or of a list with one on each line."""
    text = read_text(path, MEGABYTE)
    if "PRIVATE KEY" in text:
        raise InputError(Problem("this is a private key; give the public one, KEY.pub", path))
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    if not (keys := [" ".join(key) for key in _PUBLIC_KEY.findall("\n".join(lines))]):
        message = "no OpenSSH public key here; one starts as in 'ssh-ed25519 AAAA'"
        raise InputError(Problem(message, path))
    return keys


def signer_of(file: Path, signature: Path, keys: list[str]) -> str:
    """The kind and fingerprint of the key that signed. Given `keys`, it must be one of them."""
    about = ("-n", NAMESPACE, "-s", signature.absolute())
    data = file.read_bytes()
    found = _ssh_keygen("-Y", "check-novalidate", *about, data=data)
    if found.returncode or not (key := _GOOD.search(found.stdout.decode(errors="replace"))):
        raise BadSignature(f"is not a signature of this {file.name}")
    if keys:
        with NamedTemporaryFile("w") as allowed:
            allowed.writelines(f"signer {each}\n" for each in keys)
            allowed.flush()
            known = _ssh_keygen(
                "-Y", "verify", "-f", allowed.name, "-I", "signer", *about, data=data
            )
        if known.returncode:
            raise BadSignature(f"was made with another key: the {key[1]}")
    return key[1]


def _ssh_keygen(
    *words: str | Path, data: bytes | None = None
) -> subprocess.CompletedProcess[bytes]:
    if not (program := find_program("ssh-keygen")):
        raise InfraError("signatures need ssh-keygen; install the client of OpenSSH 8.2 or later")
    return subprocess.run([program, *words], input=data, capture_output=True, check=False)


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else f"ssh-keygen exited with status {done.returncode}"
