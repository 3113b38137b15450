"""Real model servers on loopback, with a very small model, for tests marked `live`.

    from tests.real_model import llama_server, ollama, small_model  # noqa: F401

Import `small_model` with either server. To use the larger model, define that fixture in the test
module instead, returning `fetch_model("360M")`. Converted models are kept in NFRSPEC_MODEL_CACHE,
by default ~/.cache/nfrspec-tests.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from nfrspec.plugins.support.processes.run import free_port, minimal_environment

WINDOW = 4096
# SmolLM2's own chat template has no tools, so both servers get one that has.
_HOW_TO_CALL = """To call one, reply only with:
<tool_call>
{"name": "tool name", "arguments": {"key": "value"}}
</tool_call>"""
_OLLAMA_TEMPLATE = """<|im_start|>system
{{ .System }}{{ if .Tools }}
You can call these tools:
{{ range .Tools }}{{ json .Function }}
{{ end }}HOW{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
""".replace("HOW", _HOW_TO_CALL)
_LLAMA_TEMPLATE = """{% if tools %}<|im_start|>system
You can call these tools:
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}HOW<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ 'user' if m.role == 'tool' else m.role }}
{{ m.content or '' }}{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}""".replace("HOW", _HOW_TO_CALL)


@dataclass(frozen=True)
class Server:
    url: str  # without /v1
    log: Path
    model: str = "smol"


@pytest.fixture(scope="module")
def small_model():
    return fetch_model("135M")


@pytest.fixture(scope="module")
def ollama(small_model, tmp_path_factory):
    with ollama_with({"smol": small_model}, tmp_path_factory.mktemp("ollama")) as server:
        yield server


@contextmanager
def ollama_with(models, folder):
    """Ollama with these GGUF files, by name. Each is also there as <name>-plain, without tools."""
    with _ollama_server(folder) as (server, create):
        for name, path in models.items():
            base = f"FROM {path}\nPARAMETER stop <|im_end|>\nPARAMETER num_thread 1\n"
            create(name, f'{base}TEMPLATE """{_OLLAMA_TEMPLATE}"""')
            create(f"{name.partition(':')[0]}-plain", base)
        yield server


@pytest.fixture(scope="module")
def llama_server(small_model, tmp_path_factory):
    """It serves its counters at /metrics."""
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    (template := folder / "tools.jinja").write_text(_LLAMA_TEMPLATE)
    argv = [*llama_command(small_model, port), "--chat-template-file", template]
    with _serving(argv, minimal_environment(), port, "/health", folder) as server:
        yield server


def llama_command(model, port):
    options = f"--alias smol --host 127.0.0.1 --port {port} -c {WINDOW} -np 1 -t 1"
    switches = "--jinja --metrics --no-webui --offline"
    return [_program("llama-server"), "-m", str(model), *options.split(), *switches.split()]


def fetch_model(size):
    """The path of SmolLM2-<size>-Instruct as a GGUF file, which Ollama converts it to."""
    cache = Path(os.environ.get("NFRSPEC_MODEL_CACHE") or Path.home() / ".cache" / "nfrspec-tests")
    kept = cache / f"SmolLM2-{size}-Instruct-q8_0.gguf"
    if kept.exists():
        return kept
    _program("ollama")
    hub = pytest.importorskip("huggingface_hub")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        name, folder = f"HuggingFaceTB/SmolLM2-{size}-Instruct", Path(scratch)
        try:
            hub.snapshot_download(
                name,
                local_dir=folder / "weights",
                allow_patterns=["*.json", "model.safetensors", "merges.txt"],
                ignore_patterns=["onnx/*", "runs/*"],
            )
        except Exception as error:  # Its kind depends on the network and on the client's version.
            pytest.skip(f"cannot download {name}: {type(error).__name__}")
        with _ollama_server(folder) as (server, create):
            create("converted", f"FROM {folder / 'weights'}", "-q", "q8_0")
            shown = httpx.post(f"{server.url}/api/show", json={"model": "converted"}).json()
        sources = (line for line in shown["modelfile"].splitlines() if line.startswith("FROM "))
        Path(next(sources).removeprefix("FROM ")).replace(kept)
    return kept


def _program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@contextmanager
def _ollama_server(folder):
    program, port = _program("ollama"), free_port()
    env = minimal_environment() | {
        "HOME": str(folder),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
    }

    def create(name, modelfile, *options):
        (path := folder / "Modelfile").write_text(modelfile)
        argv = [program, "create", name, "-f", path, *options]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr[-1000:]

    with _serving([program, "serve"], env, port, "/api/version", folder) as server:
        yield server, create


@contextmanager
def _serving(argv, env, port, probe, folder):
    server = Server(f"http://127.0.0.1:{port}", folder / "server.log")
    with server.log.open("wb") as log:
        process = subprocess.Popen(argv, env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while not _answers(server.url + probe):
            assert process.poll() is None and time.monotonic() < deadline, server.log.read_text()
            time.sleep(0.2)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
