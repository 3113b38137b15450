"""`nfrspec mcp`"""

import os

import click

from nfrspec.base.errors import InputError
from nfrspec.base.stdio_mcp import relay


@click.command("mcp")
def command() -> None:
    """Serve a trial's tools over standard input and output, for an outside agent to start."""
    url, token = (os.environ.get(f"NFRSPEC_MCP_{name}") for name in ("URL", "TOKEN"))
    if not url or not token:
        raise InputError(
            "`nfrspec mcp` works only inside a trial: it needs the variables NFRSPEC_MCP_URL and "
            "NFRSPEC_MCP_TOKEN, which an outside agent gets"
        )
    relay(url, token)
