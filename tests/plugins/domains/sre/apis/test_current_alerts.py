"""A read never shows the alerts of a world that has since changed."""

import asyncio
import json
import time

import pytest

from nfrspec.plugins.domains.sre.apis.prometheus import prometheus
from nfrspec.plugins.domains.sre.incidents.instances import drawn
from nfrspec.plugins.domains.sre.model.alerts import firing
from nfrspec.plugins.support.read_proxy import Read

pytestmark = pytest.mark.live

# Rules are evaluated each half second. Changes come all through that time, so that some are
# still being stored when an evaluation begins.
PAUSES = [step / 50 for step in range(25)]


async def alert_names(service):
    await service.prepare()
    reply = await service.answer(Read("GET", "/api/v1/alerts"))
    alerts = json.loads(reply.body)["data"]["alerts"]
    return sorted(alert["labels"]["alertname"] for alert in alerts)


async def shown_and_true(program):
    case = {"id": "case", "family": "healthy", "task": "diagnose"}
    world = drawn(case, (30, 30), seed=0, paged=int(time.time())).world
    running = world.present.state
    stopped = {ref: obj for ref, obj in running.items() if ref.kind != "Pod"}
    shown, true = [], []
    async with prometheus(program, lambda: world) as server:
        await alert_names(server.service)
        for turn, pause in enumerate(PAUSES):
            await asyncio.sleep(pause)
            world = world.observe(running if turn % 2 else stopped, time.time())
            shown.append(await alert_names(server.service))
            true.append(sorted(alert.name for alert in firing(world, time.time())))
    return shown, true


def test_alerts_follow_a_change_at_any_point_between_two_evaluations(program):
    shown, true = asyncio.run(shown_and_true(program("prometheus")))
    assert true[0] != true[1]
    assert shown == true
