"""Runs the evaluator in a child process, for policies with CEL.

Native code cannot be interrupted or charged by the step, so the system limits its time and memory.
"""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import astuple

from nfrspec.api import InfraError, Json, Ungraded
from nfrspec.plugins.kyverno import evaluator
from nfrspec.plugins.kyverno.matching import Request
from nfrspec.plugins.kyverno.results import InvalidPolicy, Result
from nfrspec.plugins.support.processes.run import minimal_environment, run_program

_CPU_SECONDS = 10
_BYTES = 1024**3
_STARTED = "started\n"
_AT_A_LIMIT = {128 + n for n in (signal.SIGKILL, signal.SIGXCPU, signal.SIGABRT, signal.SIGSEGV)}
_ERRORS: dict[str, type[Exception]] = {"InvalidPolicy": InvalidPolicy, "Ungraded": Ungraded}


async def apply(policies: list[Json], requests: list[Request]) -> list[Result]:
    finished = await run_program(
        [sys.executable, "-P", "-m", __name__],
        text=json.dumps([policies, [astuple(request) for request in requests]], default=str),
        env={**minimal_environment(), "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
        seconds=30 * _CPU_SECONDS,
    )
    if finished.stdout.startswith(_STARTED) and (finished.code in _AT_A_LIMIT or finished.cut):
        raise InvalidPolicy("the policy's CEL takes too much time or memory")
    if finished.code != 0:
        raise InfraError(f"the CEL evaluator broke: {finished.stderr[-500:] or 'no answer'}")
    kind, content = json.loads(finished.stdout.removeprefix(_STARTED))
    if kind in _ERRORS:
        raise _ERRORS[kind](content)
    return [Result(*fields) for fields in content]


def _serve() -> None:
    from nfrspec.plugins.kyverno.cel import compile_rule

    policies, requests = json.load(sys.stdin)
    limits = {
        resource.RLIMIT_CPU: _CPU_SECONDS,
        resource.RLIMIT_AS: _BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for name, limit in limits.items():
        with suppress(ValueError, OSError):  # macOS has no limit on memory
            resource.setrlimit(name, (limit, limit))
    print(_STARTED, end="", flush=True)
    try:
        for rule in (rule for policy in policies for rule in policy["spec"]["rules"]):
            compile_rule(rule)
        results = evaluator.apply(policies, [Request(*fields) for fields in requests])
        print(json.dumps(["results", [astuple(result) for result in results]]))
    except (InvalidPolicy, Ungraded) as error:
        print(json.dumps([type(error).__name__, str(error)]))
    except MemoryError:
        os.abort()  # as the native code does when it meets the limit


if __name__ == "__main__":
    _serve()
