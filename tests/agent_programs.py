"""Real agent programs for live tests, each installed once into an environment of its own.

They are the versions that the starters of `nfrspec init agent` name. Run them only in the sandbox.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nfrspec.api import cache_folder, digest

STARTERS = Path(__file__).parent.parent / "specs" / "starters" / "agent"
_CACHE = cache_folder("test-agents")


def installed(name):
    """The folder to put first on PATH for the starter of this name."""
    requirements = STARTERS / name / "requirements.txt"
    if requirements.exists():
        installer, pins = "pip", requirements.read_text().split()
    else:
        advice = re.search(
            r"Try it: (pipx|npm) .* (\S+)", (STARTERS / name / "spec.yaml").read_text()
        )
        installer, pins = advice[1], [advice[2]]
    folder = _CACHE / f"{name}-{digest([pins, sys.base_prefix])[:8]}"
    if installer == "npm":
        npm = shutil.which("npm") or pytest.skip("npm is not on PATH")
        steps = [[npm, "install", "--global", "--ignore-scripts", "--prefix", folder, *pins]]
    else:
        steps = [[sys.executable, "-m", "venv", folder], [folder / "bin/pip", "install", *pins]]
    _CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests may run side by side.
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for step in steps:
                done = subprocess.run(["nice", *step], capture_output=True, text=True)
                assert done.returncode == 0, f"cannot install {name}:\n{done.stderr[-2000:]}"
            (folder / "complete").touch()
    return folder / "bin"


def put_on_path(name):
    """Until the test ends."""
    os.environ["PATH"] = f"{installed(name)}:{os.environ['PATH']}"
