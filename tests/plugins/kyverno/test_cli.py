"""The `kyverno` program, played by a stand-in that prints in its format. The real one never ran."""

import sys

import pytest

from nfrspec.api import InfraError, Ungraded
from nfrspec.plugins.kyverno import InvalidPolicy
from tests.plugins.kyverno.samples import pod, policy, rule, run

ENFORCING = policy(rule("pattern: {spec: {=(hostPID): false}}"), validationFailureAction="Enforce")
RULE = "-" * 70
# It fails the pods of namespaces labelled `tier: prod` that set hostPID.
REPORTING = """
import yaml
command, policies, *flags = sys.argv[1:]
assert command == "apply" and "--policy-report" in flags
def read(flag):
    return list(yaml.safe_load_all(open(flags[flags.index(flag) + 1])))
[policy], [values] = yaml.safe_load_all(open(policies)), read("--values-file")
tiers = {one["name"]: one["labels"].get("tier") for one in values["namespaceSelector"]}
results = [
    {
        "message": "validation error: rule check failed at path /spec/hostPID/",
        "policy": policy["metadata"]["name"],
        "resources": [{"apiVersion": "v1", "kind": "Pod", **pod["metadata"]}],
        "result": FAILURE if pod["spec"].get("hostPID") else "pass",
        "rule": "check",
        "scored": True,
        "source": "kyverno",
        "timestamp": {"nanos": 0, "seconds": 1700000000},
    }
    for pod in read("--resource")
    if tiers[pod["metadata"]["namespace"]] == "prod"
]
report = {"apiVersion": API, "kind": KIND, "metadata": {"name": "merged"}, "results": results}
print(HEADING + yaml.safe_dump(report))
sys.exit(any(result["result"] == "fail" for result in results))
"""


@pytest.fixture
def stand_in(programs):
    def install(body, **constants):
        lines = [
            f"#!{sys.executable}",
            "import sys",
            *(f"{k} = {v!r}" for k, v in constants.items()),
        ]
        lines += [
            "if sys.argv[1] == 'version':",
            "    sys.exit(print('Version: 1.15.2\\nTime: ---'))",
        ]
        (programs / "kyverno").write_text("\n".join([*lines, body]))
        (programs / "kyverno").chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("heading", "api", "kind", "failure"),
    [
        ("", "openreports.io/v1alpha1", "ClusterReport", "fail"),
        (
            f"{RULE}\nPOLICY REPORT:\n{RULE}\n",
            "wgpolicyk8s.io/v1alpha2",
            "ClusterPolicyReport",
            "warn",
        ),
    ],
)
def test_reports_map_back_to_variants_that_share_a_name(stand_in, heading, api, kind, failure):
    stand_in(REPORTING, HEADING=heading, API=api, KIND=kind, FAILURE=failure)
    shop = {"metadata": {"name": "shop", "labels": {"tier": "prod"}}}
    pods = pod(), pod("hostPID: true"), pod("hostPID: true", namespace="test")
    report = run(ENFORCING, *pods, namespaces=[shop])
    assert (report.engine, report.version) == ("kyverno CLI", "1.15.2")
    assert [(r.resource, r.status, r.blocks) for r in report.results] == [
        (0, "pass", False),
        (1, "fail", True),
    ]


@pytest.mark.parametrize(
    ("output", "code", "error"),
    [
        (f"{RULE}\nInvalid Policies:\n1. sample\n{RULE}", 0, InvalidPolicy),
        (
            f"{RULE}\nPolicies Skipped (as required variables are not provided by the user):",
            0,
            Ungraded,
        ),
        ("Error: unknown flag", 1, InfraError),
        ("apiVersion: [", 0, InfraError),
    ],
)
def test_whose_failure_it_is(stand_in, output, code, error):
    stand_in("print(OUTPUT); sys.exit(CODE)", OUTPUT=output, CODE=code)
    with pytest.raises(error):
        run(ENFORCING, pod())


def test_a_policy_that_names_an_address_never_reaches_the_program(stand_in, tmp_path):
    stand_in("open(MARK, 'w')", MARK=str(tmp_path / "ran"))
    context = "[{name: a, apiCall: {service: {url: 'http://127.0.0.1:9/'}}}]"
    loop = f"foreach: [{{list: request.object.spec.containers, deny: {{}}, context: {context}}}]"
    with pytest.raises(Ungraded, match="apiCall"):
        run(policy(rule(loop)), pod())
    assert not (tmp_path / "ran").exists()
