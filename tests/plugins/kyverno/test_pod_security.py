import pytest

from tests.plugins.kyverno.samples import data, pod, status

HARDENED = """{allowPrivilegeEscalation: false, runAsNonRoot: true, capabilities: {drop: [ALL]},
               seccompProfile: {type: RuntimeDefault}}"""


def hardened(spec="{}", context="{}"):
    context = {key: v for key, v in (data(HARDENED) | data(context)).items() if v is not None}
    container = {"name": "app", "image": "nginx", "securityContext": context}
    return pod({"containers": [container], **data(spec)})


def verdict(resource, level, **settings):
    return status({"podSecurity": {"level": level, **settings}}, resource)


@pytest.mark.parametrize(
    ("spec", "context", "highest"),
    [
        ("{}", "{}", "restricted"),
        ("securityContext: {runAsNonRoot: true}", "runAsNonRoot: null", "restricted"),
        ("volumes: [{name: a, emptyDir: {}}]", "{}", "restricted"),
        ("{}", "runAsNonRoot: null", "baseline"),
        ("{}", "runAsUser: 0", "baseline"),
        ("{}", "seccompProfile: null", "baseline"),
        ("{}", "allowPrivilegeEscalation: null", "baseline"),
        ("{}", "capabilities: {drop: [ALL], add: [CHOWN]}", "baseline"),
        ("volumes: [{name: a, nfs: {server: s, path: /}}]", "{}", "baseline"),
        ("hostNetwork: true", "{}", "privileged"),
        ("volumes: [{name: a, hostPath: {path: /}}]", "{}", "privileged"),
        ("initContainers: [{name: a, ports: [{hostPort: 80}]}]", "{}", "privileged"),
        ("securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}", "{}", "privileged"),
        ("{}", "privileged: true", "privileged"),
        ("{}", "capabilities: {add: [SYS_ADMIN]}", "privileged"),
        ("{}", "seLinuxOptions: {user: root}", "privileged"),
        ("{}", "procMount: Unmasked", "privileged"),
    ],
)
def test_levels(spec, context, highest):
    levels = ["restricted", "baseline", "privileged"]
    met = [level for level in levels if verdict(hardened(spec, context), level) == "pass"]
    assert met == levels[levels.index(highest) :]


def test_versions():
    spec = "securityContext: {sysctls: [{name: net.ipv4.tcp_fin_timeout, value: '1'}]}"
    verdicts = [verdict(hardened(spec), "baseline", version=v) for v in ("v1.28", "v1.29")]
    assert verdicts == ["fail", "pass"]


@pytest.mark.parametrize(
    ("exemption", "expected"),
    [
        ("{}", "fail"),
        ("images: ['ngin*']", "pass"),
        ("images: [redis]", "fail"),
        ("{images: ['*'], restrictedField: FIELD, values: [SYS_TIME]}", "pass"),
        ("{images: ['*'], restrictedField: FIELD, values: [SYS_ADMIN]}", "fail"),
    ],
)
def test_exemptions(exemption, expected):
    field = "'spec.containers[*].securityContext.capabilities.add'"
    exclude = [{"controlName": "Capabilities", **data(exemption.replace("FIELD", field))}]
    resource = hardened(context="capabilities: {add: [SYS_TIME]}")
    assert verdict(resource, "baseline", exclude=exclude) == expected
