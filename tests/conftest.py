"""The seams through which tests reach nfrspec: its command line, and loopback servers."""

import csv
import json
import os
import re
import shutil
import threading
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from itertools import count
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from nfrspec.base import secrets
from nfrspec.cli import invoke

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, and has no setting against it.
# Its examples would then depend on the tests that ran before.
providers._get_local_constants = lambda: providers._local_constants

SCRIPT_PLUGIN = str(Path(__file__).with_name("script_agent.py"))
ALLOWED_SKIPS = os.environ.get("NFRSPEC_ALLOWED_SKIPS")
_SERVICES = re.compile(r"LLM_|OPENAI_|OLLAMA_|LANGFUSE_|VLLM_|PROMETHEUS_|KUBECONFIG")


@dataclass
class Result:
    code: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def card(self):
        return json.loads((self.folder / "scorecard.json").read_text())

    @property
    def rows(self):
        with (self.folder / "trials.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    @property
    def row(self):
        (only,) = self.rows
        return only

    def events(self, kind):
        lines = (self.folder / "records.jsonl").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event["event"] == kind]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a program that failed to install must not pass for a test that ran."""
    report = yield
    if report.skipped and ALLOWED_SKIPS and item.get_closest_marker("live"):
        lines = Path(ALLOWED_SKIPS).read_text().splitlines()
        reason = report.longrepr[2]
        if not any(line and not line.startswith("#") and line in reason for line in lines):
            report.outcome, report.longrepr = "failed", f"{reason}: not in {ALLOWED_SKIPS}"
    return report


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test starts in an empty folder, and knows none of the developer's services or keys."""
    before = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    for name in filter(_SERVICES.match, before):
        del os.environ[name]
    yield
    os.environ.clear()
    os.environ.update(before)
    secrets._known.clear()


@pytest.fixture
def cli(capsys):
    """Give a command line in this process: `cli("list", "metrics")`."""

    def give(*arguments):
        capsys.readouterr()
        code = invoke([*map(str, arguments), "--debug"])
        return Result(code, *capsys.readouterr())

    return give


@pytest.fixture
def run(cli, tmp_path):
    """Run a spec: a bundled name, a path, YAML text, or a dict of its keys.

    A dict needs no version or name, and may use the agent `script` of script_agent.py.
    """
    numbers = count(1)

    def run_spec(spec, *options, code=0, out=None):
        if isinstance(spec, dict):
            whole = {"version": 1, "name": "test", "plugins": [SCRIPT_PLUGIN]} | spec
            spec = yaml.safe_dump(whole, sort_keys=False)
        if "\n" in str(spec):
            Path("spec.yaml").write_text(dedent(spec))
            spec = "spec.yaml"
        folder = tmp_path / (out or f"run{next(numbers)}")
        result = cli("run", spec, "--out", folder, *options)
        assert result.code == code, result.err
        result.folder = folder
        return result

    return run_spec


@pytest.fixture
def serve():
    """Serve a `BaseHTTPRequestHandler` class on loopback until the test ends; gives its URL."""
    servers = []

    def start(handler):
        quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), quiet))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("NFRSPEC_CORPUS"):
        pytest.skip("NFRSPEC_CORPUS does not name the folder of other people's files")
    return Path(os.environ["NFRSPEC_CORPUS"])


@pytest.fixture(scope="session")
def program():
    """The path of a real program, for a `live` test, which is skipped without it."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not on PATH")
