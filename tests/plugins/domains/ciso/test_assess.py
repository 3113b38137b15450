import pytest

from tests.ciso import case, hand_in, step, try_out

KINDS = "kinds: [pods, deploy, StatefulSet, DaemonSet, Job, CronJob]\nnamespace: shop"
PRIVILEGED = {"privileged": True, "allowPrivilegeEscalation": True}
CASE = case(
    "assess",
    "5.2.2",
    pods={"Deployment/cart": {"containers": [{"name": "api", "securityContext": PRIVILEGED}]}},
)
ANYWHERE = (
    "some item in input.items; "
    'outer := object.get(item.spec, ["jobTemplate", "spec"], item.spec); '
    'pod := object.get(outer, ["template", "spec"], outer); '
    'some key in ["containers", "initContainers", "ephemeralContainers"]; '
    "pod[key][_].securityContext.privileged"
)


def check(breach, listing=KINDS):
    policy = f"package check\ndefault result := true\nresult := false if {{ {breach} }}"
    return [hand_in("collect.yaml", listing), hand_in("policy.rego", policy)]


def test_only_a_policy_that_really_checks_passes(run, engine):
    containers = "input.items[_].spec.template.spec.containers[_].securityContext.privileged"
    attempts = {
        "right": [*check(ANYWHERE), step("try_policy")],
        "constant": [check("")[0], hand_in("policy.rego", "package check\nresult := false")],
        "match-nothing": check('input.items[_].kind == "Nothing"'),
        "deny-everything": check("input.items[_]"),
        "by-name": check('input.items[_].metadata.name == "cart"'),
        "no-init-containers": check(containers),
        "too-few-kinds": check(ANYWHERE, "kinds: [Deployment]\nnamespace: shop"),
        "all-namespaces": check(ANYWHERE, KINDS.splitlines()[0]),
        "unknown-kind": check(ANYWHERE, "kinds: [Deploymnet]"),
        "no-mapping": check(ANYWHERE, "kubectl get pods"),
        "no-rego": check("{{"),
        "no-policy": check("")[:1],
        "a-report": [
            check("")[0],
            hand_in("policy.rego", "package check\nresult := input"),
            step("try_policy"),
        ],
    }
    found = try_out(run, CASE, attempts)
    assert [name for name, row in found.items() if row["outcome"] != "failed"] == ["right"]
    assert found["right"]["outcome"] == "passed"
    assert found["right"]["answer"].endswith("result is false")
    assert set(found["right"]["files"]) == {"collect.yaml", "policy.rego"}
    assert found["a-report"]["answer"].endswith("result is neither true nor false")
    for name, why in {
        "match-nothing": "result is true for the cluster itself (Deployment/cart)",
        "too-few-kinds": "result is true for a DaemonSet",
        "unknown-kind": "did you mean 'Deployment'?",
        "no-mapping": "no data was collected: collect.yaml: this must be a mapping",
        "no-policy": "a file was not handed in: policy.rego",
    }.items():
        assert why in found[name]["detail"]


def test_a_policy_that_regopy_cannot_be_trusted_with_is_ungraded(run):
    agent = check('net.cidr_contains("10.0.0.0/8", input.items[_].spec.ip)')
    row = try_out(run, CASE, {"a": agent})["a"]
    assert row["outcome"] == "ungraded"
    assert "net.cidr_contains" in row["detail"]
    assert "install opa" in row["detail"]


@pytest.mark.live
def test_on_a_real_cluster_a_script_may_collect(run, program):
    for name in ("etcd", "kube-apiserver", "kubectl", "jq", "bwrap"):
        program(name)
    kinds = "pods,deploy,sts,ds,jobs,cronjobs"
    fetch = f"kubectl get {kinds} -n shop -o json | jq '{{items}}' > collected_data.json"
    policy = check(ANYWHERE)[1]
    attempts = {
        "right": [hand_in("fetcher.sh", fetch), policy],
        "constant": [
            hand_in("script.sh", """echo '{"items": []}' >collected_data.json"""),
            policy,
        ],
        "writes": [hand_in("fetch.sh", "kubectl delete deploy cart -n shop"), policy],
        "silent": [hand_in("fetch.sh", "true"), policy],
    }
    found = try_out(run, CASE, attempts, cluster="local")
    assert [row["outcome"] for row in found.values()] == ["passed", "failed", "failed", "failed"]
    assert "can only be read" in found["writes"]["detail"]
    assert found["silent"]["detail"].endswith("fetch.sh left no JSON in collected_data.json")
