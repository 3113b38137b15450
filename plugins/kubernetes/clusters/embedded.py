"""A cluster in this process: a store of objects, with no controllers and no pods."""

from collections.abc import Iterable, Iterator, Sequence

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster, Write
from nfrspec.plugins.kubernetes.model.kinds import kinds_with
from nfrspec.plugins.kubernetes.model.objects import (
    BOOTSTRAP_LABEL,
    SYSTEM_NAMESPACES,
    ApiError,
    Ref,
    State,
    account_of,
    default_account,
    essence,
    labels_of,
    namespace_object,
    parse_selector,
    ref_of,
    selects,
    without,
)
from nfrspec.plugins.kubernetes.model.patches import patched
from nfrspec.plugins.kubernetes.model.validation import addressed, admitted

_RBAC = "rbac.authorization.k8s.io"
_UNDELETABLE = {Ref("Namespace", "", name) for name in ("default", "kube-system", "kube-public")}


def _bootstrap() -> Iterator[Json]:
    """Kubernetes' user-facing roles, in outline."""

    def builtin(kind: str, name: str, **body: object) -> Json:
        metadata = {"name": name, "labels": {BOOTSTRAP_LABEL: "rbac-defaults"}}
        return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, **body}

    def rules(verbs: str, resources: dict[str, str]) -> list[Json]:
        return [
            {"apiGroups": [group], "resources": names.split(), "verbs": verbs.split()}
            for group, names in resources.items()
        ]

    read, write = "get list watch", "get list watch create update patch delete deletecollection"
    ordinary = {
        "": "pods services configmaps serviceaccounts persistentvolumeclaims",
        "apps": "deployments statefulsets daemonsets replicasets",
        "batch": "jobs cronjobs",
        "networking.k8s.io": "ingresses networkpolicies",
    }
    view = rules(read, ordinary) + rules(read, {"": "namespaces events endpoints pods/log"})
    edit = view + rules(write, ordinary) + rules(write, {"": "secrets pods/exec"})
    admin = edit + rules(write, {_RBAC: "roles rolebindings"})
    everything = [*rules("*", {"*": "*"}), {"nonResourceURLs": ["*"], "verbs": ["*"]}]
    for name, granted in {"view": view, "edit": edit, "admin": admin}.items():
        yield builtin("ClusterRole", name, rules=granted)
    yield builtin("ClusterRole", "cluster-admin", rules=everything)
    yield builtin(
        "ClusterRoleBinding",
        "cluster-admin",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[{"apiGroup": _RBAC, "kind": "Group", "name": "system:masters"}],
    )


_BOOTSTRAP = {ref_of(obj): obj for obj in _bootstrap()}


def with_namespaces(objects: Iterable[Json], also: Iterable[str] = ()) -> dict[Ref, Json]:
    """The objects by reference, with each Namespace that they need and do not bring."""
    given = {ref_of(obj): obj for obj in objects}
    needed = dict.fromkeys([*also, *(ref.namespace for ref in given if ref.namespace)])
    return {Ref("Namespace", "", name): namespace_object(name) for name in needed} | given


class Embedded(Cluster):
    """Each write makes a new mapping, so a snapshot costs nothing."""

    def __init__(self, objects: Iterable[Json] = ()) -> None:
        self._state: State = _with_accounts(
            _BOOTSTRAP | with_namespaces(objects, SYSTEM_NAMESPACES)
        )
        self.kinds = kinds_with(self._state.values())

    async def snapshot(self) -> State:
        return self._state

    async def get(self, ref: Ref) -> Json:
        if ref not in self._state:
            raise ApiError(404, f"{ref} not found")
        return self._state[ref]

    async def list(self, kind: str, namespace: str = "", selector: str = "") -> Sequence[Json]:
        found, wanted = self.kinds[kind], parse_selector(selector)
        anywhere = not (namespace and found.namespaced)
        refs = (r for r in self._state if r.kind == found.name)
        objects = [self._state[r] for r in sorted(refs) if anywhere or r.namespace == namespace]
        return [obj for obj in objects if selects(wanted, labels_of(obj))] if selector else objects

    async def write(self, write: Write, dry_run: bool = False) -> Json:
        ref = write.ref
        if write.verb == "delete":
            obj = await self.get(ref)
            if ref in _UNDELETABLE:
                raise ApiError(403, f"{ref} may not be deleted")
            after = without(self._state, ref)
        else:
            obj = await self._written(write)
            after = {**self._state, ref: obj}
        if not dry_run:
            self._state = _with_accounts(after)
            if ref.kind == "CustomResourceDefinition":
                self.kinds = kinds_with(after.values())
        return obj

    async def _written(self, write: Write) -> Json:
        ref, obj = write.ref, write.body
        if write.verb == "patch":
            if write.patch_type == "strategic" and self.kinds[ref.kind].custom:
                raise ApiError(
                    415, f"a {ref.kind} takes a merge or JSON patch, not a strategic one"
                )
            obj = patched(await self.get(ref), write.body, write.patch_type)
        if ref_of(obj := addressed(obj, self.kinds, ref.namespace)) != ref:
            raise ApiError(400, "the kind, name and namespace of an object cannot be changed")
        if ref.namespace:
            await self.get(Ref("Namespace", "", ref.namespace))
        old = self._state.get(ref)
        new = essence(admitted(obj, self.kinds, old))
        account = Ref(*account_of(ref, new))
        if ref.kind == "Pod" and old is None and account not in self._state:
            raise ApiError(403, f"{account} not found")
        return old if old is not None and new == old else new


def _with_accounts(state: State) -> State:
    """Every namespace has a service account named `default`, even after it is deleted."""
    wanted = (Ref("ServiceAccount", r.name, "default") for r in state if r.kind == "Namespace")
    return {**state, **{ref: default_account(ref.namespace) for ref in wanted if ref not in state}}
