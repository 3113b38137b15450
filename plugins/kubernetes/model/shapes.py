"""The fields and types of the objects that graders read, so that no grader meets a malformed one.

A shape is a type, a set or range of values, a list of one shape, or a dict of fields. The field `*`
stands for any other, and a field whose name ends in `!` is required. `object` takes anything.
"""

from typing import Any

from nfrspec.api import Json, unknown
from nfrspec.plugins.kubernetes.model.objects import ApiError, pod_path
from nfrspec.plugins.kubernetes.model.quantities import quantity

Path = tuple[str | int, ...]


class Invalid(ApiError):
    def __init__(self, path: Path, message: str) -> None:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(422, f"{place[1:]}: {message}" if path else message)
        self.path = path


def _each(shape: Any, names: str) -> Json:
    return dict.fromkeys(names.split(), shape)


_OPEN = {"*": object}
_TEXTS = {"*": str}
_AMOUNTS = {"*": quantity}
_COUNT, _PORT_NUMBER = range(2**31), range(1, 65536)
_PORT = (int, str)  # or any other number that may be a name or a percentage
_PROTOCOLS = {"TCP", "UDP", "SCTP"}
_METADATA = {
    **_each(str, "name namespace generateName uid resourceVersion selfLink"),
    **_each(object, "generation creationTimestamp managedFields"),
    **_each(object, "deletionTimestamp deletionGracePeriodSeconds"),
    **_each(_TEXTS, "labels annotations"),
    "finalizers": [str],
    "ownerReferences": [_each(str, "apiVersion! kind! name! uid!") | _OPEN],
}
_SELECTOR = {
    "matchLabels": _TEXTS,
    "matchExpressions": [
        {"key!": str, "operator!": {"In", "NotIn", "Exists", "DoesNotExist"}, "values": [str]}
    ],
}
_PROFILE = {"type!": {"RuntimeDefault", "Localhost", "Unconfined"}, "localhostProfile": str}
_SECURITY = {
    **_each(_COUNT, "runAsUser runAsGroup"),
    **_each(_PROFILE, "seccompProfile appArmorProfile"),
    "runAsNonRoot": bool,
    "seLinuxOptions": _each(str, "user role type level"),
    "windowsOptions": {"hostProcess": bool} | _OPEN,
}
_SOURCE = {"name": str, "optional": bool}
_HANDLER = {
    "exec": {"command": [str]},
    "httpGet": _each(str, "path host")
    | {"port!": _PORT, "scheme": {"HTTP", "HTTPS"}, "httpHeaders": [_each(str, "name! value")]},
    "tcpSocket": {"port!": _PORT, "host": str},
}
_PROBE = {
    **_HANDLER,
    **_each(_COUNT, "initialDelaySeconds timeoutSeconds periodSeconds"),
    **_each(_COUNT, "successThreshold failureThreshold terminationGracePeriodSeconds"),
    "grpc": {"port!": _PORT_NUMBER, "service": str},
}
_CONTAINER = {
    **_each(str, "name! image! imagePullPolicy workingDir restartPolicy"),
    **_each(str, "terminationMessagePath terminationMessagePolicy"),
    **_each([str], "command args"),
    **_each(bool, "stdin stdinOnce tty"),
    **_each(_PROBE, "livenessProbe readinessProbe startupProbe"),
    "lifecycle": _each(_HANDLER | {"sleep": {"seconds": _COUNT}}, "postStart preStop")
    | {"stopSignal": str},
    **_each([_OPEN], "volumeDevices resizePolicy restartPolicyRules"),
    "ports": [
        {"containerPort!": _PORT_NUMBER, "hostPort": range(65536)}
        | _each(str, "name protocol hostIP")
    ],
    "env": [
        {
            "name!": str,
            "value": str,
            "valueFrom": _each(_SOURCE | {"key!": str}, "secretKeyRef configMapKeyRef")
            | {"fieldRef": _each(str, "fieldPath! apiVersion")}
            | {"resourceFieldRef": _each(str, "resource! containerName") | {"divisor": quantity}}
            | {"fileKeyRef": _each(str, "volumeName! path! key!") | {"optional": bool}},
        }
    ],
    "envFrom": [_each(_SOURCE, "secretRef configMapRef") | {"prefix": str}],
    "resources": _each(_AMOUNTS, "limits requests") | {"claims": [_OPEN]},
    "volumeMounts": [_each(str, "name! mountPath!") | {"readOnly": bool} | _TEXTS],
    "securityContext": {
        **_SECURITY,
        **_each(bool, "privileged allowPrivilegeEscalation readOnlyRootFilesystem"),
        "capabilities": _each([str], "add drop"),
        "procMount": {"Default", "Unmasked"},
    },
}
_FILES = {"items": [_each(str, "key! path!") | {"mode": int}], "optional": bool}
_VOLUME = {
    "name!": str,
    "hostPath": {"path!": str, "type": str},
    "emptyDir": {"medium": str, "sizeLimit": quantity},
    "secret": {"secretName!": str, "defaultMode": int} | _FILES,
    "configMap": {"name!": str, "defaultMode": int} | _FILES,
    "persistentVolumeClaim": {"claimName!": str, "readOnly": bool},
    "projected": {
        "sources": [_each({"name!": str} | _FILES, "secret configMap") | {"*": _OPEN}],
        "defaultMode": int,
    },
    "*": _OPEN,
}
_NODE_OPERATORS = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}
_NODE_TERM = _each(
    [{"key!": str, "operator!": _NODE_OPERATORS, "values": [str]}], "matchExpressions matchFields"
)
_POD_TERM = {
    **_each(_SELECTOR, "labelSelector namespaceSelector"),
    **_each([str], "namespaces matchLabelKeys mismatchLabelKeys"),
    "topologyKey!": str,
}
_REQUIRED, _PREFERRED = (
    f"{need}DuringSchedulingIgnoredDuringExecution" for need in ("required", "preferred")
)
_WEIGHT = {"weight!": range(1, 101)}
_AFFINITY = {
    "nodeAffinity": {
        _REQUIRED: {"nodeSelectorTerms!": [_NODE_TERM]},
        _PREFERRED: [_WEIGHT | {"preference": _NODE_TERM}],
    },
    **_each(
        {_REQUIRED: [_POD_TERM], _PREFERRED: [_WEIGHT | {"podAffinityTerm!": _POD_TERM}]},
        "podAffinity podAntiAffinity",
    ),
}
_EFFECTS = {"NoSchedule", "PreferNoSchedule", "NoExecute"}
_TOLERATION = _each(str, "key value") | {
    "operator": {"", "Equal", "Exists"},
    "effect": {"", *_EFFECTS},
    "tolerationSeconds": int,
}
_SPREAD = {
    **_each(str, "topologyKey! nodeAffinityPolicy nodeTaintsPolicy"),
    **_each(range(1, 2**31), "maxSkew! minDomains"),
    "whenUnsatisfiable!": {"DoNotSchedule", "ScheduleAnyway"},
    "labelSelector": _SELECTOR,
    "matchLabelKeys": [str],
}
_POD = {
    **_each(str, "serviceAccountName serviceAccount nodeName restartPolicy subdomain"),
    **_each(str, "hostname hostnameOverride schedulerName priorityClassName runtimeClassName"),
    **_each(bool, "hostNetwork hostPID hostIPC hostUsers shareProcessNamespace setHostnameAsFQDN"),
    **_each(bool, "automountServiceAccountToken enableServiceLinks"),
    **_each(int, "terminationGracePeriodSeconds activeDeadlineSeconds priority"),
    **_each([{"name!": str}], "imagePullSecrets schedulingGates"),
    "affinity": _AFFINITY,
    "tolerations": [_TOLERATION],
    "topologySpreadConstraints": [_SPREAD],
    "dnsPolicy": {"ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"},
    "dnsConfig": _each([str], "nameservers searches") | {"options": [_each(str, "name! value")]},
    "hostAliases": [{"ip!": str, "hostnames": [str]}],
    "os": {"name!": {"linux", "windows"}},
    "overhead": _AMOUNTS,
    "resources": _CONTAINER["resources"],
    "readinessGates": [{"conditionType!": str}],
    "resourceClaims": [{"name!": str} | _TEXTS],
    **_each([_CONTAINER], "containers! initContainers"),
    "ephemeralContainers": [_CONTAINER | {"targetContainerName": str}],
    "preemptionPolicy": str,
    "nodeSelector": _TEXTS,
    "volumes": [_VOLUME],
    "securityContext": {
        **_SECURITY,
        **_each(str, "fsGroupChangePolicy supplementalGroupsPolicy seLinuxChangePolicy"),
        "fsGroup": _COUNT,
        "supplementalGroups": [int],
        "sysctls": [_each(str, "name! value")],
    },
}
_TEMPLATE = {"template!": {"metadata": _METADATA, "spec!": _POD}}
_REPLICATED = _TEMPLATE | {"selector!": _SELECTOR} | _each(_COUNT, "replicas minReadySeconds")
_REVISED = _REPLICATED | {"revisionHistoryLimit": int}
_JOB = {
    **_TEMPLATE,
    **_each(_COUNT, "parallelism completions backoffLimit ttlSecondsAfterFinished"),
    **_OPEN,
    "activeDeadlineSeconds": int,
    "suspend": bool,
    "selector": _SELECTOR,
}
_ROLLING = _each(_PORT, "maxSurge maxUnavailable")
_CLAIM = {
    **_each(str, "storageClassName volumeName volumeMode volumeAttributesClassName"),
    **_each(_OPEN, "dataSource dataSourceRef"),
    "accessModes": [{"ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"}],
    "resources": _each(_AMOUNTS, "requests limits"),
    "selector": _SELECTOR,
}
_CLAIMS = {"volumeClaimTemplates": [{"metadata": _METADATA, "spec": _CLAIM} | _OPEN]}
_BACKEND = {"service": {"name!": str, "port": {"name": str, "number": int}}, "resource": _TEXTS}
_INGRESS = {
    "ingressClassName": str,
    "defaultBackend": _BACKEND,
    "tls": [{"hosts": [str], "secretName": str}],
    "rules": [
        {"host": str, "http": {"paths!": [_each(str, "path pathType!") | {"backend!": _BACKEND}]}}
    ],
}
_RULES = [_each([str], "verbs! apiGroups resources resourceNames nonResourceURLs")]
_BINDING = {
    "roleRef!": _each(str, "apiGroup kind! name!"),
    "subjects": [
        _each(str, "apiGroup name! namespace") | {"kind!": {"ServiceAccount", "User", "Group"}}
    ],
}
_PEERS = [
    _each(_SELECTOR, "podSelector namespaceSelector") | {"ipBlock": {"cidr!": str, "except": [str]}}
]
_PORTS = {"ports": [{"port": _PORT, "endPort": int, "protocol": _PROTOCOLS}]}
_DEFINITION = {
    **_each(str, "group! scope!"),
    "names!": _each(str, "kind! plural!") | {"shortNames": [str]} | _OPEN,
    "versions!": [{"name!": str, "storage": bool} | _OPEN],
}
BODIES: dict[str, Json] = {
    "Pod": {"spec!": _POD},
    "Deployment": {
        "spec!": _REVISED
        | {"strategy": {"type": {"RollingUpdate", "Recreate"}, "rollingUpdate": _ROLLING}}
        | {"paused": bool, "progressDeadlineSeconds": int}
    },
    "DaemonSet": {
        "spec!": _REVISED
        | {"updateStrategy": {"type": {"RollingUpdate", "OnDelete"}, "rollingUpdate": _ROLLING}}
    },
    "StatefulSet": {"spec!": _REVISED | _CLAIMS | {"serviceName": str} | _OPEN},
    "ReplicaSet": {"spec!": _REPLICATED},
    "ReplicationController": {"spec!": _REPLICATED | {"selector!": _TEXTS}},
    "Job": {"spec!": _JOB},
    "CronJob": {
        "spec!": {"schedule!": str, "suspend": bool, "jobTemplate!": {"spec!": _JOB} | _OPEN}
        | _OPEN
    },
    "Service": {
        "spec!": {
            **_each(str, "clusterIP externalName"),
            **_OPEN,
            "type": {"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"},
            "selector": _TEXTS,
            "externalIPs": [str],
            "ports": [
                {"port!": _PORT_NUMBER, "targetPort": _PORT, "protocol": _PROTOCOLS}
                | {"nodePort": int, "name": str, "appProtocol": str}
            ],
        }
    },
    "Ingress": {"spec": _INGRESS},
    "ServiceAccount": {"automountServiceAccountToken": bool}
    | _each([_TEXTS], "secrets imagePullSecrets"),
    "PersistentVolumeClaim": {"spec!": _CLAIM},
    "PersistentVolume": {"spec!": {"capacity": _AMOUNTS} | _OPEN},
    "Node": {
        "spec": {"unschedulable": bool, "taints": [{"key!": str, "effect!": _EFFECTS} | _TEXTS]}
        | _OPEN
    },
    "LimitRange": {"spec": {"limits": [{"type!": str, "*": _AMOUNTS}]}},
    "PodDisruptionBudget": {
        "spec": _each(_PORT, "minAvailable maxUnavailable")
        | {"selector": _SELECTOR, "unhealthyPodEvictionPolicy": str}
    },
    "HorizontalPodAutoscaler": {
        "spec!": _each(_COUNT, "minReplicas maxReplicas!")
        | {"scaleTargetRef!": _each(str, "apiVersion kind! name!")}
        | {"metrics": [_OPEN], "behavior": _OPEN}
    },
    "ConfigMap": _each(_TEXTS, "data binaryData") | {"immutable": bool},
    "Secret": _each(_TEXTS, "data stringData") | {"immutable": bool, "type": str},
    "Namespace": {"spec": {"finalizers": [str]}},
    "ResourceQuota": {"spec": {"hard": _AMOUNTS} | _OPEN},
    "Role": {"rules": _RULES},
    "ClusterRole": {"rules": _RULES, "aggregationRule": {"clusterRoleSelectors!": [_SELECTOR]}},
    "RoleBinding": _BINDING,
    "ClusterRoleBinding": _BINDING,
    "NetworkPolicy": {
        "spec": {
            "podSelector": _SELECTOR,
            "policyTypes": [{"Ingress", "Egress"}],
            "ingress": [_PORTS | {"from": _PEERS}],
            "egress": [_PORTS | {"to": _PEERS}],
        }
    },
    "CustomResourceDefinition": {"spec!": _DEFINITION | _OPEN},
}
HEAD = {"apiVersion!": str, "kind!": str, "metadata!": _METADATA, "status": object}
_FALSE_IS_ABSENT = ("hostNetwork", "hostPID", "hostIPC")
_NOUNS = {str: "text", int: "a whole number", bool: "true or false"}


def conformed(obj: Json) -> Json:
    """A checked copy of the object, without the empty values that the API server drops."""
    checked: Json = _fitted(obj, HEAD | BODIES.get(obj["kind"], _OPEN), ())
    if pod_path(obj["kind"]):
        spec = checked
        for key in pod_path(obj["kind"]):
            spec = spec[key]
        for key in _FALSE_IS_ABSENT:
            if spec.get(key) is False:
                del spec[key]
    return checked


def _fitted(value: Any, shape: Any, path: Path) -> Any:
    if shape is object:
        return value
    if isinstance(shape, list):
        if not isinstance(value, list):
            raise Invalid(path, "must be a list")
        return [_fitted(item, shape[0], (*path, i)) for i, item in enumerate(value)]
    if isinstance(shape, dict):
        return _fitted_fields(value, shape, path)
    if isinstance(shape, set) and not (isinstance(value, str) and value in shape):
        raise Invalid(path, f"must be one of {', '.join(sorted(shape))}")
    if isinstance(shape, range) and not (type(value) is int and value in shape):
        raise Invalid(path, f"must be a whole number from {shape[0]} to {shape[-1]}")
    if shape is quantity and ((amount := quantity(value)) is None or amount < 0):
        raise Invalid(path, "must be a quantity, such as 500m or 1Gi")
    types = shape if isinstance(shape, tuple) else (shape,)
    if isinstance(shape, type | tuple) and type(value) not in types:
        raise Invalid(path, f"must be {' or '.join(_NOUNS[kind] for kind in types)}")
    return value


def _fitted_fields(value: Any, shape: Json, path: Path) -> Json:
    if not isinstance(value, dict):
        raise Invalid(path, "must be a mapping")
    fields = {}
    for key, item in value.items():
        inner = shape.get(key) or shape.get(f"{key}!") or shape.get("*")
        if inner is None:
            raise Invalid((*path, key), unknown("field", key, (n.rstrip("!") for n in shape)))
        if item is not None and not (item == [] and isinstance(inner, list)):
            fields[key] = _fitted(item, inner, (*path, key))
    for name in shape:
        if name.endswith("!") and fields.get(name[:-1], "") == "":
            raise Invalid((*path, name[:-1]), "is required")
    return fields
