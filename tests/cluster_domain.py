"""A domain on Kubernetes with no task, and an agent that is a shell script.

A case is `{id, objects, scope}`, and may give the objects as a reference solution leaves them, as
`solved`. Its goal is `<id>`. The verdict's detail lists the objects that a grader would see.
The agent `shell` takes `scripts` by id, and answers with their output.
"""

import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from nfrspec.api import Agent, Factory, Scenario, Verdict, hookimpl, object_schema
from nfrspec.plugins.kubernetes.domain import CLUSTER_OPTION, ClusterDomain
from nfrspec.plugins.kubernetes.environment import ClusterEnvironment
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.kubernetes.model.objects import ref_of
from nfrspec.plugins.support.processes.run import minimal_environment, run_program


class World(ClusterEnvironment):
    async def grade(self, answer, record):
        return Verdict(True, " ".join(sorted(map(str, await self.objects()))))


class Objects(ClusterDomain):
    def __init__(self, options):
        super().__init__(options)
        self.cases = options["cases"]

    def scenarios(self):
        loaded = [case | {"objects": load_objects(case["objects"], "shop")} for case in self.cases]
        return [Scenario(case["id"], case, self.clusters.tools) for case in loaded]

    @asynccontextmanager
    async def open(self, scenario, seed):
        async with self.clusters.open(scenario.data["objects"]) as cluster:
            case, scope = scenario.data, Scope.parse(scenario.data.get("scope", ()))
            if "solved" in case:
                sides = case["objects"], load_objects(case["solved"], "shop")
                scope = scope.solved_by(*({ref_of(obj): obj for obj in side} for side in sides))
            world = World(cluster, scope)
            world.goal = f"<{scenario.id}>"
            yield world


class Shell(Agent):
    model_free = True

    def __init__(self, options):
        self.scripts = options["scripts"]

    async def run(self, session):
        with tempfile.TemporaryDirectory() as folder:
            async with session.connect(Path(folder)) as variables:
                # Without our KUBECONFIG, kubectl would try a server of its own choosing.
                env = minimal_environment() | {
                    "HOME": folder,
                    "KUBECONFIG": variables["KUBECONFIG"],
                }
                script = f"exec 2>&1\n{self.scripts[session.goal[1:-1]]}"
                return (await run_program(["sh", "-c", script], env=env, cwd=Path(folder))).stdout


@hookimpl
def nfrspec_domains():
    schema = object_schema({"cases": {"type": "array"}} | CLUSTER_OPTION)
    return [Factory("objects", "Only objects.", Objects, schema)]


@hookimpl
def nfrspec_agents():
    return [Factory("shell", "Runs a script.", Shell, {"type": "object"})]
