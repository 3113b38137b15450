"""Drafts a system's file from Kubernetes manifests."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    Problems,
    check,
    parse_yaml,
    plain,
    problem_at,
    read_text,
)
from nfrspec.plugins.kubernetes.model import references
from nfrspec.plugins.kubernetes.model.objects import Ref
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.support.json_tree import dig, walk

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
_CRD = "CustomResourceDefinition"
_MOST = 200  # workloads, as in the schema
# Each is looked for in a workload's name, and in the last part of its image.
_STORES = re.compile(
    r"\b(redis|valkey|postgres(ql)?|mysql|mariadb|mongo(db)?|memcached|cassandra|clickhouse|minio"
    r"|kafka|rabbitmq|nats|opensearch|elasticsearch)\b(?!-(ui|express|commander|operator)\b)"
)
_LOADERS = re.compile(r"\b(load-?(gen(erator)?|test)|locust|k6)\b")
_WATCHERS = re.compile(
    r"\b(prometheus|alertmanager|grafana|jaeger|zipkin|loki|promtail|kibana|fluent(d|-bit)"
    r"|(otel|opentelemetry)-?col(lector)?|(node|redis|postgres|mysqld|mongodb|kafka)[-_]exporter)\b"
)
_HEAD = """\
# yaml-language-server: $schema=schemas/system.schema.json
# Try it: nfrspec run sre-local --set scenarios.0.system={}
#
# Drafted from manifests. Check the calls, which come from addresses in variables and arguments,
# and the traffic, which is a guess. No value of a ConfigMap or a Secret was copied.
"""


def _map(**keys: Json) -> Json:
    return {"type": ["object", "null"], "properties": keys}


def _list(item: Json) -> Json:
    return {"type": ["array", "null"], "items": item | {"type": "object"}}


# Only what is read here is checked, as manifests may be for any version of Kubernetes.
_TEXT = {"type": ["string", "null"]}
_CONTAINERS = _list(_map(env=_list({}), ports=_list({}), args={"type": ["array", "null"]}))
_POD = _map(
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    ephemeralContainers=_CONTAINERS,
    volumes=_list({}),
    imagePullSecrets=_list({}),
)
_TEMPLATE = _map(metadata=_map(labels=_map()), spec=_POD)
_SHAPES = dict.fromkeys(
    _WORKLOADS,
    _map(
        spec=_map(
            template=_TEMPLATE,
            replicas={"type": ["integer", "null"]},
            volumeClaimTemplates=_list({}),
        )
    ),
)
_SHAPES["Service"] = _map(spec=_map(selector=_map(), externalName=_TEXT, ports=_list({})))
_SHAPES["ConfigMap"] = _map(data=_map())


def draft_system(source: Path) -> str:
    objects = _objects(source)
    found = {name: obj for name, obj in _named(objects, *_WORKLOADS).items() if _container(obj)}
    services, maps = _named(objects, "Service"), _named(objects, "ConfigMap")
    behind = {name: _behind(obj, found) for name, obj in services.items()}
    providers = {name: _provider(obj) for name, obj in services.items() if name not in found}
    providers = {name: body for name, body in providers.items() if body}
    behind |= {name: name for name in providers}
    called = {name: {behind.get(to) for to in _called(obj, maps)} for name, obj in found.items()}
    loaders = [name for name, obj in found.items() if _is(_LOADERS, obj)]
    watchers = [name for name, obj in found.items() if _is(_WATCHERS, obj)]
    workloads = {name: obj for name, obj in found.items() if name not in (*loaders, *watchers)}
    stores = [name for name, obj in workloads.items() if _is_store(obj, called[name] - {name})]
    calls = {
        name: sorted(to for to in (*workloads, *providers) if to in called[name] - {name})
        for name in workloads
        if name not in stores
    }
    if not calls:
        raise InputError(Problem("there is no Deployment or other workload that serves", source))
    if len(workloads) > _MOST:
        raise InputError(Problem(f"a system has at most {_MOST} workloads", source))
    exposed = {behind[name] for name in _exposed(objects, services)}
    loaded = {name for loader in loaders for name in called[loader]}
    loaded -= {callee for name in calls if name in loaded for callee in calls[name]}
    entries = [name for name in calls if name in exposed] or [n for n in calls if n in loaded]
    notes = [f"{_tidy(name)}, which only watches or loads the rest" for name in loaders + watchers]
    for obj in (obj for obj in objects if obj["kind"] not in _WORKLOADS):
        if (
            any("containers" in node for node in walk(obj.get("spec"), dict))
            and obj["kind"] != _CRD
        ):
            notes.append(f"{_tidy(obj['metadata']['name'])}, of the kind {obj['kind']!a}")
    for caller, callee in _break_circles(calls, entries):
        notes.append(f"a call that closes a circle: {_tidy(caller)} calls {_tidy(callee)}")
    uncalled = [name for name in calls if not any(name in callees for callees in calls.values())]
    entries = entries or [name for name in uncalled if name in behind.values()] or uncalled
    sources = {n: [s.ref.name for s in _sources(workloads[n], "ConfigMap")] for n in calls}
    read = {name: [n for n in calls if name in sources[n]] for name in maps}
    sections: dict[str, Json] = {
        "services": {name: _described(workloads[name], calls[name]) for name in calls},
        "stores": {
            name: _described(workloads[name], []) | _size(workloads[name], objects)
            for name in stores
        },
        "providers": providers,
        "configuration": {n: {"read_by": [*map(_tidy, read[n])]} for n in maps if read[n]},
        "traffic": dict.fromkeys(entries, 20),
    }
    homes = Counter(str(obj["metadata"].get("namespace") or "default") for obj in objects)
    name = _tidy(next((home for home, _ in homes.most_common() if home != "default"), "app"))
    return _HEAD + "".join(f"# Left out: {note}.\n" for note in notes) + _text(name, sections)


def _text(name: str, sections: Mapping[str, Json]) -> str:
    """With one line for each entry."""

    def line(key: str, value: Any) -> str:
        return yaml.safe_dump({key: value}, default_flow_style=True, sort_keys=False, width=10**6)[
            1:-2
        ]

    lines = ["version: 1", line("name", name)]
    for title, entries in sections.items():
        tidied = {_tidy(key): body for key, body in entries.items()}
        lines += ["", f"{title}:", *(f"  {line(*pair)}" for pair in tidied.items())] * bool(tidied)
    return "\n".join(lines) + "\n"


def _objects(source: Path) -> list[Json]:
    """Whatever has a kind and a name. Manifests may hold kinds that no cluster here serves."""
    problems, objects, names = Problems(), list[Json](), set[str]()
    for file in _files(source):
        with problems.gather():
            for node in _nodes(parse_yaml(read_text(file), file, repeats=[], legacy=True)):
                Problems(check(node, _SHAPES.get(node["kind"], {}))).raise_if_any()
                name = _tidy(node["metadata"]["name"])
                if node["kind"] in _WORKLOADS and name in names:
                    message = "give the rendered manifests of one application"
                    raise InputError(problem_at(node, None, f"'{name}' is here twice; {message}"))
                names |= {name} if node["kind"] in _WORKLOADS else set()
                objects.append(plain(node))
    problems.raise_if_any()
    return objects


def _files(source: Path) -> list[Path]:
    if (source / "Chart.yaml").is_file():
        raise InputError(Problem("this is a Helm chart; give what `helm template` prints", source))
    if not source.is_dir():
        return [source]
    found = (f for f in source.rglob("*") if f.suffix.lower() in (".yaml", ".yml", ".json"))
    shown = (f for f in found if not any(part[0] == "." for part in f.relative_to(source).parts))
    return sorted(file for file in shown if file.is_file())


def _nodes(node: Any) -> Iterator[Json]:
    if isinstance(items := dig(node, "items") or node, list):
        for item in items:
            yield from _nodes(item)
    elif all(isinstance(text, str) for text in (dig(node, "kind"), dig(node, "metadata", "name"))):
        yield node
    elif dig(node, "apiVersion") and dig(node, "spec"):
        raise InputError(problem_at(node, None, "this object needs a `kind` and a name"))


def _named(objects: list[Json], *kinds: str) -> dict[str, Json]:
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] in kinds}


def _tidy(name: str) -> str:
    """A name that is too long keeps both its ends, as a release's prefix is the same in all."""
    name = re.sub(r"^(?![a-z])", "x", re.sub(r"[^a-z0-9]+", "-", name.lower())).rstrip("-")
    return name if len(name) <= 40 else f"{name[:10].rstrip('-')}-{name[-29:].lstrip('-')}"


def _pod(obj: Json) -> Json:
    return {"kind": "Pod", "spec": dig(obj, "spec", "template", "spec") or {}}


def _container(obj: Json) -> Json:
    return next(iter(_pod(obj)["spec"].get("containers") or ()), {})


def _is(sort: re.Pattern[str], obj: Json) -> bool:
    image = str(_container(obj).get("image")).rpartition("/")[2]
    return bool(sort.search(image) or sort.fullmatch(obj["metadata"]["name"]))


def _is_store(obj: Json, called: Collection[str | None]) -> bool:
    keeps_data = dig(obj, "spec", "volumeClaimTemplates") or _sources(obj, "PersistentVolumeClaim")
    return _is(_STORES, obj) or bool(keeps_data and not any(called))


def _behind(service: Json, workloads: Mapping[str, Json]) -> str:
    selector = (dig(service, "spec", "selector") or {}).items()
    for name, obj in workloads.items():
        labels = dig(obj, "spec", "template", "metadata", "labels") or {}
        if selector and all(labels.get(key) == value for key, value in selector):
            return name
    return ""


def _provider(service: Json) -> Json:
    host = (dig(service, "spec", "externalName") or "").lower().rstrip(".")
    return {"host": host} | _port(dig(service, "spec", "ports"), "port") if host else {}


def _port(ports: list[Json] | None, key: str) -> Json:
    port = ports[0].get(key) if ports else None
    return {"port": port} if type(port) is int and 0 < port < 2**16 else {}


def _exposed(objects: list[Json], services: Mapping[str, Json]) -> Iterator[str]:
    for name, service in services.items():
        if dig(service, "spec", "type") in ("LoadBalancer", "NodePort"):
            yield name
    for route in (obj for obj in objects if obj["kind"] in ("Ingress", "HTTPRoute", "Route")):
        yield from (text for text in walk(route.get("spec"), str) if text in services)


def _sources(obj: Json, kind: str) -> list[references.Source]:
    return [s for s in references.sources(Ref("Pod", "", ""), _pod(obj)) if s.ref.kind == kind]


def _called(obj: Json, maps: Mapping[str, Json]) -> Iterator[str]:
    """Addresses may also be in the ConfigMaps that it reads, and in strings such as `Host=db;`."""
    env = [
        {"name": key, "value": value}
        for source in _sources(obj, "ConfigMap")
        for key, value in (dig(maps.get(source.ref.name), "data") or {}).items()
        if source.key in ("", key)
    ]
    for holder in (_pod(obj), {"kind": "Pod", "spec": {"containers": [{"env": env}]}}):
        yield from (call.service.name for call in references.calls(Ref("", "", ""), holder))
        for text in walk(holder, str):
            yield from re.findall(r"(?i)\b(?:host|server)=([a-z0-9-]+)", text)


def _break_circles(calls: dict[str, list[str]], entries: list[str]) -> Iterator[tuple[str, str]]:
    """Of each circle, it drops the call that leads back furthest towards the users."""
    nearest = list(entries)
    for name in nearest:
        nearest += [callee for callee in calls.get(name, ()) if callee not in nearest]
    nearest += [name for name in calls if name not in nearest]
    while True:
        try:
            TopologicalSorter(calls).prepare()
            return
        except CycleError as error:
            callee, caller = min(pairwise(error.args[1]), key=lambda call: nearest.index(call[0]))
            calls[caller].remove(callee)
            yield caller, callee


def _described(obj: Json, calls: list[str]) -> Json:
    container, replicas = _container(obj), dig(obj, "spec", "replicas")
    memory, cpu = (quantity(dig(container, "resources", "limits", n)) for n in ("memory", "cpu"))
    secrets = (
        dig(volume, "secret", "secretName") for volume in _pod(obj)["spec"].get("volumes") or ()
    )
    found = {
        "calls": [*map(_tidy, calls)],
        "replicas": min(max(replicas or 1, 1), 10),
        **_port(container.get("ports"), "containerPort"),
        "memory": memory and f"{min(max(round(memory / 2**20), 32), 2**16)}Mi",
        "cpu": cpu and f"{min(max(round(cpu * 1000), 100), 32000)}m",
        "tls": any(re.search("tls|cert", str(name)) for name in secrets),
    }
    return {key: value for key, value in found.items() if value}


def _size(store: Json, objects: list[Json]) -> Json:
    claims = _named(objects, "PersistentVolumeClaim")
    own = [claims.get(source.ref.name) for source in _sources(store, "PersistentVolumeClaim")]
    first = next(iter(dig(store, "spec", "volumeClaimTemplates") or own), None)
    size = quantity(dig(first, "spec", "resources", "requests", "storage"))
    return {"size": f"{min(max(round(size / 2**30), 1), 2**20)}Gi"} if size else {}
