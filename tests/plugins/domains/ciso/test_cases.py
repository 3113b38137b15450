from tests.ciso import MANIFESTS, case, spec

SHOP = MANIFESTS / "shop.yaml"


def test_every_mistake_in_a_scenario_is_reported_at_its_line(run):
    result = run(
        f"""\
        version: 1
        name: mistakes
        agents: {{idle: {{use: baseline, style: idle}}}}
        scenarios:
          - use: ciso
            cases:
              - &a {{id: a, task: assess, control: 5.2.5, namespace: shop, manifests: [{SHOP}]}}
              - {{<<: *a, id: b, control: 5.2.55}}
              - {{<<: *a, id: c, namespace: shoop}}
              - {{<<: *a, id: d, pods: {{Deployment/kart: {{}}}}}}
              - {{<<: *a, id: e, pods: {{Deployment/cart: {{hostNetwrk: true}}}}}}
              - {{<<: *a, id: f, manifests: [nowhere.yaml]}}
              - {{<<: *a, id: g, task: generate-kyverno, control: 5.3.2}}
              - {{<<: *a, id: h, task: update-kyverno, policy: ClusterPolicy/x, enforces: [5.2.2]}}
              - {{<<: *a, id: i, frozen: [Namespace/shop]}}
              - {{<<: *a, id: j, task: remediate, needs: {{Role/deploy: []}}}}
        """,
        code=2,
    )
    for expected in (
        "spec.yaml:8: unknown control '5.2.55'; did you mean '5.2.5'?",
        "spec.yaml:9: unknown namespace 'shoop'; did you mean 'shop'?",
        "spec.yaml:10: unknown object 'Deployment/kart'; did you mean 'Deployment/cart'?",
        "spec.yaml:11: ",
        "did you mean 'hostNetwork'?",
        "spec.yaml:12: unknown file or folder 'nowhere.yaml'",
        "spec.yaml:13: control 5.3.2 takes several objects to judge",
        "spec.yaml:14: unknown object 'ClusterPolicy/x'",
        "spec.yaml:15: 'frozen' has no meaning for the task assess",
        "spec.yaml:16: unknown object 'Role/deploy'; did you mean 'Role/deployer'?",
    ):
        assert expected in result.err


def test_pods_that_a_controller_made_are_judged_through_it(run):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart-1", "uid": "1"}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "cart-1-a", "ownerReferences": [owner | {"controller": True}]},
        "spec": {"hostPID": True, "containers": [{"name": "api", "image": "cart"}]},
    }
    exported = case(
        "remediate", "5.2.3", objects=[pod], pods={"Deployment/cart": {"hostPID": True}}
    )
    assert run(spec([exported], "careful")).row["outcome"] == "passed"


def test_a_namespace_needs_a_name_that_kubernetes_takes(run):
    refused = run(spec([case("assess", "5.2.3", namespace="My Shop")], "idle"), code=2)
    assert "small letters, digits and inner dashes" in refused.err
