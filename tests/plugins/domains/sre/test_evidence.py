import json
import shutil

import pytest

from nfrspec.api import ToolError
from nfrspec.plugins.domains.sre.evidence.answers import MAX_CHARACTERS
from nfrspec.plugins.domains.sre.evidence.recorded import Recording
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.evidence.tools import QUESTIONS, ask
from tests.lite_data import LOG_COLUMNS, METRIC_COLUMNS, write_sre, write_tsv

AT = "2025-12-15 17:24:44.327494932"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Checkout runs an image for another CPU, and payment has a harmless new one."""
    root = tmp_path_factory.mktemp("lite [1]")
    return Snapshot(Recording(write_sre(root, ["architecture"])[0], root / "cache"))


@pytest.fixture
def empty(shop, tmp_path):
    return Snapshot(Recording(tmp_path, shop.source.folder.parents[3] / "cache"))


def rows(snapshot, tool, **arguments):
    return ask(snapshot, tool, arguments)["results"]


def column(found, key):
    return [row[key] for row in found]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("failing deployments", ["shop/Deployment/checkout"]),
        ("changed deployments", ["shop/Deployment/checkout", "shop/Deployment/payment"]),
        ("kubectl get svc cart -n shop -o yaml", ["shop/Service/cart"]),
        ("kubectl get svc -n other", []),
        ("kubectl get pod nope", []),
        ("list all network policies", []),
        ("config maps in the shop namespace", ["shop/ConfigMap/feature-flags"]),
        ("kubectl get namespaces", ["Namespace/shop"]),
    ],
)
def test_kubectl_in_commands_and_words(shop, query, expected):
    assert column(rows(shop, "nl2kubectl", nl_query=query), "object") == expected


def test_kubectl_finds_pods_events_and_logs_and_changes_nothing(shop):
    assert len(rows(shop, "nl2kubectl", nl_query="kubectl get pods -l app=cart")) == 2
    assert "Back-off" in rows(shop, "nl2kubectl", nl_query="events of checkout")[0]["message"]
    assert "refused" in rows(shop, "nl2kubectl", nl_query="logs of frontend")[0]["message"]
    with pytest.raises(ToolError, match="only reads"):
        rows(shop, "nl2kubectl", nl_query="kubectl -n shop delete pod x")


@pytest.mark.parametrize(
    ("query", "services"),
    [
        ("error", ["frontend", "gateway"]),
        ("gateway STATUS 500", ["gateway"]),
        ('{level="error"} != "refused"', ["gateway"]),
        ('{app=~"front.*", namespace="shop"} |~ "tcp [a-z]+:80"', ["frontend"]),
        ("'; DROP TABLE t; --", []),
    ],
)
def test_logs_by_words_and_logql(shop, query, services):
    assert column(rows(shop, "query_loki_logs", query=query), "service") == services


@pytest.mark.parametrize("query", ['|~ "(("', '{colour="red"}', '{app="a"} | json', "{app"])
def test_a_bad_log_query_is_the_agents_error(shop, query):
    with pytest.raises(ToolError):
        rows(shop, "query_loki_logs", query=query)


def test_traces_lead_from_an_operation_to_its_spans(shop):
    (call,) = rows(shop, "query_jaeger_traces", service="frontend", operation="checkout")
    assert (call["spans"], call["errors"]) == (5, 5)
    spans = rows(shop, "query_jaeger_traces", trace_id=call["trace_id"])
    assert [span.get("called_by") for span in spans[:3]] == [None, "gateway", "gateway"]


def test_the_topology_comes_from_objects_and_from_traces(shop, empty):
    def joined(snapshot, one, other):
        return rows(snapshot, "check_directly_connected", node_id1=one, node_id2=other)[0][
            "connected"
        ]

    shutil.copy(shop.source.folder / "otel_traces_raw.tsv", empty.source.folder)
    assert joined(shop, "cache", "cart") and joined(empty, "cache", "cart")
    assert not joined(shop, "gateway", "cart")
    edges = rows(shop, "get_neighbors", node_id="shop/Deployment/cache")
    assert set(column(edges, "relation")) == {"owns", "selects", "uses", "targets"}
    (way,) = rows(shop, "walk_path", start_id="cart", target_node_type="pvc")
    assert (way["object"], len(way["path"])) == ("shop/PersistentVolumeClaim/cache-data", 3)
    assert len(rows(shop, "get_topology_nodes", kind="services")) == 10


def test_the_ranking_shows_where_it_hurts_and_a_recording_what_changed(shop):
    ranked = column(rows(shop, "rank_sre_root_cause_candidates"), "object")
    assert ranked.index("shop/Deployment/checkout") > ranked.index("shop/Deployment/frontend")
    (change,) = rows(shop, "get_node_info_by_name", node_name="checkout")[0]["changes"]
    assert change["to"] == "registry.example/shop/checkout:1.4.2-arm64"
    assert len(rows(shop, "summarize_sre_candidates")) == 4


def test_a_chaos_experiment_is_tied_to_its_target(shop, empty):
    shutil.copytree(shop.source.folder, empty.source.folder, dirs_exist_ok=True)
    selector = {"namespaces": ["shop"], "labelSelectors": {"app": "gateway"}}
    chaos = {"kind": "Schedule", "metadata": {"name": "delay", "namespace": "chaos"}}
    body = json.dumps(chaos | {"spec": {"networkChaos": {"selector": selector}}})
    write_tsv(
        extra := empty.source.folder / "extra",
        LOG_COLUMNS,
        [{"Timestamp": "2025-06-02 09:10:00", "Body": body}],
    )
    with (empty.source.folder / "k8s_objects_raw.tsv").open("a") as file:
        file.write(extra.read_text().partition("\n")[2])
    ranked = {row["object"]: row for row in rows(empty, "rank_sre_root_cause_candidates")}
    assert ranked["chaos/Schedule/delay"]["explains"] == ["shop/Deployment/gateway"]


def test_counters_become_rates_and_buckets_percentiles(empty):
    def sample(name, minute, value, le=None):
        time, tags = f"2025-12-15 17:0{minute}:02.949", {"le": le}
        return dict(
            zip(METRIC_COLUMNS, (name, time, value, "cart", "shop", le, tags), strict=False)
        )

    calls = [sample("calls_total", *point) for point in ((0, 100), (1, 160), (1, 160), (3, 20))]
    bounds = {10: 50, 110: 100, "inf": 100}
    buckets = [
        sample("ms_bucket", n, n * count, le) for le, count in bounds.items() for n in (1, 2)
    ]
    write_tsv(empty.source.folder / "metrics/service_cart_raw.tsv", METRIC_COLUMNS, calls + buckets)
    memory = {"metric_name": "memory", "timestamp": AT, "value": 7, "pod_name": "cart-0"}
    write_tsv(empty.source.folder / "metrics/pod_cart-0_raw.tsv", list(memory), [memory])
    points = {
        metric: column(rows(empty, "query_metrics", name="cart", metric=metric), "points")
        for metric in column(rows(empty, "query_metrics"), "metric")
    }
    assert points == {
        "calls_total": [{"17:01": 60, "17:03": 10}],  # The counter was reset.
        "ms_bucket": [{"17:02": 100}],
        "memory": [{"17:24": 7}],
    }


@pytest.mark.parametrize("tool", QUESTIONS)
def test_missing_evidence_is_an_empty_result_that_says_so(empty, tool):
    found = ask(empty, tool, dict.fromkeys(QUESTIONS[tool].required, "pods"))
    assert found["results"] == [] and "missing, so there are no" in found["notes"][0]


def test_results_are_bounded_and_say_so(shop, empty):
    found = ask(shop, "nl2kubectl", {"nl_query": "describe pods", "limit": 1000})
    assert len(json.dumps(found["results"])) <= MAX_CHARACTERS
    assert found["notes"][0].startswith(f"cut to the first {len(found['results'])} of 20")
    big = {"kind": "ConfigMap", "metadata": {"name": "big"}, "data": {"a": 'é"\n' * 400_000}}
    body = json.dumps(big, indent=1)
    write_tsv(
        empty.source.folder / "k8s_objects_raw.tsv", LOG_COLUMNS, [{"Timestamp": AT, "Body": body}]
    )
    found = ask(empty, "get_node_info_by_name", {"node_name": "big"})
    assert len(json.dumps(found["results"][0])) <= MAX_CHARACTERS and "cut" in found["notes"][-1]


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_broken_rows_are_counted_and_the_rest_is_read(empty, mark, ending):
    rest = f"\t{AT}\tcart\tINFO"
    lines = ["Body\tTimestamp\tServiceName\tSeverityText", f'"two\n""lines""\there"{rest}']
    lines += ["no time\t\tcart\tINFO", f"long{rest}\tmore", f"ok{rest}", '"cut']
    (empty.source.folder / "otel_logs_raw.tsv").write_bytes((mark + ending.join(lines)).encode())
    found = ask(empty, "query_loki_logs", {"query": ""})
    assert sorted(column(found["results"], "message")) == ["ok", 'two\n"lines"\there']
    assert "3 unreadable rows are left out" in found["notes"][0]


def test_the_cache_is_keyed_by_content(shop, empty):
    copy = shutil.copy(shop.source.folder / "otel_logs_raw.tsv", empty.source.folder)
    converted = shop.source.table("logs").path
    made = converted.stat().st_mtime_ns
    assert (empty.source.table("logs").path, converted.stat().st_mtime_ns) == (converted, made)
    write_tsv(empty.source.folder / copy, LOG_COLUMNS, [{"Timestamp": AT, "Body": "new"}])
    changed = Snapshot(Recording(empty.source.folder, converted.parent))
    assert column(rows(changed, "query_loki_logs", query=""), "message") == ["new"]


def test_alerts_of_both_shapes_and_events_of_both_versions_are_merged(empty):
    old, new = ({"labels": {"alertname": name}, "state": "firing"} for name in ("Old", "New"))
    (empty.source.folder / "alerts").mkdir()
    (empty.source.folder / "alerts/alerts_at_2025-12-15T17-30-49.3.json").write_text(
        json.dumps([old])
    )
    (empty.source.folder / "alerts/alerts_at_2025-12-15T17-31-49.3.json").write_text("[{")
    last = empty.source.folder / "alerts_in_alerting_state_2025-12-15T175223.9Z.json"
    last.write_text(json.dumps({"data": {"alerts": [new]}}))
    found = ask(empty, "get_alerts", {})
    assert column(found["results"], "state") == ["firing", "resolved"]
    assert "not valid JSON" in found["notes"][0]
    pod = {"kind": "Pod", "name": "a"}
    twins = [{"involvedObject": pod, "message": "m", "count": 3}, {"regarding": pod, "note": "m"}]
    events = [{"Timestamp": AT, "Body": json.dumps({"object": twin})} for twin in twins]
    write_tsv(empty.source.folder / "k8s_events_raw.tsv", LOG_COLUMNS, events)
    assert column(rows(empty, "nl2kubectl", nl_query="events"), "count") == [3]


@pytest.mark.corpus
def test_the_real_fragments_are_read_whole(corpus, tmp_path):
    real = Snapshot(Recording(corpus / "itbench-lite/sre/Scenario-2", tmp_path))
    assert real.gaps("alerts", "objects", "events", "spans", "metrics") == []
    assert "RequestErrorRate namespace=otel-demo service_name=frontend-proxy" in real.page
    assert "Created pod" in json.dumps(rows(real, "nl2kubectl", nl_query="events"))
    assert (
        "collector.yaml" in rows(real, "nl2kubectl", nl_query="describe cm")[0]["manifest"]["data"]
    )
    assert column(rows(real, "query_metrics"), "of") == [["frontend-proxy"]]
