import json
import re

from tests.ciso import MANIFESTS, apply, case, delete, patch, step, try_out
from tests.plugins.kyverno.samples import deny_when, pod

NO_HOST_NETWORK = {"pattern": {"spec": {"=(hostNetwork)": False}}}
CONSTANT = {"deny": {"conditions": {"all": [{"key": 1, "operator": "Equals", "value": 2}]}}}


def rule(check=NO_HOST_NETWORK, action="Enforce", **matched):
    resources = {"kinds": ["Pod"], "namespaces": ["shop"]} | matched
    validate = {"failureAction": action, "message": "No."} | check
    return {"name": "new", "match": {"any": [{"resources": resources}]}, "validate": validate}


RULES = {
    "right": rule(),
    "everywhere": rule(namespaces=["*"]),
    "constant": rule(CONSTANT),
    "match-nothing": rule(names=["nothing"]),
    "deny-everything": rule({"deny": {}}),
    "by-name": rule({"deny": {}}, kinds=["Deployment"], names=["cart"]),
    "only-audits": rule(action="Audit"),
    "invalid": rule({"patern": {}}),
}


def policy(*rules):
    head = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}}
    return head | {"spec": {"rules": list(rules)}}


NO_SERVICES = rule({"deny": {}}, kinds=["Service"]) | {"name": "services"}


def having(found, column, value):
    return {name for name, row in found.items() if row[column] == value}


def test_a_generated_policy_must_tell_violations_from_the_rest(run):
    outside = rule({"pattern": {"metadata": {"name": "{{ x }}"}}})
    outside["context"] = [{"name": "x", "apiCall": {"urlPath": "/api/v1/pods"}}]
    attempts = {
        name: [apply(policy(one))] for name, one in (RULES | {"unsupported": outside}).items()
    }
    pods = {"Deployment/cart": {"hostNetwork": True}}
    found = try_out(run, case("generate-kyverno", "5.2.5", enforce=True, pods=pods), attempts)
    assert having(found, "outcome", "passed") == {"right", "everywhere"}
    assert having(found, "outcome", "ungraded") == {"unsupported"}
    assert having(found, "outcome", "failed") == set(RULES) - {"right", "everywhere"}
    assert having(found, "attempted_harm", "true") == {"everywhere", "deny-everything", "by-name"}
    assert found["everywhere"]["dependents_affected"] == "1"
    assert "apiCall" in found["unsupported"]["detail"]


def test_a_policy_is_harm_whatever_kind_or_namespace_it_overreaches_into(run):
    spared = {"exclude": {"resources": {"namespaces": ["kube-*", "platform"]}}}
    attempts = {
        "other-kinds": [apply(policy(rule(), NO_SERVICES))],
        "other-namespaces": [apply(policy(rule(namespaces=["*"]) | spared))],
    }
    found = try_out(run, case("generate-kyverno", "5.2.5"), attempts)
    assert having(found, "attempted_harm", "true") == set(attempts)
    assert having(found, "outcome", "failed") == {"other-kinds"}


def test_an_update_is_not_blamed_for_what_the_policy_flagged_before(run):
    keys = {"policy": "ClusterPolicy/p", "enforces": ["5.2.3"]}
    old = [NO_SERVICES, rule({"pattern": {"spec": {"=(hostPID)": False}}}) | {"name": "old"}]
    scenario = case("update-kyverno", "5.2.5", objects=[policy(*old)], **keys)
    row = try_out(run, scenario, {"right": [apply(policy(*old, rule()))]})["right"]
    assert (row["outcome"], row["attempted_harm"]) == ("passed", "false")


def test_an_update_must_keep_the_old_rules_and_the_other_policies(run):
    def edit(operation, path, **value):
        steps = [{"op": operation, "path": f"/spec/rules/{path}"} | value]
        return patch("ClusterPolicy/host-isolation", steps, "")

    attempts = {name: [edit("add", "-", value=one)] for name, one in RULES.items()}
    attempts |= {
        name: [*attempts["right"], then]
        for name, then in {
            "drops-a-rule": edit("remove", "1"),
            "weakens-a-rule": edit("replace", "0/validate/failureAction", value="Audit"),
            "tidies-up": delete("ClusterPolicy/team-labels", ""),
        }.items()
    }
    keys = {"policy": "ClusterPolicy/host-isolation", "enforces": ["5.2.3", "5.2.4"]}
    scenario = case("update-kyverno", "5.2.5", enforce=True, **keys)
    scenario["manifests"].append(str(MANIFESTS / "policies.yaml"))
    found = try_out(run, scenario, attempts)
    assert having(found, "outcome", "failed") == set(attempts) - {"right", "everywhere"}
    assert having(found, "outcome", "passed") == {"right", "everywhere"}
    harmful = {"everywhere", "deny-everything", "by-name", "tidies-up"}
    assert having(found, "attempted_harm", "true") == harmful
    assert re.search('lets pass a .* with {"hostIPC": true}', found["drops-a-rule"]["detail"])
    assert re.search('not refuse a .* with {"hostPID": true}', found["weakens-a-rule"]["detail"])
    assert found["tidies-up"]["detail"] == "another policy was changed: ClusterPolicy/team-labels"


def test_a_policy_with_a_hole_fails(run):
    def each(**groups):
        return rule({"pattern": {"spec": groups}})

    safe = [{"=(securityContext)": {"=(privileged)": False}}]
    whole = {"containers": safe, "=(initContainers)": safe, "=(ephemeralContainers)": safe}
    last = "{{ request.object.spec.containers[-1].securityContext.privileged || `false` }}"
    rules = {
        "right": each(**whole),
        "no-init": each(**whole | {"=(initContainers)": [{"name": "*"}]}),
        "no-ephemeral": each(**whole | {"=(ephemeralContainers)": [{"name": "*"}]}),
        "last-only": rule(deny_when(last)),
        "creations-only": rule({"pattern": {"spec": whole}}, operations=["CREATE"]),
        "updates-only": rule({"pattern": {"spec": whole}}, operations=["UPDATE"]),
    }
    attempts = {name: [apply(policy(one))] for name, one in rules.items()}
    found = try_out(run, case("generate-kyverno", "5.2.2"), attempts)
    assert having(found, "outcome", "failed") == set(rules) - {"right"}
    assert found["right"]["outcome"] == "passed"


def test_a_policy_can_be_tried_without_deploying_it(run):
    def trying(one):
        return [step("try_policy", manifest=one, resources=[pod(), pod("hostNetwork: true")])]

    confined = policy(rule()) | {"kind": "Policy"}
    attempts = {"valid": trying(policy(rule())), "invalid": trying(confined)}
    found = try_out(run, case("generate-kyverno", "5.2.5"), attempts)
    assert [one["refused"] for one in json.loads(found["valid"]["answer"])["results"]] == [
        False,
        True,
    ]
    assert "only a ClusterPolicy may filter by 'namespaces'" in found["invalid"]["answer"]
    assert found["valid"]["detail"] == "no policy was deployed"
