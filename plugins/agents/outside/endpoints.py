"""The addresses through which an outside agent reaches one trial, as variables."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import yaml

from nfrspec.plugins.support.sandbox.view import PACKAGE

# The spellings of OpenAI's and Anthropic's clients, of ITBench's CISO agent and of its SRE agent.
_URL_NAMES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "LLM_BASE_URL", "URL_AGENTS", "URL_TOOLS")
_KEY_NAMES = ("OPENAI_API_KEY", "LLM_API_KEY", "API_KEY_AGENTS", "API_KEY_TOOLS")
_MODEL_NAMES = (
    "OPENAI_MODEL_NAME",
    "ANTHROPIC_MODEL",
    "CODE_GEN_MODEL",
    "MODEL_AGENTS",
    "MODEL_TOOLS",
)
ANTHROPIC = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")
METERED = (*_URL_NAMES, *_KEY_NAMES, *ANTHROPIC)
_COMMAND = """#!/bin/sh
[ "$*" = mcp ] || exec {python} -m nfrspec "$@"
NFRSPEC_MCP_URL={url} NFRSPEC_MCP_TOKEN={token} exec {bare_python} -IS {script}
"""


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(default="", repr=False)
    authority: str = ""  # the certificate to trust, in base 64


def to_tools(url: str, token: str) -> dict[str, str]:
    return {"NFRSPEC_MCP_URL": f"{url}/mcp", "NFRSPEC_MCP_TOKEN": token}


def to_model(url: str, token: str) -> dict[str, str]:
    variables = dict.fromkeys(_URL_NAMES, f"{url}/v1") | dict.fromkeys(_KEY_NAMES, token)
    return variables | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": token}  # It adds /v1.


def model_names(model: str, prefix: str) -> dict[str, str]:
    providers = {"PROVIDER_AGENTS": "openai", "PROVIDER_TOOLS": "openai"}
    return dict.fromkeys(_MODEL_NAMES, model) | {"LLM_MODEL_NAME": prefix + model} | providers


def addresses(variables: Mapping[str, str]) -> dict[str, Address]:
    """The servers that a trial's variables lead to. Ask before the agent can change its files."""
    found = {n: Address(v) for n, v in variables.items() if v.startswith(("http://", "https://"))}
    if "KUBECONFIG" in variables:
        config = yaml.safe_load(Path(variables["KUBECONFIG"]).read_bytes())
        if config.get("clusters"):  # It has one of each.
            cluster, user = (config[f"{key}s"][0][key] for key in ("cluster", "user"))
            authority = cluster.get("certificate-authority-data", "")
            found["KUBECONFIG"] = Address(cluster["server"], user.get("token", ""), authority)
    return found


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def write_command(folder: Path, proxies: Mapping[str, str]) -> Path:
    """Make a folder with a command `nfrspec` whose `mcp` needs no variable and no package.

    MCP clients drop their variables when they start a server, and a sandbox may lack nfrspec.
    """
    folder.mkdir()
    words = {
        "python": sys.executable,
        "bare_python": Path(sys.executable).resolve(),
        "script": shutil.copy(PACKAGE / "base" / "stdio_mcp.py", folder),
        "url": proxies["NFRSPEC_MCP_URL"],
        "token": proxies["NFRSPEC_MCP_TOKEN"],
    }
    command = folder / "nfrspec"
    command.write_text(_COMMAND.format_map({k: shlex.quote(str(v)) for k, v in words.items()}))
    command.chmod(0o700)
    return folder
