"""The command line: finds the command, and turns its errors into an exit status."""

import gc
import importlib
import signal
import sys
import traceback
from typing import Any

import click

from nfrspec import __version__
from nfrspec.base.errors import InfraError, InputError, describe, unknown
from nfrspec.base.secrets import learn_environment
from nfrspec.base.terminal import say
from nfrspec.cli.exit_status import Exit

# Each is `command` in the module of its name, which is imported only when it is given.
COMMANDS = {
    "run": "Run a spec, score it and write its scorecard.",
    "validate": "Check specs, rubrics and scenario files without running them.",
    "audit": "Prove that a spec's scenarios can be solved, and cannot be gamed.",
    "init": "Write a commented file to start from, such as a spec or a rubric.",
    "list": "Show the plugins, metrics, scenarios or specs that exist.",
    "score": "Score stored runs again, under any rubric.",
    "show": "Print one trial, whole, to see why it failed.",
    "view": "Browse and search runs in a browser, also while they run.",
    "regrade": "Grade a run's recorded work again, with no model call.",
    "judge": "Have a model answer a rubric's questions about each trial.",
    "compare": "Compare two runs or agents, trial by trial.",
    "analyze": "Compute metrics from other tools' trace files.",
    "publish": "Write a site to hand to stakeholders or a vendor.",
    "verify": "Check that a published site was not altered.",
    "mcp": "Inside a trial, serve its tools over standard input and output.",
    "doctor": "Show which optional programs are present.",
    "tools": "Fetch optional programs.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(unknown("command", cmd_name, COMMANDS))
        command: click.Command = importlib.import_module(f"nfrspec.cli.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nfrspec")
@click.option("--debug", is_flag=True, help="Show a traceback with an error.")
def nfrspec(debug: bool) -> None:
    """Measure AI agents in IT operations, and say how much autonomy each has earned."""


def main() -> None:
    gc.set_threshold(20_000, 20, 50)  # Frequent collections cost a tenth of a large run's time.
    for number in (signal.SIGINT, signal.SIGTERM):  # A shell's `&` would have us ignore the first.
        signal.signal(number, signal.default_int_handler)
    sys.exit(invoke(sys.argv[1:]))


def invoke(arguments: list[str]) -> int:
    """Run one command line. A command returns its `Exit`, or None when it is done."""
    learn_environment()
    try:
        words = [word for word in arguments if word != "--debug"]  # It may stand anywhere.
        status: Any = nfrspec.main(words, prog_name="nfrspec", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        say("Interrupted.")
        return Exit.INTERRUPTED
    except Exception as error:
        if "--debug" in arguments:
            say(traceback.format_exc())
        return _report(error)
    return int(status or Exit.DONE)


def _report(error: Exception) -> Exit:
    if isinstance(error, InputError):
        for problem in error.problems:
            say(f"error: {problem}")
        return Exit.BAD_INPUT
    if isinstance(error, OSError) and error.strerror:
        say(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror}")
    elif isinstance(error, InfraError):
        say(f"error: {error}")
    else:
        say(f"error: {describe(error)}\nA fault in nfrspec or a plugin; --debug shows where.")
    return Exit.INCOMPLETE
