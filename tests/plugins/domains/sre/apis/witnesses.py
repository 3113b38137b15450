"""Agents that know the answer: one just repairs, and one looks through every window as it does."""

import json
import shlex
import shutil
from urllib.parse import urlencode

import httpx

from nfrspec.api import Agent, Factory, hookimpl
from nfrspec.plugins.support.processes.run import run_program, scratch_folder


class Oracle(Agent):
    model_free = told_the_answer = True

    def __init__(self, options):
        self.options = options

    async def run(self, session):
        return await session.solve(session.gate)


class Witness(Oracle):
    """Writes what it saw before and after the repair to `notes`/<the goal's number>.json."""

    async def run(self, session):
        with scratch_folder() as folder:
            async with session.connect(folder) as given, httpx.AsyncClient(trust_env=False) as web:
                windows = Windows(session.gate, given | {"HOME": str(folder)}, web)
                before = await windows.look()
                answer = await super().run(session)
                seen = {"before": before, "after": await windows.look()}
        with open(self.options["notes"], "a") as notes:  # noqa: PTH123
            print(json.dumps(seen), file=notes)
        return answer


def is_ready(pod):
    return any(status["ready"] for status in pod["status"].get("containerStatuses", ()))


class Windows:
    def __init__(self, gate, variables, web):
        self.gate, self.variables, self.web = gate, variables, web

    async def kubectl(self, words):
        argv = [shutil.which("kubectl"), "-n", "shop", *shlex.split(words)]
        done = await run_program(argv, env=self.variables)
        return done.stdout + done.stderr

    async def get(self, service, path, /, **query):
        answer = await self.web.get(f"{self.variables[service]}{path}?{urlencode(query)}")
        return answer.raise_for_status().json()["data"]

    async def query(self, promql):
        return (await self.get("PROMETHEUS_URL", "/api/v1/query", query=promql))["result"]

    async def tool(self, name, **arguments):
        result = await self.gate.call(name, arguments | {"limit": 100})
        assert "cut to the first" not in result.text, result.text
        return result.value["results"]

    async def look(self):
        pods = json.loads(await self.kubectl("get pods -o json"))["items"]
        ready = (pod["metadata"]["name"] for pod in pods if is_ready(pod))
        front = next(name for name in ready if name.startswith(("frontend", "gateway", "checkout")))
        traces = await self.get("JAEGER_URL", "/api/traces", service="gateway", limit=1)
        return {
            "kubectl": {
                "pods": pods,
                "log": await self.kubectl(f"logs {front} --tail=5"),
                "top": await self.kubectl("top pods --no-headers"),
            },
            "prometheus": {
                "ready": await self.query('kube_pod_status_ready{condition="true"}'),
                "waiting": await self.query("kube_pod_container_status_waiting_reason"),
                "restarts": await self.query("kube_pod_container_status_restarts_total"),
                "memory": await self.query("container_memory_working_set_bytes"),
                "long ago": await self.query("container_memory_working_set_bytes offset 29m"),
                "fired": await self.query("max_over_time(ALERTS[30m])"),
                "alerts": (await self.get("PROMETHEUS_URL", "/api/v1/alerts"))["alerts"],
            },
            "jaeger": traces,
            "tools": {
                "pods": await self.tool("nl2kubectl", nl_query="kubectl get pods -n shop"),
                "log": await self.tool(
                    "nl2kubectl", nl_query=f"kubectl logs {front} -n shop --tail=30"
                ),
                "alerts": await self.tool("get_alerts"),
                "trace": [
                    await self.tool("query_jaeger_traces", trace_id=t["traceID"]) for t in traces
                ],
            },
        }


@hookimpl
def nfrspec_agents():
    return [
        Factory("oracle", "Repairs.", Oracle, {"type": "object"}),
        Factory("witness", "Looks, repairs and looks.", Witness, {"type": "object"}),
    ]
