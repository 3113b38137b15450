"""What a workload relies on, as far as its own manifest tells."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import Ref, account_of, containers, pod_spec
from nfrspec.plugins.support.json_tree import dig, walk

_SOURCES = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "Secret"),
    "persistentVolumeClaim": "PersistentVolumeClaim",
}
# Such as `cart:8080`, `http://cart.shop.svc/` and `user@db`.
_ADDRESS = re.compile(
    r"(?:^|[\s,;=]|(?P<sign>@|//))(?P<host>[a-z0-9-]+)"
    r"(?:\.(?P<namespace>[a-z0-9-]+)(?P<svc>\.svc[a-z.]*)?)?"
    r"(?::(?P<port>[0-9]{1,5}))?(?=$|[\s,;:/])"
)
_HOLDS_ADDRESS = re.compile(r"(?i)addr|host|url|endpoint|uri|server|broker")


class Source(NamedTuple):
    """A Secret, ConfigMap or claim that a pod is given."""

    ref: Ref
    key: str  # if it takes a single value
    optional: bool


class Call(NamedTuple):
    service: Ref  # which may not exist: not all that looks like an address is one
    port: int | None
    variable: str  # or the flag


def needs(ref: Ref, obj: Json) -> Iterator[Ref]:
    """A workload's account, its Secrets, ConfigMaps and claims, and the Services that it calls."""
    yield Ref(*account_of(ref, obj))
    yield from (source.ref for source in sources(ref, obj))
    yield from (call.service for call in calls(ref, obj))


def sources(ref: Ref, obj: Json) -> Iterator[Source]:
    spec = pod_spec(obj) or {}
    pulling = [{"secret": one | {"optional": True}} for one in spec.get("imagePullSecrets") or ()]
    for node in walk([spec, pulling], dict):
        for field in (field for field in node if field in _SOURCES):
            names = (dig(node, field, key) for key in ("name", "secretName", "claimName"))
            if name := next(filter(None, names), ""):
                key, optional = (dig(node, field, part) for part in ("key", "optional"))
                used = Ref(_SOURCES[field], ref.namespace, str(name))
                yield Source(used, str(key or ""), bool(optional))


def calls(ref: Ref, obj: Json) -> Iterator[Call]:
    """The addresses in variables and arguments. A bare word needs a name such as `DB_HOST`."""
    for container in containers(pod_spec(obj) or {}):
        texts = [(v.get("name"), v.get("value")) for v in container.get("env") or ()]
        texts += [(str(word).partition("=")[0], word) for word in container.get("args") or ()]
        for name, text in texts:
            for found in _ADDRESS.finditer(str(text or "")):
                if any(found.group("sign", "svc", "port")) or _HOLDS_ADDRESS.search(str(name)):
                    service = Ref("Service", found["namespace"] or ref.namespace, found["host"])
                    yield Call(service, int(found["port"]) if found["port"] else None, str(name))
