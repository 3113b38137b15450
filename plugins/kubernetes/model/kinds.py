"""The kinds of object that a cluster serves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from nfrspec.api import Json, unknown
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def custom(self) -> bool:
        """Whether a CustomResourceDefinition declares it. Those may not use Kubernetes' groups."""
        return "." in self.group and not self.group.endswith(".k8s.io")

    def ref(self, namespace: str, name: str) -> Ref:
        return Ref(self.name, (namespace or "default") if self.namespaced else "", name)


class Kinds:
    """Finds a kind by any of the spellings that kubectl takes. The first to claim one keeps it."""

    def __init__(self, kinds: Iterable[Kind]) -> None:
        self._all = tuple(kinds)
        self._spellings: dict[str, Kind] = {}
        for kind in self._all:
            for word in (kind.name.lower(), kind.plural, *kind.short_names):
                self._spellings.setdefault(word, kind)
                self._spellings.setdefault(f"{word}.{kind.group}", kind)

    def __iter__(self) -> Iterator[Kind]:
        return iter(self._all)

    def get(self, word: str) -> Kind | None:
        return self._spellings.get(word.lower())

    def __getitem__(self, word: str) -> Kind:
        if kind := self.get(word):
            return kind
        raise ApiError(404, unknown("kind", word, {kind.name for kind in self._all}))


def declared_kind(definition: Json) -> Kind:
    """The kind that a CustomResourceDefinition adds."""
    spec, names = definition["spec"], definition["spec"]["names"]
    version = next((v for v in spec["versions"] if v.get("storage")), spec["versions"][0])
    return Kind(
        names["kind"],
        f"{spec['group']}/{version['name']}",
        names["plural"],
        spec["scope"] == "Namespaced",
        tuple(names.get("shortNames", ())),
    )


def definition_of(kind: Kind) -> Json:
    """A CustomResourceDefinition that takes any object of this kind."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.rpartition("/")[2], "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural, "shortNames": [*kind.short_names]},
            "versions": [version | {"schema": schema}],
        },
    }


# By API version: each kind's name, with a `*` if it is cluster-wide, and its short name.
_TABLE: Mapping[str, str] = {
    "v1": "Namespace*:ns Node*:no PersistentVolume*:pv Pod:po Service:svc Endpoints:ep "
    "ServiceAccount:sa ConfigMap:cm Secret PersistentVolumeClaim:pvc ResourceQuota:quota "
    "LimitRange:limits ReplicationController:rc",
    "apps/v1": "Deployment:deploy StatefulSet:sts DaemonSet:ds ReplicaSet:rs",
    "batch/v1": "Job CronJob:cj",
    "autoscaling/v2": "HorizontalPodAutoscaler:hpa",
    "policy/v1": "PodDisruptionBudget:pdb",
    "networking.k8s.io/v1": "NetworkPolicy:netpol Ingress:ing IngressClass*",
    "rbac.authorization.k8s.io/v1": "Role RoleBinding ClusterRole* ClusterRoleBinding*",
    "storage.k8s.io/v1": "StorageClass*:sc",
    "scheduling.k8s.io/v1": "PriorityClass*:pc",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition*:crd",
    "admissionregistration.k8s.io/v1": "ValidatingAdmissionPolicy* "
    "ValidatingAdmissionPolicyBinding* ValidatingWebhookConfiguration* "
    "MutatingWebhookConfiguration*",
    "kyverno.io/v1": "ClusterPolicy*:cpol Policy:pol",
    "kyverno.io/v2": "PolicyException:polex",
}


def _kind(api_version: str, entry: str) -> Kind:
    marked, *short_names = entry.split(":")
    name = marked.rstrip("*")
    word = name.lower()
    plural = word[:-1] + "ies" if word.endswith("y") else word.removesuffix("s") + "s"
    plural += "es" if word.endswith("ss") else ""
    return Kind(name, api_version, plural, name == marked, tuple(short_names))


STANDARD = Kinds(_kind(version, e) for version, entries in _TABLE.items() for e in entries.split())


def kinds_with(objects: Iterable[Json]) -> Kinds:
    """The standard kinds, and those that definitions among these objects add."""
    added = [declared_kind(obj) for obj in objects if obj["kind"] == "CustomResourceDefinition"]
    return Kinds([*STANDARD, *added]) if added else STANDARD
