"""Proxies, authorities and sizes."""

import os
from itertools import repeat
from pathlib import Path

import pytest
from yarl import URL

from nfrspec.api import InputError
from nfrspec.plugins.backends import endpoint
from nfrspec.plugins.backends.network import proxy_for
from nfrspec.plugins.support.processes.run import free_port
from tests.model_server import ModelServer, Raw, delta, events, incident, say, side_by_side

PROXY = "http://proxy.test:3128"
FAR = {"use": "openai", "base_url": "http://model.test/v1", "model": "tiny", "retries": 0}


@pytest.fixture(autouse=True)
def no_proxies(isolated):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


@pytest.mark.parametrize(
    ("address", "exempt", "direct"),
    [
        ("https://api.test", "fd00::/8, [::2], 10.0.0.0/8, <local>,", False),
        ("https://[fd00::1]", "fd00::/8", True),
        ("https://10.1.2.3", "10.0.0.0/8", True),
        ("https://a.corp.test", "*.corp.test", True),
        ("https://corp.test", ".CORP.test", True),
        ("https://notcorp.test", "corp.test", False),
        ("https://corp.test:8443", "corp.test:8443", True),
        ("https://corp.test", "corp.test:8443", False),
        ("https://api.test", "*", True),
        ("https://127.0.0.2", "", True),
    ],
)
def test_which_addresses_take_the_proxy(address, exempt, direct):
    os.environ |= {"HTTPS_PROXY": PROXY, "ALL_PROXY": "socks5://other.test", "NO_PROXY": exempt}
    assert proxy_for(URL(address)) == (None if direct else URL(PROXY))


def test_a_socks_proxy_that_applies_is_named():
    os.environ["ALL_PROXY"] = "socks5://other.test"
    with pytest.raises(InputError, match="ALL_PROXY must be"):
        proxy_for(URL("https://api.test"))


def test_calls_go_through_a_proxy_with_its_password(run, serve):
    proxy = ModelServer(serve, say("RESOLVED"))
    os.environ["HTTP_PROXY"] = proxy.root.replace("//", "//me:secret@")
    assert run(incident(FAR)).row["outcome"] == "passed"
    assert proxy.paths == ["http://model.test/v1/chat/completions"]
    assert proxy.headers[0]["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"


def test_a_dead_proxy_is_blamed_and_its_password_is_not_shown(run):
    address = f"127.0.0.1:{free_port()}"
    os.environ["HTTP_PROXY"] = f"http://me:pw@{address}"
    said = run(incident(FAR), code=3).err
    assert f"the proxy http://{address}" in said and "me:pw" not in said


@pytest.mark.parametrize("name", ["missing.pem", "empty.pem"])
def test_a_wrong_file_of_authorities_is_named(run, name):
    Path("empty.pem").write_text("no certificate")
    os.environ["SSL_CERT_FILE"] = name
    backend = FAR | {"base_url": f"https://127.0.0.1:{free_port()}"}
    assert f"SSL_CERT_FILE names {name}" in run(incident(backend), code=2).err


def test_a_login_in_the_address_is_sent(run, serve):
    model = ModelServer(serve, say("RESOLVED"))
    run(incident(model.backend(base_url=model.url.replace("//", "//me:secret@"), api_key="key")))
    assert model.headers[0].get_all("Authorization") == ["Basic bWU6c2VjcmV0"]


def test_endless_bodies_meet_a_limit(run, serve, monkeypatch):
    monkeypatch.setattr(endpoint, "LARGEST_BODY", 2**20)
    words = events(delta(content="on " * 5000), done=False).parts[0]
    bodies = {
        "error": Raw(repeat(b"no " * 5000), 401),
        "line": Raw(repeat(b"x" * 50_000)),
        "model": Raw(repeat(words)),
    }
    backends = {name: ModelServer(serve, body).backend() for name, body in bodies.items()}
    result = run(side_by_side(backends), code=3)
    assert [row["outcome"] for row in result.rows] == ["infra_error", "infra_error", "limit"]
    assert "answered 401: no no" in result.err and "over the limit of 1 MB" in result.err
