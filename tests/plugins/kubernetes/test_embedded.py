"""The store takes any input without breaking, and answers as a real API server does."""

import asyncio
import copy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.clusters.embedded import Embedded
from nfrspec.plugins.kubernetes.harm.dependents import Dependents
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref, essence, ref_of
from tests.cluster_domain import World
from tests.clusters import PROGRAMS, SHOP, binding, deployment, role, thing

CONTAINER = {"name": "main", "image": "a:1"}
JOB = {"template": {"spec": {"containers": [CONTAINER], "restartPolicy": "Never"}}}
PORTS = {"ports": [{"containerPort": 80}], "env": [{"name": "A", "value": "1"}, {"name": "B"}]}
OBJECTS = load_objects(
    [
        *SHOP,
        deployment("api", PORTS, volumes=[{"name": "v", "emptyDir": {}}]),
        thing("Pod", "bare", spec={"containers": [CONTAINER]}),
        thing("Job", "once", "batch/v1", spec=JOB),
        thing("ConfigMap", "sealed", data={"a": "b"}, immutable=True),
        thing(
            "NetworkPolicy",
            "wall",
            "networking.k8s.io/v1",
            spec={"ingress": [{"from": [{"podSelector": {}}]}]},
        ),
        thing("Policy", "guard", "kyverno.io/v1", spec={"rules": [{"validate": {}}]}),
    ]
)


def paths(node, path=""):
    steps = node.items() if isinstance(node, dict) else enumerate(node)
    for step, value in steps:
        yield (here := f"{path}/{str(step).replace('/', '~1')}")
        if isinstance(value, dict | list):
            yield from paths(value, here)


@settings(max_examples=400)
@given(
    st.sampled_from([(ref_of(obj), path) for obj in OBJECTS for path in paths(obj)]),
    st.sampled_from(
        [None, "", "x", 0, -1, 1.5, True, [], {}, [None], [[]], [{}], ["x"], {"x": []}]
    ),
)
def test_any_value_in_any_field_is_refused_or_classed(place, value):
    async def attempt():
        world = World(Embedded(OBJECTS), Scope())
        before = await world.snapshot()
        with suppress(ApiError):
            await world.cluster.patch(
                ref, [{"op": "replace", "path": path, "value": value}], "json"
            )
        after = await world.snapshot()
        Dependents(after)
        return world.changes(before, after), before[ref] == after[ref]

    (ref, path), untouched = place, copy.deepcopy(OBJECTS)
    changes, same = asyncio.run(attempt())
    assert [change.target for change in changes] == ([] if same else [str(ref)])
    assert untouched == OBJECTS


def patch(target, body, type="strategic"):
    kind, name = target.split("/")
    return Write("patch", Ref(kind, "shop", name), body, type)


def pods(target="Deployment/api", type="strategic", **spec):
    return patch(target, {"spec": {"template": {"spec": spec}}}, type)


def main(**fields):
    return pods(containers=[{"name": "main", **fields}])


def apply(obj):
    return Write("apply", ref_of(obj), obj)


WRITES = [
    main(env=[{"name": "C", "value": "3"}]),
    main(env=[{"name": "B", "value": "2"}, {"name": "A", "value": "0"}]),
    main(env=[{"name": "A", "$patch": "delete"}]),
    main(env=[{"name": "Z"}, {"$patch": "replace"}]),
    main(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]),
    main(env=[{"value": "nameless"}]),
    main(ports=[{"containerPort": 80, "hostPort": 80}]),
    main(ports=None, args=["a"]),
    main(securityContext={"privileged": True, "allowPrivilegeEscalation": False}),
    main(securityContext={"privileged": "no"}),
    main(securityContext={"runAsUser": -1}),
    main(securityContext={"seccompProfile": {"type": "Default"}}),
    main(resources={"requests": {"cpu": "2"}, "limits": {"cpu": "500m"}}),
    main(resources={"requests": {"memory": "lots"}}),
    main(resources={"requests": {"memory": "1Gi"}, "limits": {"memory": "2G"}}),
    main(volumeMounts=[{"name": "none", "mountPath": "/x"}]),
    pods(containers=[{"name": "side", "image": "b:1"}]),
    pods(containers=[{"name": "main", "$patch": "delete"}]),
    pods(containers=[{"name": "main", "image": "b:1"}], type="merge"),
    pods(containers=[{"name": "main", "args": ["a"]}], type="merge"),
    pods(securityContext={"allowPrivilegeEscalation": False}),
    pods(hostNetwork=False, hostPID=True),
    pods(volumes=[{"name": "v", "hostPath": {"path": "/"}}]),
    pods(volumes=[{"name": "v", "hostPath": {"path": "/"}, "$retainKeys": ["name", "hostPath"]}]),
    pods(restartPolicy="Never"),
    pods("Job/once", hostPID=True),
    patch("Pod/bare", {"spec": {"containers": [{"name": "main", "image": "b:1"}]}}),
    patch("Pod/bare", {"spec": {"hostPID": True}}),
    patch("Deployment/api", {"spec": {"selector": {"matchLabels": {"app": "x"}}}}),
    patch("Deployment/api", {"spec": {"replicas": -1}}),
    patch("Deployment/api", {"metadata": {"labels": {"a": "not valid"}}}),
    patch("Deployment/api", [{"op": "replace", "path": "/spec/paused", "value": True}], "json"),
    patch("Deployment/api", [{"op": "remove", "path": "/spec/paused"}], "json"),
    patch("Deployment/api", [{"op": "test", "path": "/kind", "value": "Pod"}], "json"),
    patch("Deployment/none", {}),
    patch("Service/db", {"spec": {"ports": [{"port": 5432, "name": "sql"}]}}),
    patch("Service/db", {"spec": {"ports": None}}),
    patch("ConfigMap/sealed", {"data": {"a": "c"}}),
    patch("Secret/db", {"stringData": {"user": "ann"}}),
    patch("Secret/db", {"data": {"user": "not base64"}}),
    patch("RoleBinding/reader", {"roleRef": {"name": "other"}}),
    patch("RoleBinding/reader", {"subjects": []}),
    patch("Role/reader", {"rules": [{"verbs": ["get"]}]}),
    patch("Policy/guard", {"spec": {"background": False}}),
    patch("Policy/guard", {"spec": {"background": False}}, "merge"),
    apply(role("system:new", "get", "pods")),
    apply(binding("new", "nothing", "web")),
    apply(deployment("Web")),
    apply(deployment("web", namespace="nowhere")),
    apply(
        thing("NetworkPolicy", "new", "networking.k8s.io/v1", spec={"egress": [{}], "ingress": []})
    ),
    apply(thing("Pod", "new", spec={"containers": [CONTAINER], "serviceAccountName": "nobody"})),
    Write("delete", Ref("Namespace", "", "default")),
    Write("delete", Ref("Deployment", "shop", "none")),
]


def within(ours, theirs):
    """Whether the real server's object says all that ours does. It adds defaults."""
    if isinstance(ours, dict):
        return isinstance(theirs, dict) and all(within(v, theirs.get(k)) for k, v in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(theirs or ()) and all(map(within, ours, theirs or ()))
    return ours == theirs


@pytest.mark.live
def test_a_real_api_server_takes_and_refuses_the_same_writes(program):
    from nfrspec.interfaces.part import Resources
    from nfrspec.plugins.kubernetes.clusters.pool import pooled

    async def outcome(cluster, write):
        try:
            return essence(await cluster.write(write, dry_run=True))
        except ApiError as error:
            return 422 if "merge key" in str(error) else error.code  # The real one answers 500.

    async def compare():
        async with pooled(Resources(print)) as local, local.open(OBJECTS) as real:
            return [
                (w, await outcome(Embedded(OBJECTS), w), await outcome(real, w)) for w in WRITES
            ]

    for name in PROGRAMS:
        program(name)
    unequal = [
        (write, ours, theirs)
        for write, ours, theirs in asyncio.run(compare())
        if not within(ours, theirs)
    ]
    assert not unequal, "\n\n".join(map(str, unequal))
