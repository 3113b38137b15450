import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def engines(request, monkeypatch):
    """Only `live` tests find opa. None finds kyverno, which needs seconds for each policy."""
    folders = (
        os.environ["PATH"].split(os.pathsep) if request.node.get_closest_marker("live") else []
    )
    kept = [folder for folder in folders if not Path(folder, "kyverno").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(kept) or os.devnull)
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)


@pytest.fixture(params=["regopy", pytest.param("opa", marks=pytest.mark.live)])
def engine(request, program):
    """Runs a test once with each Rego engine, and gives its name."""
    if request.param == "opa":
        program("opa")
    return request.param
