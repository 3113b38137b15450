"""Times drawn incidents: `python -m tests.benchmarks.sre_instances [OTHER_NFRSPEC]`.

It opens an instance of 60 services for every family, and then asks what an agent asks first. Given
the `nfrspec` program of another release, it also runs `sre-local` with both.
"""

import asyncio
import gc
import resource
import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory

from nfrspec.plugins.domains.sre.domain import Sre
from nfrspec.plugins.domains.sre.evidence.simulated import warm_up

FIRST_CALLS = {"get_alerts": {}, "query_loki_logs": {"query": "error"}, "query_jaeger_traces": {}}


async def instances():
    domain = Sre({"use": "sre", "system": {"services": 60}, "vary": True, "only": ["mitigate-*"]})
    warm_up()
    opening, asking = [], []
    for seed, scenario in enumerate(domain.scenarios()):
        start = time.process_time()
        async with domain.open(scenario, seed) as environment:
            opening.append(time.process_time() - start)
            for tool in (tool for tool in environment.tools if tool.name in FIRST_CALLS):
                start = time.process_time()
                await tool.run(FIRST_CALLS[tool.name])
                asking.append(time.process_time() - start)
    for what, times in (("opening 60 services", opening), ("an agent's first calls", asking)):
        print(f"{what}: median {median(times):.3f} s of CPU, at most {max(times):.3f}")


def suite(*program):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = spent()
    with TemporaryDirectory() as folder:
        subprocess.run([*program, "run", "sre-local"], cwd=folder, capture_output=True, check=True)
    return spent() - start


def main(other=None):
    gc.set_threshold(20_000, 20, 50)  # as the command line does
    asyncio.run(instances())
    if other:
        ours, theirs = suite(sys.executable, "-m", "nfrspec"), suite(other)
        print(f"sre-local: {ours:.1f} s of CPU, {ours / theirs:.2f} times the other's {theirs:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
