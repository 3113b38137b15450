"""An agent on call on `cluster: local`, with a Prometheus and a Jaeger beside the cluster."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from nfrspec.api import ActionGate, find_program
from nfrspec.plugins.domains.sre.apis import PROMETHEUS
from nfrspec.plugins.domains.sre.apis.applications import Programs
from nfrspec.plugins.domains.sre.apis.jaeger import jaeger
from nfrspec.plugins.domains.sre.apis.prometheus import Prometheus, prometheus
from nfrspec.plugins.domains.sre.environment import OnCall
from nfrspec.plugins.support.read_proxy import Service, gated, tool_for


class Monitored(OnCall):
    _prometheus: Prometheus | None = None
    _services: list[Service]

    @asynccontextmanager
    async def monitoring(self, programs: Programs) -> AsyncIterator[None]:
        """While this lasts, every window shows this trial's world."""
        programs.see, self._services = self.see, [jaeger(lambda: self.world)]
        async with AsyncExitStack() as stack:
            if program := find_program(PROMETHEUS.name):
                server = await stack.enter_async_context(prometheus(program, lambda: self.world))
                self._prometheus, self._services = server, [server.service, *self._services]
            self.tools = [*self.tools, *map(tool_for, self._services)]
            yield

    @asynccontextmanager
    async def connect(self, gate: ActionGate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
        async with AsyncExitStack() as stack:
            variables = dict(await stack.enter_async_context(super().connect(gate, folder)))
            offered = {tool.name for tool in gate.tools}
            for service in (service for service in self._services if service.name in offered):
                address = await stack.enter_async_context(gated(service, gate))
                variables[f"{service.name.upper()}_URL"] = address
            if self._prometheus and "PROMETHEUS_URL" in variables:
                await self._prometheus.follow()  # A program would not wait long for its start.
            yield variables
