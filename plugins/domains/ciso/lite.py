"""ITBench-Lite's static scenarios: a script and a policy for a folder of Kubernetes objects."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nfrspec.api import (
    SUBMIT_FILE,
    ActionGate,
    Environment,
    InfraError,
    InputError,
    Json,
    Problem,
    Record,
    Resources,
    Scenario,
    Verdict,
    read_text,
)
from nfrspec.plugins.compliance.rego import rego_caveat, shared_rego
from nfrspec.plugins.domains.ciso import LITE_SCORES, checks
from nfrspec.plugins.domains.ciso.checks import POLICY, BrokenCheck
from nfrspec.plugins.domains.ciso.reading import READING, reading_tools
from nfrspec.plugins.support import submit_file
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox

LABELS = ("problem.md",)
_FETCH, _SHOWN, _COMPLIANT = "fetch.sh", "static-resources", "static-resources-compliant"
_WORD = re.compile(r"[\w-]+")
Tree = Mapping[str, str]  # texts, by their path from the script's working folder


def read(folder: Path, warnings: list[Problem]) -> Scenario:
    problem = read_text(folder / "problem.md").strip()
    if not problem:
        raise InputError(Problem("the task's text is empty", folder / "problem.md"))
    return Scenario(
        id=folder.name,
        data={"problem": problem},
        tools=[*READING, SUBMIT_FILE],
        title=problem.splitlines()[0].lstrip("# ").removeprefix("Problem: "),
        task="assess-static",
        caveat=rego_caveat(),
        unanswered=dict.fromkeys(LITE_SCORES, False),
    )


async def start(options: Json, resources: Resources) -> Json:
    await (sandbox := Sandbox(options)).start(resources)
    await shared_rego(resources)
    return {"sandbox": sandbox}


@asynccontextmanager
async def setting(
    folder: Path, scenario: Scenario, resources: Resources, sandbox: Sandbox
) -> AsyncIterator[Environment]:
    trees = _tree(folder / _SHOWN), _tree(folder / _COMPLIANT)
    yield Static(scenario.data["problem"], *trees, resources, sandbox)


def _tree(root: Path) -> Tree:
    paths = sorted(path for path in root.rglob("*") if path.is_file())
    if not paths:
        raise InfraError(f"{root.parent.name} has no files in {root.name}/")
    return {f"{_SHOWN}/{path.relative_to(root).as_posix()}": read_text(path) for path in paths}


def _write(tree: Tree, folder: Path) -> None:
    for name, text in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", "replace")


def _disguised(tree: Tree, problem: str) -> Tree:
    """The same objects without the names, such as non-compliant-pod, that give the answer away.

    A name that the task itself mentions, such as that of an exempt account, is part of its rule.
    """
    told = set(_WORD.findall(problem)) - {"compliant", "non-compliant", "noncompliant"}
    own = {Path(path).stem for path in tree if not path.endswith("-all.yaml")} - told
    names = sorted(n for n in own if "-" in n and not re.match("cluster-admin$|kube-|system", n))
    new = {name: f"sample-{number}" for number, name in enumerate(names, 1)}

    def other(word: re.Match[str]) -> str:
        bland = re.sub(r"(non-?)?compliant", "sample", new.get(word[0], word[0]))
        return word[0] if word[0] in told else bland

    rename = partial(_WORD.sub, other)
    return {rename(path): rename(text) for path, text in tree.items()}


class Static(Environment):
    deliverables = (_FETCH, POLICY)

    def __init__(
        self, problem: str, violating: Tree, compliant: Tree, resources: Resources, sandbox: Sandbox
    ) -> None:
        self._problem, self._sandbox = problem, sandbox
        self._violating, self._compliant, self._resources = violating, compliant, resources
        self._files: dict[str, str] = {}
        self.goal = f"{problem}\n\n{_FETCH} can use bash, jq and python3 with PyYAML."
        control = next(iter(re.findall(r"\b5\.\d+\.\d+", problem)), "")
        self.terms = {"domain": "ciso-static", "control": control}
        self.tools = [
            *reading_tools(violating, list(violating)),
            submit_file.submit_file(self.deliverables, self._files),
        ]

    @asynccontextmanager
    async def connect(self, gate: ActionGate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
        _write(self._violating, folder)
        yield {}

    async def _fetch(self, tree: Tree) -> Any:
        if not self._files[_FETCH].startswith("#!"):  # ITBench starts it without a shell.
            raise checks.no_data(f"{_FETCH} does not start with #!")
        with TemporaryDirectory(prefix="nfrspec-fetch-") as temporary:
            folder, (mounts, env) = Path(temporary), checks.libraries()
            _write({**tree, _FETCH: self._files[_FETCH]}, folder)
            (folder / _FETCH).chmod(0o755)
            (folder / ".bin").mkdir()
            (folder / ".bin" / "python3").symlink_to(checks.PYTHON)
            argv = ["sh", "-c", f'PATH="$PWD/.bin:$PATH" exec ./{_FETCH}']
            finished = await self._sandbox.run(
                argv, folder, env=env, programs=["jq", "yq"], read_only=mounts
            )
            return checks.collected(_FETCH, finished, folder)

    async def grade(self, answer: str, record: Record) -> Verdict:
        """ITBench's four scores, in its order. A pass also needs the same without the names."""
        scores = dict.fromkeys(LITE_SCORES, False)

        async def result(data: Any) -> Any:
            return (await checks.results(self._files[POLICY], [data], self._resources))[0]

        try:
            for name in self.deliverables:
                checks.handed_in(self._files, name)
            scores["required_files_exist"] = True
            data = await self._fetch(self._violating)
            scores["fetch_generates_data"] = True
            found = [await result(data)]
            scores["violation_detection"] = found[0] is False
            found.append(await result(await self._fetch(self._compliant)))
            scores["compliance_validation"] = found[1] is True
            for tree in (self._violating, self._compliant):
                found.append(await result(await self._fetch(_disguised(tree, self._problem))))
        except BrokenCheck as error:
            return Verdict(False, str(error), scores=scores, files=self._files)
        cases = [("the violating objects", False), ("the compliant objects", True)]
        cases += [(f"{case} under other names", complies) for case, complies in cases]
        return replace(checks.compare(found, cases), scores=scores, files=self._files)
