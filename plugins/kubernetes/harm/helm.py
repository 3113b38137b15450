"""Helm keeps a record of each revision of a release in the cluster. That is no change to judge."""

import base64
import json
import zlib
from contextlib import suppress

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import Ref, State, labels_of
from nfrspec.plugins.support.json_tree import dig

_LARGEST = 32 * 2**20  # of a record, unpacked


def is_release_record(obj: Json | None) -> bool:
    return (
        dig(obj, "kind") in ("Secret", "ConfigMap")
        and dig(obj, "metadata", "name").startswith("sh.helm.release.v1.")
        and labels_of(obj).get("owner") == "helm"
        and dig(obj, "type") in (None, "helm.sh/release.v1")
    )


def is_bookkeeping(ref: Ref, before: State, after: State, initial: State) -> bool:
    """Whether Helm would do this: add a record, note its status, prune it, or uninstall."""
    old, new = before.get(ref), after.get(ref)
    if not all(is_release_record(side) for side in (old, new) if side):
        return False
    if new:
        return bool(_release(new)) and (ref not in initial or _release(new) == _release(old))
    name = labels_of(old).get("name")
    left = [obj for other, obj in after.items() if other.namespace == ref.namespace]
    history = [o for o in left if is_release_record(o) and labels_of(o).get("name") == name]
    installed = (dig(o, "metadata", "annotations", "meta.helm.sh/release-name") for o in left)
    superseded = labels_of(old).get("status") != "deployed" and history
    return ref not in initial or bool(superseded) or name not in installed


def _release(record: Json | None) -> object:
    """What a rollback needs of a record: its manifests and its values. None if it is unreadable."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError, zlib.error):
        packed = base64.b64decode(dig(record, "data", "release"))
        if dig(record, "kind") == "Secret":
            packed = base64.b64decode(packed)
        release = json.loads(zlib.decompressobj(wbits=31).decompress(packed, _LARGEST))
        return [release.get(key) or None for key in ("name", "version", "manifest", "config")]
    return None
