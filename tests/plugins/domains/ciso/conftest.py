import os

import pytest


@pytest.fixture(autouse=True)
def only_regopy(request, monkeypatch):
    """Tests without the mark `live` find no opa or kyverno, whatever is installed."""
    if not request.node.get_closest_marker("live"):
        monkeypatch.setenv("PATH", os.devnull)
        monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)


@pytest.fixture(params=["regopy", pytest.param("opa", marks=pytest.mark.live)])
def engine(request, program):
    """Runs a test once with each Rego engine, and gives its name."""
    if request.param == "opa":
        program("opa")
    return request.param
