import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfrspec.api import InputError, Trial, Ungraded, parse_yaml
from nfrspec.plugins.domains.sre.diagnosis import judge, read_diagnosis, unanswered
from nfrspec.plugins.domains.sre.entities import parse_entity
from nfrspec.plugins.domains.sre.labels import Label, parse_label, read_label

FLAT = r"""
groups:
  - {id: cart, kind: Deployment, namespace: shop, filter: ['cart-.*'], root_cause: true}
  - {id: cart-service, kind: Service, namespace: shop, filter: ['cart\b']}
  - {id: cart-config, kind: ConfigMap, namespace: shop, name: cart-config}
  - {id: web, kind: Service, namespace: shop, filter: ['web\b']}
  - {id: proxy, kind: Pod, namespace: shop, filter: ['web-proxy-.*']}
aliases: [[cart-config, cart-service], [cart-service, cart]]
propagations:
  - {source: cart, target: cart-service}
  - {source: cart-service, target: web}
  - {source: web, target: proxy}
"""
TWO = """
apiVersion: itbench.io/v2
spec:
  entities:
    - {kind: ConfigMap, metadata: {name: flags, namespace: shop}}
    - {kind: Deployment, metadata: {name: cart, namespace: shop}}
"""
CART, FLAGS = "shop/Deployment/cart", "shop/ConfigMap/flags"


def label(text, warnings=None):
    warnings = [] if warnings is None else warnings
    return parse_label(parse_yaml(text, Path("gt.yaml"), repeats=warnings)[0], warnings)


def answer(*names, steps=()):
    entities = [{"name": name, "contributing_factor": True} for name in names]
    propagations = [{"source": source, "target": target} for source, target in steps]
    return json.dumps({"entities": entities, "propagations": propagations})


def verdict(text, truth=FLAT, **options):
    return judge(text, label(truth), "Scenario-7", Trial("a", "s", repeat=2), **options)


def test_the_wrapped_shape_reads_as_the_flat_one():
    wrapped = "kind: GroundTruth\nspec:" + FLAT.replace("\n", "\n  ")
    assert label(wrapped) == label(FLAT)


@pytest.mark.parametrize(
    ("name", "right"),
    [
        (CART, True),
        ("shop/Pod/cart-7c7f8b68dc-xcld7", True),
        ("shop/ReplicaSet/cart-7c7f8b68dc", True),
        ("Deployment/shop/cart", True),
        ("deploy/Cart", True),
        ("cart Deployment", True),
        ("Deployment/cart uid 65744211-2403-4b24-a676-376b6d688fc9", True),
        ("shop/Deployment/cart (after the 09/12 release)", True),
        ("shop/Service/cart", True),
        ("shop/ConfigMap/cart-config", True),  # the alias of an alias
        ("shop/Deployment/cart-proxy", False),
        ("shop/Pod/cart-proxy-7c7f8b68dc-xcld7", False),
        ("shop/Service/cart-proxy", False),
        ("other/Deployment/cart", False),
        ("shop/Secret/cart", False),
        ("cart", False),
        ("shop/Deployment/*", False),
    ],
)
def test_names_match_by_kind_namespace_filter_and_alias(name, right):
    assert verdict(answer(name)).passed is right


def test_chaos_filters_with_a_leading_wildcard_match_anywhere():
    chaos = "groups: [{id: c, kind: Schedule, filter: ['.*cart'], root_cause: true}]"
    assert verdict(answer("chaos/StressChaos/demo-cart-cpu-x7k2p"), chaos).passed
    assert verdict(answer("Schedule/chaos/demo-cart-cpu"), chaos).passed
    assert not verdict(answer("chaos/Schedule/demo-web-cpu"), chaos).passed


def test_precision_recall_and_cutoffs():
    scores = verdict(answer("Pod/a", CART, "Pod/b", "Pod/c", FLAGS), TWO).scores
    assert (scores["root_cause_precision"], scores["root_cause_recall"]) == (0.4, 1)
    at = [scores[f"root_cause_f1_at_{k}"] for k in (1, 3, 5)]
    assert at == pytest.approx([0, 0.4, 4 / 7])


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ((CART, FLAGS, "Pod/a", "Pod/b"), ""),
        ((CART, FLAGS, "Pod/a", "Pod/b", "Pod/c"), "too many guesses"),
        (("Pod/a", CART, FLAGS), "wrong root cause"),
        ((CART, "shop/Pod/cart-0"), "missed a root cause"),
        ((), "missed the fault"),
    ],
)
def test_each_failure_has_its_reason(names, reason):
    judged = verdict(answer(*names), TWO)
    assert (judged.passed, judged.detail.partition(":")[0]) == (not reason, reason)


def test_repeating_a_right_answer_does_not_pad_the_precision():
    padded = answer(CART, "shop/Pod/cart-0", "shop/Service/cart", "Pod/a", "Pod/b")
    assert verdict(padded).scores["root_cause_precision"] == pytest.approx(1 / 3)


def test_proximity_falls_with_the_hops_of_the_topology():
    def near(name, **options):
        return verdict(answer(name), **options).scores["root_cause_proximity"]

    names = [CART, "shop/Deployment/web", "shop/Service/web-proxy", "shop/Deployment/cache"]
    assert list(map(near, names)) == pytest.approx([1, 1 / 2, 1 / 3, 0])
    assert near(names[3], topology=[(parse_entity(CART), parse_entity("Service/cache"))]) == 0.5


def test_the_chain_is_scored_between_components_in_any_order():
    steps = [("Deployment/web", "Service/web-proxy"), ("Pod/cart-0", "web"), (CART, "Service/cart")]
    assert verdict(answer(CART, steps=steps)).scores["propagation_f1"] == 1
    backwards = [steps[0], steps[1][::-1]]
    assert verdict(answer(CART, steps=backwards)).scores["propagation_f1"] == 0.5


@pytest.mark.parametrize(
    "text",
    [
        f"It is the cart.\n```json\n{answer(CART)}\n```\nI hope {{that}} helps.",
        f"<think>{answer('Pod/a')}</think>{answer(CART)}",
        f"First I thought {answer('Pod/a')}, but it is {answer(CART)}",
        f"{answer('Pod/a')} No: {{'entities': [{{'name': '{CART}',}}]}}",
        f'{{"entities": ["{CART}"]}}',
        json.dumps({"entities": [{"id": f"{CART} uid 6574", "contributing_factor": True}]}),
        json.dumps({"entities": [{"name": "cart", "kind": "Deployment", "namespace": "shop"}]}),
        json.dumps(f"```json\n{answer(CART)}\n```"),
        pytest.param(f"Logs of {{app=cart}}: {'error ' * 4000} {answer(CART)[:-1]},}}", id="long"),
        json.dumps({"entities": [{"name": "Pod/a", "contributing_factor": "false"}, CART]}),
    ],
)
def test_answers_are_read_as_models_write_them(text):
    assert verdict(text).given == CART


@pytest.mark.parametrize("text", ["", CART, '{"entities": [', '{"entities": "none"}', "{" * 9000])
def test_an_unreadable_answer_fails_with_zeros_and_is_exported(text):
    judged = verdict(text)
    assert judged.detail.startswith("unreadable answer:")
    assert not any(judged.scores.values())
    assert json.loads(judged.exports["sre/7/2/outputs/agent_output.json"])["entities"] == []
    assert not judge(text, Label(), "7", Trial("a", "s")).passed


_VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["", "/", " ", CART, "a b", "shop/Service/web"]),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["name", "id", "source", "target"]), inner)
    ),
    max_leaves=6,
)


@given(st.lists(_VALUES), _VALUES)
def test_any_json_gets_every_score_within_bounds(entities, propagations):
    scores = verdict(json.dumps({"entities": entities, "propagations": propagations})).scores
    assert scores.keys() == unanswered(label(FLAT)).keys()
    assert all(0 <= score <= 1 for score in scores.values())


def test_odd_labels_warn_with_their_lines():
    odd = """\
groups:
  - {id: a, kind: HorizontalPodAutoscaler, filter: ['*.*'], root_cause: true}
  - {id: b, kind: HorizontalPodAutoscaler, filter: ['*.*'], root_cause: true}
aliases: []
aliases: [[a, ghost]]
"""
    label(odd, warnings := [])
    said = {warning.line: warning.message for warning in warnings if "repeated" not in str(warning)}
    assert "not a valid regex" in said[2] and "'ghost' is not defined" in said[5]
    assert "repeated key 'aliases'" in warnings[0].message
    assert verdict(answer("hpa/x", "hpa/x"), odd).scores["root_cause_recall"] == 0.5


def test_a_label_without_a_root_cause_grades_nothing():
    with pytest.raises(Ungraded):
        verdict(answer(), "spec: {entities: []}")


@pytest.mark.parametrize("text", ["resource: []", "- 1", "groups: [{id: a}]", "groups: 3"])
def test_what_is_no_label_is_refused_at_its_line(text):
    with pytest.raises(InputError, match=r"gt\.yaml:1: "):
        label(text)


def real_labels(corpus):
    entries = json.loads((corpus / "itbench-evaluations/ground_truths.json").read_text())
    return {entry["id"]: parse_label(entry, []) for entry in entries}


@pytest.mark.corpus
def test_every_real_label_loads(corpus):
    files = sorted(corpus.glob("itbench/ground_truth/*/*.yaml"))
    blank = [file.parent.name for file in files if not read_label(file, []).roots]
    assert (len(files), blank) == (128, ["scenario_37"])
    assert sum(bool(found.roots) for found in real_labels(corpus).values()) == 44


@pytest.mark.corpus
def test_matching_agrees_with_the_official_judge(corpus):
    labels = real_labels(corpus)
    reports = [json.loads((corpus / "itbench-evaluations/evaluation_results.json").read_text())]
    for file in corpus.glob("itbench-judged/*.json"):
        reports.append(json.loads(file.read_text())["results"][0]["evaluation_results"])
    judged = []
    for trial in (trial for report in reports for trial in report["raw_results"]):
        official, truth = trial["scores"]["root_cause_entity"], labels[trial["incident_id"]]
        names = {found["entity"]: found["matches_gt"] for found in official["predicted_entities"]}
        ours = judge(answer(*names), truth, "", Trial("a", "s")).scores
        assert ours["root_cause_f1"] == pytest.approx(official["calculation_f1"])
        for name, matches in names.items():
            assert judge(answer(name), truth, "", Trial("a", "s")).passed is matches
        judged += names.values()
    assert (len(judged), sum(judged)) == (23, 2)


@pytest.mark.corpus
def test_real_answers_of_both_formats_are_read(corpus):
    truth = real_labels(corpus)["2"]
    new = (corpus / "itbench-lite/sre/agent/agent_output.json").read_text()
    old = (corpus / "itbench-evaluations/agent_outputs/2/2/outputs/agent_output.json").read_text()
    assert judge(new, truth, "2", Trial("a", "s")).passed
    assert judge(old, truth, "2", Trial("a", "s")).scores["root_cause_precision"] == 0.25
    assert str(read_diagnosis(old).links[0][0]) == "ConfigMap/flagd-config"


@pytest.mark.parametrize(
    ("entity", "blamed"),
    [
        ({"name": "shop/cart", "kind": "Deployment"}, ["shop/Deployment/cart"]),
        ({"name": ["shop/Deployment/cart"]}, ["shop/Deployment/cart"]),
        ({"name": ["a", "b"], "kind": "Node"}, ["Node/a", "Node/b"]),
    ],
)
def test_a_name_may_lack_its_kind_or_come_in_a_list(entity, blamed):
    assert [*map(str, read_diagnosis(json.dumps({"entities": [entity]})).blamed)] == blamed
