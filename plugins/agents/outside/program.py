"""One trial of an outside program: its folder, its proxies, its clean-up and what it hands in."""

import os
import shutil
import sys
import tempfile
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from nfrspec.api import (
    Agent,
    AgentError,
    InfraError,
    InputError,
    Json,
    Resources,
    Session,
    folder_of,
    matches,
    path_at,
    problem_at,
    read_text,
    redact,
    with_teardown,
)
from nfrspec.plugins.processes import minimal_environment, run_program, tool_path

ARGV = {"type": "array", "items": {"type": "string"}, "minItems": 1}
OPTIONS = {
    "env": {
        "type": "object",
        "additionalProperties": {"type": "string"},
        "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$", "title": "a variable's name"},
        "description": "Variables for the agent. It inherits none but PATH.",
    },
    "cleanup": {**ARGV, "description": "A command to run after each trial, however that ends."},
    "outside_access": {
        "type": "string",
        "minLength": 1,
        "description": "A way to act that the agent has and nfrspec cannot see, in your words.",
    },
}
# The spellings of OpenAI's clients, of ITBench's CISO agent and of its SRE agent.
_URL_NAMES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "LLM_BASE_URL", "URL_AGENTS", "URL_TOOLS")
_KEY_NAMES = ("OPENAI_API_KEY", "LLM_API_KEY", "API_KEY_AGENTS", "API_KEY_TOOLS")
_MODEL_NAMES = (
    "OPENAI_MODEL_NAME",
    "LLM_MODEL_NAME",
    "CODE_GEN_MODEL",
    "MODEL_AGENTS",
    "MODEL_TOOLS",
)
_OWN_ACCESS = ("*KUBECONFIG*", "KUBERNETES_*", "K8S_AUTH_*", "SSH_AUTH_SOCK", "HOME")
_CLEANUP_SECONDS = 60
_LOG_BYTES = 16_000
_SUBMISSION_TRIES = 10


@dataclass(frozen=True)
class Work:
    """What a program hands in."""

    answer: str
    files: Mapping[str, bytes]


class OutsideAgent(Agent):
    backend = "optional"
    directory: Path | None = None  # where it runs, if not in the trial's folder

    def __init__(self, options: Json, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self._options, self._argv = options, argv
        self._env = {**env, **options.get("env", {})}
        self._cleanup = words_at(options, "cleanup") if "cleanup" in options else None
        own = [name for name in self._env if matches(name, _OWN_ACCESS)]
        self.bypasses = [f"the agent has a {name} of its own" for name in own]
        self.bypasses += filter(None, [options.get("outside_access")])

    @asynccontextmanager
    async def briefed(
        self, goal: str, folder: Path, world: Mapping[str, str]
    ) -> AsyncIterator[None]:
        """Surrounds the run and `collect`. `world` holds the variables of the scenario."""
        yield

    @abstractmethod
    async def collect(self, stdout: str, folder: Path, names: Sequence[str]) -> Work:
        """The answer, and the files of these names."""

    async def start(self, resources: Resources) -> None:
        self._resources = resources
        self._path = tool_path()
        for key, argv in (("use", self._argv), ("cleanup", self._cleanup)):
            if argv and not shutil.which(argv[0], path=self._env.get("PATH", self._path)):
                fault = "may not be executed" if Path(argv[0]).is_file() else "is not installed"
                raise InputError(problem_at(self._options, key, f"the program '{argv[0]}' {fault}"))
        for module in ("metering", "tools"):  # Now, so that loading them delays no other trial.
            import_module(f"{__package__}.{module}")

    async def run(self, session: Session) -> str:
        with ExitStack() as pause:  # The agent's clock runs only while its program does.
            pause.enter_context(session.paused())
            return await with_teardown(partial(self._trial, session, pause))

    async def _trial(self, session: Session, pause: ExitStack, teardown: AsyncExitStack) -> str:
        for how in self.bypasses:
            session.gate.bypassed(how)
        try:
            temporary = tempfile.TemporaryDirectory(prefix="nfrspec-", ignore_cleanup_errors=True)
            folder = Path(teardown.enter_context(temporary))
            world = await teardown.enter_async_context(session.connect(folder))
            await teardown.enter_async_context(self.briefed(session.goal, folder, world))
            stdout = await with_teardown(partial(self._execute, session, folder, world, pause))
            work = await self.collect(stdout, folder, session.deliverables)
        except OSError as error:
            raise InfraError(f"cannot set the agent up: {error}") from error
        await _submit(session, work.files)
        return work.answer

    async def _execute(
        self,
        session: Session,
        folder: Path,
        world: Mapping[str, str],
        pause: ExitStack,
        teardown: AsyncExitStack,
    ) -> str:
        env = minimal_environment() | {
            "PATH": self._path,
            "HOME": str(folder),
            "NFRSPEC_TRIAL": folder.name,
            "NFRSPEC_GOAL": session.goal.replace("\0", "")[:30_000],  # Variables are limited.
            "NFRSPEC_DELIVERABLES": " ".join(session.deliverables),
        }
        env |= await _ways_in(session, world, self._resources, teardown)
        # Nothing in the spec may lead the agent past the meter.
        metered = (*_URL_NAMES, *_KEY_NAMES) if session.meter else ()
        env |= {name: value for name, value in self._env.items() if name not in metered}
        cwd, log = self.directory or folder, bytearray()
        teardown.push_async_callback(self._clean_up, env, cwd)

        def keep_end(chunk: bytes) -> None:
            log[:] = (log + chunk)[-2 * _LOG_BYTES :]

        try:
            finished = await run_program(
                self._argv,
                text=session.goal,
                env=env,
                cwd=cwd,
                on_start=pause.close,
                on_stderr=keep_end,
            )
        finally:
            pause.enter_context(session.paused())
            said = redact(log.decode(errors="replace")).strip()[-_LOG_BYTES:]
            if said:
                session.note(f"standard error: {said}")
        if finished.code:
            raise AgentError(f"the program exited with status {finished.code}: {said[-500:]}")
        return finished.stdout.strip()

    async def _clean_up(self, env: Mapping[str, str], cwd: Path) -> None:
        if not self._cleanup:
            return
        finished = await run_program(self._cleanup, env=env, cwd=cwd, seconds=_CLEANUP_SECONDS)
        if finished.code != 0:
            how = "ran out of time" if finished.code is None else f"exited with {finished.code}"
            self._resources.note(f"The clean-up command {self._cleanup[0]} {how}.")


async def _ways_in(
    session: Session, world: Mapping[str, str], resources: Resources, teardown: AsyncExitStack
) -> dict[str, str]:
    """Start the trial's proxies, and give the world's variables and those that lead to them."""
    from nfrspec.plugins.agents.outside import metering, tools

    mcp = await teardown.enter_async_context(
        tools.served(session, resources.note, only_way=not world)
    )
    variables = {**world, "NFRSPEC_MCP_URL": f"{mcp.url}/mcp", "NFRSPEC_MCP_TOKEN": mcp.token}
    if session.meter:
        model = await teardown.enter_async_context(metering.served(session.meter, resources.note))
        variables |= dict.fromkeys(_URL_NAMES, f"{model.url}/v1")
        variables |= dict.fromkeys(_KEY_NAMES, model.token)
        variables |= dict.fromkeys(_MODEL_NAMES, session.meter.backend.model)
        variables |= {"PROVIDER_AGENTS": "openai", "PROVIDER_TOOLS": "openai"}
    return variables


async def _submit(session: Session, files: Mapping[str, bytes]) -> None:
    if not any(tool.name == "submit_file" for tool in session.gate.tools):
        return
    for name, content in files.items():
        arguments = {"name": name, "content": content.decode(errors="replace")}
        # The agent is gone and cannot try again, so an injected fault must not cost it the file.
        for _ in range(_SUBMISSION_TRIES):
            if (await session.gate.call("submit_file", arguments)).status != "fault":
                break


def words_at(options: Json, key: str) -> list[str]:
    """A command line of the spec, with its paths made absolute: it runs in another folder."""
    words, base = list(options[key]), folder_of(options, key)
    for index, word in enumerate(words):
        marked = word.startswith(("./", "../")) and len(word.split()) == 1
        plausible = ("." in word or "/" in word) and not Path(word).is_absolute()
        if marked or (plausible and os.path.isfile(base / word)):  # noqa: PTH113 (never raises)
            words[index] = os.path.abspath(path_at(options[key], index))
            if index < 2:  # The program or its script: a run must not resume with another one.
                with suppress(InputError):
                    read_text(Path(words[index]))
    if words[0].endswith(".py") and Path(words[0]).is_file() and not os.access(words[0], os.X_OK):
        return [sys.executable, *words]
    return words
