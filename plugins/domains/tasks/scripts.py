"""A task's scripts. They are the user's own code, and run with the user's environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nfrspec.api import InfraError, InputError, Problem, read_text, redact
from nfrspec.plugins.support.processes.run import Finished, run_program, tool_path

# Each of these would take a client past the kubeconfig that it is given.
_ELSEWHERE = re.compile(
    r"KUBERNETES_(MASTER|SERVICE_.*)|HELM_KUBE.*|K8S_AUTH_.*|KUBE_CONFIG_PATHS?"
)


@dataclass(frozen=True)
class Script:
    path: Path
    text: str

    @property
    def argv(self) -> list[str]:
        """A download may have lost the right to execute, so the first line is read here."""
        first = self.text.partition("\n")[0]
        program = first[2:].split(maxsplit=1) if first.startswith("#!") else []
        return [*(word.strip() for word in program or ["bash"]), str(self.path)]


def read_script(path: Path) -> Script:
    text = read_text(path)
    if "\0" in text:
        raise InputError(Problem("this is no script; call a program from one", path))
    data = path.read_bytes()
    if b"\r" in data or b"\0" in data or data.startswith(b"\xef\xbb\xbf"):
        message = "a shell cannot run this as it is saved: use UTF-8 with no BOM, and LF line ends"
        raise InputError(Problem(message, path, 1))
    return Script(path, text)


@dataclass(frozen=True)
class Runner:
    folder: Path  # the task's
    variables: Mapping[str, str]
    seconds: float

    async def __call__(self, script: Script, **more: str) -> Finished:
        env = {name: value for name, value in os.environ.items() if not _ELSEWHERE.fullmatch(name)}
        env |= {"PATH": tool_path(), **self.variables, **more}
        env |= dict.fromkeys(("K8S_AUTH_KUBECONFIG", "KUBE_CONFIG_PATH"), env["KUBECONFIG"])
        return await run_program(script.argv, env=env, cwd=self.folder, seconds=self.seconds)

    async def surely(self, script: Script, **more: str) -> str:
        """What it prints. Its failure is not the agent's."""
        done = await self(script, **more)
        if done.code != 0:
            raise InfraError(f"{script.path.name} {self.outcome(done)}")
        return done.stdout

    def outcome(self, done: Finished) -> str:
        if done.code is None:
            return f"took more than {self.seconds:g} s"
        ends = (redact(text).strip()[-600:] for text in (done.stdout, done.stderr))
        return f"exited with {done.code}: {' '.join(filter(None, ends))}".removesuffix(": ")
