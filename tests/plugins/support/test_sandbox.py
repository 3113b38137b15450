import asyncio
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

import nfrspec
from nfrspec.api import InputError, Resources
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def shell(program, folder):
    program("bwrap")
    return lambda script, **how: asyncio.run(Sandbox({}).run(["sh", "-c", script], folder, **how))


@pytest.mark.live
def test_a_script_sees_its_folder_and_nothing_private(shell, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SOME_KEY", "private")
    (tmp_path / "records.jsonl").touch()
    bundled = Path(nfrspec.__file__).parent / "specs" / "incident-replay.yaml"
    hidden = [tmp_path / "records.jsonl", bundled, bundled.resolve()]
    done = shell(f'ls {" ".join(map(str, hidden))}; echo "$HOME$SOME_KEY" > out; exit 3')
    assert (done.code, done.stdout) == (3, "")
    assert (folder / "out").read_text() == f"{folder}\n"


@pytest.mark.live
def test_the_package_stays_hidden_inside_a_folder_that_is_shown(shell):
    checkout = Path(nfrspec.__file__).parent.parent
    done = shell("cd /code && find nfrspec specs -type f", read_only={Path("/code"): checkout})
    assert (done.code, done.stdout) == (0, "")


@pytest.mark.live
def test_extra_folders_are_read_only_or_writable(shell, tmp_path):
    for name in ("ro", "rw"):
        (tmp_path / name).mkdir()
    (tmp_path / "ro" / "a").write_text("text")
    shell(
        "cp /data/a /etc/ssh/b; touch /data/c",
        read_only={Path("/data"): tmp_path / "ro"},
        writable={Path("/etc/ssh"): tmp_path / "rw"},
    )
    assert (tmp_path / "rw" / "b").read_text() == "text"
    assert not (tmp_path / "ro" / "c").exists()


@pytest.mark.live
def test_a_program_that_is_asked_for_works_wherever_it_is_installed(shell, program):
    program("jq")
    assert shell("jq -n 1+1", programs=["jq", "not-installed"]).stdout == "2\n"


@pytest.mark.live
def test_a_virtual_environment_works_once_it_is_shown(shell):
    prefix = Path(sys.prefix)
    assert shell(f"{sys.executable} -c 'print(1)'", read_only={prefix: prefix}).stdout == "1\n"


@pytest.mark.live
def test_only_the_relayed_port_can_be_reached(shell, serve):
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"x" * 300_000)

    own, other = serve(Hello), serve(Hello)
    fetch = "import sys, urllib.request as r; print(len(r.urlopen(sys.argv[1]).read()))"
    python = Path(sys.executable).resolve()
    script = f"for url in {own} {other} {own}; do {python} -c '{fetch}' $url || echo no; done"
    done = shell(script, ports=[int(own.rpartition(":")[2])])
    assert done.stdout.split() == ["300000", "no", "300000"]


def test_a_run_is_refused_when_bubblewrap_is_missing_or_cannot_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"need bubblewrap.*sandbox: none"):
        asyncio.run(Sandbox({}).start(Resources(print)))
    Path("bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    Path("bwrap").chmod(0o755)
    with pytest.raises(InputError, match=r"bwrap: No permissions.*sandbox: none"):
        asyncio.run(Sandbox({}).start(Resources(print)))


def test_none_runs_the_script_plainly_and_says_so(folder):
    sandbox, notes = Sandbox({"sandbox": "none"}), []
    os.environ["SOME_KEY"] = "private"
    asyncio.run(sandbox.start(Resources(notes.append)))
    done = asyncio.run(sandbox.run(["sh", "-c", 'echo "$A$SOME_KEY"'], folder, env={"A": "a"}))
    assert done.stdout == "a\n"
    assert "without a sandbox" in notes[0].text
