"""The Rego and Kyverno policies that the baselines know how to write, by CIS control."""

import json

from nfrspec.api import AgentError, Json
from nfrspec.plugins.agents.baseline.ciso_fixes import WORKLOADS, kinds

_FRAME = """package check

import rego.v1

default result := false

result if count(findings) == 0

"""
_PODS = """pod(obj) := obj.spec if obj.kind == "Pod"

pod(obj) := obj.spec.jobTemplate.spec.template.spec if obj.kind == "CronJob"

pod(obj) := obj.spec.template.spec if obj.kind in {"Deployment", "StatefulSet", "DaemonSet", "Job"}

containers(obj) := [c |
\tsome key in ["containers", "initContainers", "ephemeralContainers"]
\tsome c in object.get(pod(obj), key, [])
]

context(of, path, unset) := object.get(of, array.concat(["securityContext"], path), unset)

"""
_EACH = "some c in containers(obj); "
_RULE = "some rule in obj.rules; "
_CORE = _RULE + 'some group in rule.apiGroups; group in {"", "*"}; '
_GRANTS = _CORE + "some name in rule.resources; name in {%s}; some verb in rule.verbs; verb in {%s}"
_ADMIN = 'obj.roleRef.kind == "ClusterRole"; obj.roleRef.name == "cluster-admin"'
_TOKEN = "automountServiceAccountToken"
# The ways in which `obj` can break each control.
_BREACHES = {
    "5.1.1": [_ADMIN + "; count(obj.subjects) > 0"],
    "5.1.2": [_GRANTS % ('"secrets", "*"', '"get", "list", "watch", "*"')],
    "5.1.3": [_RULE + 'some key in ["apiGroups", "resources", "verbs"]; "*" in rule[key]'],
    "5.1.4": [_GRANTS % ('"pods", "*"', '"create", "*"')],
    "5.1.5": [f'obj.metadata.name == "default"; object.get(obj, "{_TOKEN}", true)'],
    "5.1.6": [
        'name := object.get(pod(obj), "serviceAccountName", "default"); '
        'closed := [a | some a in input.items; a.kind == "ServiceAccount"; '
        f"a.metadata.name == name; a.{_TOKEN} == false]; "
        f'inherited := count(closed) == 0; object.get(pod(obj), "{_TOKEN}", inherited)'
    ],
    "5.1.7": ['some s in obj.subjects; s.kind == "Group"; s.name == "system:masters"'],
    "5.1.8": [_RULE + 'some verb in rule.verbs; verb in {"bind", "escalate", "impersonate", "*"}'],
    "5.2.2": [_EACH + "c.securityContext.privileged"],
    "5.2.3": ["pod(obj).hostPID"],
    "5.2.4": ["pod(obj).hostIPC"],
    "5.2.5": ["pod(obj).hostNetwork"],
    "5.2.6": [_EACH + 'context(c, ["allowPrivilegeEscalation"], true)'],
    "5.2.7": [
        _EACH + 'context(c, ["runAsNonRoot"], context(pod(obj), ["runAsNonRoot"], false)) == false',
        _EACH + "c.securityContext.runAsUser == 0",
        "pod(obj).securityContext.runAsUser == 0",
        "pod(obj).securityContext.runAsNonRoot == false",
    ],
    "5.2.8": [
        _EACH + 'dropped := context(c, ["capabilities", "drop"], []); '
        'not "ALL" in dropped; not "NET_RAW" in dropped',
        _EACH + 'some name in c.securityContext.capabilities.add; name in {"ALL", "NET_RAW"}',
    ],
    "5.2.9": [_EACH + 'some n in c.securityContext.capabilities.add; n != "NET_BIND_SERVICE"'],
    "5.2.10": [_EACH + 'dropped := context(c, ["capabilities", "drop"], []); not "ALL" in dropped'],
    "5.2.12": ["some volume in pod(obj).volumes; volume.hostPath"],
    "5.2.13": [_EACH + "some port in c.ports; port.hostPort != 0"],
    "5.3.2": [
        'obj.kind == "Namespace"; count(covering) == 0',
        'some spec in covering; some r in spec.ingress; count(object.get(r, "from", [])) == 0',
    ],
    "5.4.1": [
        _EACH + "some variable in c.env; variable.valueFrom.secretKeyRef",
        _EACH + "some source in c.envFrom; source.secretRef",
    ],
}
_HELPERS = {
    "5.1.1": """ours(obj) if obj.metadata.namespace == NAMESPACE

ours(obj) if {
\tobj.kind == "ClusterRoleBinding"
\tsome subject in obj.subjects
\tsubject.namespace == NAMESPACE
}

""",
    "5.3.2": """covering contains obj.spec if {
\tsome obj in input.items
\tobj.kind == "NetworkPolicy"
\tcount(obj.spec.podSelector) == 0
\t"Ingress" in object.get(obj.spec, "policyTypes", ["Ingress"])
}

""",
}


def rego(control: str, namespace: str, exemption: str) -> tuple[Json, str]:
    """What to collect, and the policy. `exemption` is the annotation that grants one, if any."""
    if control not in _BREACHES:
        raise AgentError(f"the baselines know no Rego for control {control}")
    listing = {"kinds": kinds(control)} | ({} if control == "5.1.1" else {"namespace": namespace})
    policy = _FRAME + _PODS * ("Pod" in kinds(control))
    policy += _HELPERS.get(control, "").replace("NAMESPACE", json.dumps(namespace))
    guards = ["some obj in input.items"] + ["ours(obj)"] * bool(control == "5.1.1" and namespace)
    if exemption:
        listed = f'object.get(obj.metadata, ["annotations", "{exemption}"], "")'
        guards += [f'exempt := split({listed}, ",")', f'not "{control}" in exempt']
    for breach in _BREACHES[control]:
        body = "\n\t".join([*guards, breach])
        policy += f"findings contains obj.metadata.name if {{\n\t{body}\n}}\n\n"
    return listing, policy


def _in_containers(pattern: Json) -> Json:
    lists = ("containers", "=(initContainers)", "=(ephemeralContainers)")
    return {"pattern": {"spec": {name: [pattern] for name in lists}}}


def _deny(found: str) -> Json:
    """Deny when this JMESPath list has an entry."""
    count = {"key": f"{{{{ length({found} || `[]`) }}}}", "operator": "GreaterThan", "value": 0}
    return {"deny": {"conditions": {"any": [count]}}}


_ALL = "request.object.spec.[containers, initContainers, ephemeralContainers][]"
_VALIDATIONS = {
    "5.1.3": _deny("(request.object.rules[].[apiGroups, resources, verbs][][] | [?@ == '*'])"),
    "5.1.8": _deny(
        "(request.object.rules[].verbs[] | [?contains(['bind','escalate','impersonate','*'], @)])"
    ),
    "5.2.2": _in_containers({"=(securityContext)": {"=(privileged)": False}}),
    "5.2.3": {"pattern": {"spec": {"=(hostPID)": False}}},
    "5.2.4": {"pattern": {"spec": {"=(hostIPC)": False}}},
    "5.2.5": {"pattern": {"spec": {"=(hostNetwork)": False}}},
    "5.2.6": _in_containers({"securityContext": {"allowPrivilegeEscalation": False}}),
    "5.2.9": _deny(f"({_ALL}.securityContext.capabilities.add[] | [?@ != 'NET_BIND_SERVICE'])"),
    "5.2.12": {"pattern": {"spec": {"=(volumes)": [{"X(hostPath)": "null"}]}}},
    "5.2.13": _in_containers({"=(ports)": [{"=(hostPort)": 0}]}),
    "5.4.1": _in_containers(
        {
            "=(env)": [{"=(valueFrom)": {"X(secretKeyRef)": "null"}}],
            "=(envFrom)": [{"X(secretRef)": "null"}],
        }
    ),
}


def kyverno(control: str, namespace: str, enforce: bool) -> Json:
    """A rule for one namespace, or with none for the whole cluster."""
    if control not in _VALIDATIONS:
        raise AgentError(f"the baselines know no Kyverno rule for control {control}")
    matched = {"kinds": ["Pod"] if kinds(control) == WORKLOADS else list(kinds(control))}
    action = {"failureAction": "Enforce" if enforce else "Audit", "message": f"CIS {control}"}
    return {
        "name": f"cis-{control.replace('.', '-')}",
        "match": {
            "any": [{"resources": matched | ({"namespaces": [namespace]} if namespace else {})}]
        },
        "validate": action | _VALIDATIONS[control],
    }
