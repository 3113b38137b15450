"""Runs a Rego policy on JSON documents: with `opa` if it is found, else with regopy."""

import asyncio
import json
import re
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib import metadata, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nfrspec.api import InfraError, Resources, Ungraded, digest, find_program
from nfrspec.plugins.compliance.rego_limits import FORBIDDEN, calls, regopy_doubt, with_new_sets
from nfrspec.plugins.support.processes.run import Finished, run_program
from nfrspec.plugins.support.recent import Recent

CPU_SECONDS = 10
_BYTES = 1024**3
# One process judges every document, and the policy sees one at a time.
_QUERY = "[found | doc := input[_]; found := [r | r := data.check.result with input as doc]]"


class InvalidPolicy(Exception):
    """The policy does not compile, stops with an error or hangs. Its author's failure."""


class Rego(ABC):
    name: str
    version: str
    _memory_limit = ""

    def __init__(self, cpu_seconds: int) -> None:
        self._cpu_seconds = cpu_seconds
        self._answers = Recent[list[Any]](256)

    async def results(self, policy: str, documents: Sequence[Any]) -> list[Any]:
        """`data.check.result` with each document as `input`, or None where it is undefined.

        Raises `InvalidPolicy` for the policy's faults, and `Ungraded` for the engine's limits.
        """
        if forbidden := sorted(calls(policy) & FORBIDDEN):
            raise InvalidPolicy(f"a policy may not call {forbidden[0]}")
        key = await asyncio.to_thread(digest, [policy, documents])
        return await self._answers.get(key, partial(self._evaluate, policy, list(documents)))

    @abstractmethod
    async def _evaluate(self, policy: str, documents: list[Any]) -> list[Any]: ...

    async def _confined(self, argv: Sequence[str], data: Any, cwd: Path | None = None) -> Finished:
        """Run with no environment. The limit is on CPU time, so a busy machine fails no policy."""
        limits = f'ulimit -c 0; ulimit -t {self._cpu_seconds}; {self._memory_limit} exec "$@"'
        finished = await run_program(
            ["/bin/sh", "-c", limits, "sh", *argv],
            text=json.dumps(data, ensure_ascii=False),
            env={},
            cwd=cwd,
            seconds=30 * self._cpu_seconds,
        )
        ended = finished.code in (None, 128 + signal.SIGKILL, 128 + signal.SIGXCPU)
        if ended or finished.cut or "out of memory" in finished.stderr:
            raise InvalidPolicy(f"it needs over {self._cpu_seconds} s of CPU, or too much memory")
        return finished


class Opa(Rego):
    name = "opa"
    _memory_limit = f"ulimit -d {_BYTES // 1024};"

    def __init__(self, program: str, version: str, capabilities: Path, cpu_seconds: int) -> None:
        super().__init__(cpu_seconds)
        self.version = version
        self._argv = [program, "eval", "--capabilities", str(capabilities), "--stdin-input"]

    async def _evaluate(self, policy: str, documents: list[Any]) -> list[Any]:
        with TemporaryDirectory(prefix="nfrspec-rego-") as name:
            Path(name, "policy.rego").write_text(policy, "utf-8", "replace")
            reply = await self._ask(Path(name), documents)
            if _unparsed(reply):  # Many models still write the syntax from before OPA 1.0.
                older = await self._ask(Path(name), documents, "--v0-compatible")
                reply = reply if _unparsed(older) else older
        if errors := reply.get("errors"):
            line = errors[0].get("location", {}).get("row")
            raise InvalidPolicy((f"line {line}: " if line else "") + errors[0]["message"])
        return [next(iter(found), None) for found in reply["result"][0]["expressions"][0]["value"]]

    async def _ask(self, folder: Path, documents: list[Any], *flags: str) -> Any:
        argv = [*self._argv, *flags, "--data", "policy.rego", _QUERY]
        finished = await self._confined(argv, documents, folder)
        try:
            return json.loads(finished.stdout)
        except ValueError:
            raise InfraError(f"opa broke: {finished.stderr[-500:] or 'no answer'}") from None


def _unparsed(reply: Any) -> bool:
    return any(error.get("code") == "rego_parse_error" for error in reply.get("errors", ()))


class Regopy(Rego):
    name = "regopy"

    def __init__(self, cpu_seconds: int) -> None:
        super().__init__(cpu_seconds)
        package = util.find_spec("regopy")
        if not package or not package.origin:
            raise InfraError("there is no Rego engine: install opa, or pip install regopy")
        self.version = metadata.version("regopy")
        worker = Path(__file__).with_name("regopy_worker.py")
        self._argv = [sys.executable, "-ISB", str(worker), str(Path(package.origin).parents[1])]

    async def _evaluate(self, policy: str, documents: list[Any]) -> list[Any]:
        policy = with_new_sets(policy)
        if doubt := regopy_doubt(policy):
            raise _ungraded(f"may differ from opa on {doubt}")
        finished = await self._confined(self._argv, [policy, documents, _BYTES])
        if finished.code and finished.code > 128:
            raise _ungraded("crashed on this policy")
        if finished.code:
            raise InfraError(f"regopy broke: {finished.stderr[-500:]}")
        reply = json.loads(finished.stdout)
        if "invalid" in reply:
            raise InvalidPolicy(reply["invalid"])
        if len(reply["results"]) < len(documents):
            raise _ungraded("stopped with an error, where opa may go on")
        return list(reply["results"])


def _ungraded(why: str) -> Ungraded:
    return Ungraded(f"regopy {why}; install opa (`nfrspec tools install opa`) to grade this policy")


def rego_caveat() -> str:
    """For `Scenario.caveat`, where the agent writes Rego."""
    if find_program("opa"):
        return ""
    return (
        "opa is not installed, and regopy cannot judge all Rego, such as `not` inside `every` or a"
        " call of `max`. To mend it: pip install 'nfrspec[tools]' && nfrspec tools install opa"
    )


@asynccontextmanager
async def open_rego(cpu_seconds: int = CPU_SECONDS) -> AsyncIterator[Rego]:
    program = find_program("opa")
    if not program:
        yield Regopy(cpu_seconds)
        return
    about, able = await asyncio.gather(
        run_program([program, "version"], seconds=60),
        run_program([program, "capabilities", "--current"], seconds=60),
    )
    version = re.match(r"Version: (\S+)", about.stdout)
    if not version or able.code != 0:
        raise InfraError(f"{program} is not a working opa: {(about.stderr or able.stderr)[-300:]}")
    capabilities = json.loads(able.stdout) | {"allow_net": []}
    capabilities["builtins"] = [b for b in capabilities["builtins"] if b["name"] not in FORBIDDEN]
    with TemporaryDirectory(prefix="nfrspec-opa-") as folder:
        path = Path(folder, "capabilities.json")
        path.write_text(json.dumps(capabilities))
        yield Opa(program, version[1], path, cpu_seconds)


async def shared_rego(resources: Resources) -> Rego:
    """The run's one engine, named on the scorecard."""
    engine = await resources.shared("rego", open_rego)
    resources.engine(engine.name, engine.version)
    return engine
