"""A user's cluster as they really are: throttled, and with add-ons that are broken."""

import asyncio
import json
from collections import Counter
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

from nfrspec.api import InfraError
from nfrspec.interfaces.part import Resources
from nfrspec.plugins.kubernetes.clusters.control_plane import running
from nfrspec.plugins.kubernetes.clusters.remote import Remote, attached
from nfrspec.plugins.kubernetes.clusters.seeding import borrowed, seed
from nfrspec.plugins.kubernetes.model.kinds import Kind, definition_of
from nfrspec.plugins.kubernetes.model.objects import Ref
from nfrspec.plugins.support.processes.run import free_port
from tests.clusters import PROGRAMS, thing


def discovered(group, kind):
    entry = {"resource": f"{kind.lower()}s", "responseKind": {"kind": kind}, "scope": "Cluster"}
    version = {"version": "v1", "resources": [entry | {"verbs": ["list", "watch"]}]}
    return {"items": [{"metadata": {"name": group}, "versions": [version]}]}


@pytest.fixture
def states(serve):
    """Reads the state twice from a server that gives each list these codes, and then the last."""

    def read(altered=(), **codes):
        asked = Counter()

        class Server(BaseHTTPRequestHandler):
            def do_GET(self):
                last = self.path.partition("?")[0].rpartition("/")[2]
                planned = codes.get(last, [200])
                self.send_response(code := planned[min(asked[last], len(planned) - 1)])
                self.send_header("Retry-After", "0")
                self.end_headers()
                asked[last] += 1
                groups = {"api": discovered("", "Node"), "apis": discovered("a.test", "Widget")}
                listed = groups.get(last, {"items": [{"metadata": {"name": "one"}}]})
                self.wfile.write(json.dumps(listed if code == 200 else {"message": "no"}).encode())

        async def twice():
            async with httpx.AsyncClient(base_url=serve(Server), trust_env=False) as client:
                cluster = Remote(client)
                cluster.altered.update(altered)
                found = [{ref.kind for ref in await cluster.stored()} for _ in range(2)]
                return found, list(cluster.unlistable), asked

        return asyncio.run(twice())

    return read


def test_a_throttled_list_is_tried_again(states):
    found, left_out, _ = states(nodes=[429, 429, 200], apis=[429, 200])
    assert found == [{"Node", "Widget"}] * 2 and not left_out


@pytest.mark.parametrize("code", [429, 500])
def test_an_add_on_that_cannot_be_listed_is_left_out_and_not_waited_for_again(states, code):
    found, left_out, asked = states(widgets=[code])
    assert found == [{"Node"}] * 2 and left_out == ["Widget"]
    assert asked["widgets"] == (7 if code == 429 else 2)


def test_objects_do_not_seem_deleted_when_their_kind_breaks(states):
    assert states(widgets=[200, 500])[0] == [{"Node", "Widget"}] * 2


@pytest.mark.parametrize(
    "how",
    [{"nodes": [500]}, {"widgets": [403]}, {"widgets": [500], "altered": [Ref("Widget", "", "a")]}],
)
def test_a_kind_that_the_verdict_needs_is_never_left_out(states, how):
    with pytest.raises(InfraError, match="cannot read the cluster's state"):
        states(**how)


@pytest.mark.live
def test_a_real_definition_whose_webhook_is_down_costs_no_trial(program):
    definition = definition_of(Kind("Widget", "a.test/v1", "widgets", False))
    (old,) = definition["spec"]["versions"]
    webhook = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
    }
    broken = definition["spec"] | {
        "versions": [old, old | {"name": "v2", "storage": False}],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }

    async def trial():
        async with running() as plane, attached(plane.kubeconfig, "local") as owner:
            await seed(owner, [definition], {})
            await owner.apply(thing("Widget", "one", "a.test/v1"))
            await owner.apply(definition | {"spec": broken})
            while owner.kinds["widgets"].api_version != "a.test/v2":
                await owner.discover()
            async with (
                attached(plane.kubeconfig, "local") as cluster,
                borrowed(cluster, [thing("ConfigMap", "ours")], Resources(notes.append)),
            ):
                return await cluster.snapshot()

    for name in PROGRAMS:
        program(name)
    notes = []
    assert Ref("ConfigMap", "shop", "ours") in asyncio.run(trial())
    assert ["cannot list Widget" in note.text for note in notes] == [True]
