"""One trial of an agent that nfrspec does not run itself: its folder, proxies, clock and files."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from nfrspec.api import (
    SUBMIT_FILE,
    Agent,
    InfraError,
    Json,
    ModelMeter,
    Resources,
    Session,
    matches,
    with_teardown,
)
from nfrspec.plugins.agents.outside import endpoints
from nfrspec.plugins.support.processes.run import (
    left_behind,
    minimal_environment,
    scratch_folder,
    tool_path,
)

OPTIONS = {
    "env": {
        "type": "object",
        "additionalProperties": {"type": "string"},
        "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$", "title": "a variable's name"},
        "description": "Variables for the agent. It inherits none but PATH.",
    },
    "outside_access": {
        "type": "string",
        "minLength": 1,
        "description": "A way to act that the agent has and nfrspec cannot see, in your words.",
    },
    "price_per_task": {
        "type": "number",
        "minimum": 0,
        "description": "What the vendor says that one task costs. It is shown as their statement.",
    },
}
_OWN_ACCESS = ("*KUBECONFIG*", "KUBERNETES_*", "K8S_AUTH_*", "SSH_AUTH_SOCK", "HOME")
_SUBMISSION_TRIES = 10


@dataclass(frozen=True)
class Work:
    """What an agent hands in."""

    answer: str
    files: Mapping[str, bytes]


class Stopwatch(ExitStack):
    """Keeps the trial's clock stopped, except while the agent has its goal."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.stop()

    def start(self, cpu_seconds: Callable[[], float] | None = None) -> None:
        self.close()
        self.enter_context(self._session.apart(cpu_seconds))

    def stop(self) -> None:
        self.close()
        self.enter_context(self._session.paused())


@dataclass(frozen=True)
class Turn:
    """All that is ready when the agent's turn comes."""

    session: Session
    folder: Path  # the agent's own
    commands: Path  # holds the command `nfrspec`
    world: Mapping[str, str]  # the scenario's variables
    proxies: Mapping[str, str]  # the variables that lead to the tools and the model
    watch: Stopwatch


class OutsideAgent(Agent):
    backend = "optional"
    contained = False
    model_prefix = ""  # for the model's name in LLM_MODEL_NAME

    def __init__(self, options: Json, env: Mapping[str, str]) -> None:
        self.options, self.env = options, {**env, **options.get("env", {})}
        self.stated_price = options.get("price_per_task")
        own = [name for name in self.env if matches(name, _OWN_ACCESS) and not self.contained]
        self.bypasses = [f"the agent has a {name} of its own" for name in own]
        self.bypasses += filter(None, [options.get("outside_access")])

    @abstractmethod
    async def work(self, turn: Turn, teardown: AsyncExitStack) -> str:
        """Start the watch, give the agent its goal, and return what it says.

        `teardown` is closed after the proxies.
        """

    @asynccontextmanager
    async def briefed(
        self, goal: str, folder: Path, world: Mapping[str, str]
    ) -> AsyncIterator[None]:
        """Surrounds `work` and `collect`. `world` holds the variables of the scenario."""
        yield

    async def collect(self, said: str, folder: Path, names: Sequence[str]) -> Work:
        """The answer, and the files of these names."""
        found = {name: left_behind(folder / name) for name in names}
        return Work(said, {name: data for name, data in found.items() if data is not None})

    async def start(self, resources: Resources) -> None:
        self.resources, self.path = resources, tool_path()
        from nfrspec.plugins.agents.outside import metering, tools  # noqa: F401

        with suppress(ImportError):  # All are loaded now, since that takes a second of someone's.
            import_module(tools.SDK)

    def variables(self, turn: Turn) -> dict[str, str]:
        """All that the agent gets."""
        session = turn.session
        own = {
            "PATH": f"{turn.commands}:{self.path}",
            "HOME": str(turn.folder),
            "NFRSPEC_TRIAL": turn.folder.parent.name,
            "NFRSPEC_GOAL": session.goal.replace("\0", "")[:30_000],  # Variables are limited.
            "NFRSPEC_DELIVERABLES": " ".join(session.deliverables),
        }
        return self.with_env({**own, **turn.world, **turn.proxies})

    def with_env(self, variables: Mapping[str, str]) -> dict[str, str]:
        """These, and the spec's. Nothing in the spec may lead the agent past the meter."""
        metered = {name: variables[name] for name in endpoints.METERED if name in variables}
        return {**minimal_environment(), **variables, **self.env, **metered}

    async def run(self, session: Session) -> str:
        with Stopwatch(session) as watch:
            return await with_teardown(partial(self._trial, session, watch))

    async def _trial(self, session: Session, watch: Stopwatch, teardown: AsyncExitStack) -> str:
        for how in self.bypasses:
            session.gate.bypassed(how)
        try:
            folder = teardown.enter_context(scratch_folder()) / "home"
            folder.mkdir()
            said = await with_teardown(partial(self._turn, session, folder, watch, teardown))
            work = await self.collect(said, folder, session.deliverables)
        except OSError as error:
            raise InfraError(f"cannot set the agent up: {error}") from error
        await _submit(session, work.files)
        return work.answer

    async def _turn(
        self,
        session: Session,
        folder: Path,
        watch: Stopwatch,
        until_collected: AsyncExitStack,
        stack: AsyncExitStack,
    ) -> str:
        """The ways to act close first, so that nothing is done once the watch has stopped."""
        from nfrspec.plugins.agents.outside import metering, tools

        note, contained = self.resources.note, bool(self.contained)
        enter = stack.enter_async_context
        afterwards = await enter(AsyncExitStack())
        proxies: dict[str, str] = {}
        if session.meter:
            model = await enter(metering.served(session.meter, note, contained=contained))
            proxies |= self._to_model(session.meter, model.url, model.token)
        world = await enter(session.connect(folder))
        await until_collected.enter_async_context(self.briefed(session.goal, folder, world))
        mcp = await enter(tools.served(session, note, expected=not (world or contained)))
        proxies |= endpoints.to_tools(mcp.url, mcp.token)
        commands = endpoints.write_command(folder.with_name("bin"), proxies)
        try:
            turn = Turn(session, folder, commands, world, proxies, watch)
            return await self.work(turn, afterwards)
        finally:
            watch.stop()

    def _to_model(self, meter: ModelMeter, url: str, token: str) -> dict[str, str]:
        from nfrspec.plugins.backends.anthropic import Anthropic

        variables = endpoints.to_model(url, token)
        has_own = self.env.keys() & endpoints.ANTHROPIC and not self.contained
        if has_own and not isinstance(meter.backend, Anthropic):  # Then it is for a second model.
            meter.bypassed("the agent has its own way to Anthropic's API")
            variables = {n: v for n, v in variables.items() if n not in endpoints.ANTHROPIC}
        return variables | endpoints.model_names(meter.backend.model, self.model_prefix)


async def _submit(session: Session, files: Mapping[str, bytes]) -> None:
    if not any(tool.name == SUBMIT_FILE for tool in session.gate.tools):
        return
    for name, content in files.items():
        arguments = {"name": name, "content": content.decode(errors="replace")}
        # The agent is gone and cannot try again, so an injected fault must not cost it the file.
        for _ in range(_SUBMISSION_TRIES):
            if (await session.gate.call(SUBMIT_FILE, arguments)).status != "fault":
                break
