"""What the domains on Kubernetes share: clusters, tools and the judgement of changes."""

from collections.abc import Iterable

from nfrspec.api import Masker, Program, hookimpl
from nfrspec.plugins.kubernetes.model.secret_values import without_secret_values

_LOCAL = "`cluster: local`, a real control plane on this machine"
KUBECTL = Program("kubectl", "real clusters, and the kubectl tool", "kubernetes-client")
CONTROL_PLANE = (
    Program("etcd", _LOCAL, "etcd"),
    Program("kube-apiserver", _LOCAL, "kubernetes-server"),
    Program("kube-controller-manager", _LOCAL, "kubernetes-server"),
    Program("kube-scheduler", _LOCAL, "kubernetes-server"),
)


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [KUBECTL, *CONTROL_PLANE, Program("jq", "scripts that filter kubectl's output", "jq")]


@hookimpl
def nfrspec_maskers() -> Iterable[Masker]:
    return [Masker("kubernetes-secrets", "ecret", without_secret_values)]  # in either case
