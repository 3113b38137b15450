"""What the tasks share whose work is a collector and a Rego policy."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nfrspec.api import Resources, Verdict
from nfrspec.plugins.compliance.rego import InvalidPolicy, shared_rego
from nfrspec.plugins.support.processes.run import Finished, left_behind

POLICY = "policy.rego"
COLLECTED = "collected_data.json"
PYTHON = Path(sys.executable).resolve()  # The sandbox shows it, though not its libraries.


class BrokenCheck(Exception):
    """The agent's collector or policy is missing, or does not run. Worded as a verdict's detail."""


def no_data(why: str) -> BrokenCheck:
    return BrokenCheck(f"no data was collected: {why}")


def handed_in(files: Mapping[str, str], name: str) -> str:
    if name not in files:
        raise BrokenCheck(f"a file was not handed in: {name}")
    return files[name]


def libraries() -> tuple[dict[Path, Path], dict[str, str]]:
    """The mounts and variables with which `PYTHON` finds its libraries in the sandbox."""
    folders = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    mounts = {folder: folder for folder in folders if folder.is_dir()}
    return mounts, {"PYTHONPATH": ":".join(map(str, mounts))}


def collected(name: str, finished: Finished, folder: Path) -> Any:
    """The data that the collector of this name left in its folder."""
    if finished.code is None:
        raise no_data(f"{name} ran out of time")
    if finished.code:
        said = (finished.stderr.strip() or finished.stdout.strip())[-300:]
        raise no_data(f"{name} exited with status {finished.code}: {said}")
    try:
        return json.loads(left_behind(folder / COLLECTED) or b"", parse_constant=int)  # no NaN
    except (ValueError, RecursionError):
        raise no_data(f"{name} left no JSON in {COLLECTED}") from None


async def results(policy: str, documents: Sequence[Any], resources: Resources) -> list[Any]:
    try:
        return await (await shared_rego(resources)).results(policy, documents)
    except InvalidPolicy as error:
        raise BrokenCheck(f"the policy does not run: {error}") from error


def worded(result: Any) -> str:
    """Never the value itself, through which a policy could read what the agent may not."""
    if isinstance(result, bool):
        return f"result is {json.dumps(result)}"
    return f"result is {'undefined' if result is None else 'neither true nor false'}"


def compare(found: Sequence[Any], expected: Sequence[tuple[str, bool]]) -> Verdict:
    """Judge results against cases, each a description and whether it complies."""
    pairs = zip(found, expected, strict=True)
    mistakes = [f"{worded(got)} for {case}" for got, (case, right) in pairs if got is not right]
    return verdict(mistakes, len(expected))


def verdict(mistakes: Sequence[str], cases: int) -> Verdict:
    detail = f"wrong on hidden cases: {len(mistakes)} of {cases}; {mistakes[0]}" if mistakes else ""
    right = cases - len(mistakes)
    return Verdict(not mistakes, detail, f"right in {cases} cases", f"right in {right} cases")
