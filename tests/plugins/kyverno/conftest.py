import os

import pytest


@pytest.fixture(autouse=True)
def built_in_unless_live(request, monkeypatch):
    """An installed `kyverno` takes no part in the tests of the built-in evaluator."""
    if not request.node.get_closest_marker("live"):
        monkeypatch.setenv("PATH", os.devnull)
        monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
