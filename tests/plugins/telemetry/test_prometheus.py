import json
import os
import re
import subprocess
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from nfrspec.api import Missing
from nfrspec.plugins.support.processes.run import free_port
from nfrspec.plugins.telemetry.prometheus.figures import Window, parse_page
from tests.model_server import ModelServer, say
from tests.real_model import llama_server, small_model  # noqa: F401
from tests.traces import save, watched


def page(calls, cache="kv_cache_usage_perc", between="inter_token_latency"):
    """vLLM after some calls of 100 and 10 tokens, with series that must not be mistaken."""
    lines = {
        'prompt_tokens_total{engine="0"}': 5e6 + 60 * calls,
        'prompt_tokens_total{engine="1"}': 40 * calls,
        'prompt_tokens_by_source_total{source="cache"}': 999 * calls,
        "generation_tokens_total": 10 * calls,
        'request_success_total{finished_reason="abort"}': 0,
        'request_success_total{finished_reason="stop"}': calls,
        "time_to_first_token_seconds_sum": 70 + 0.25 * calls,
        "time_to_first_token_seconds_count": 7 + calls,
        f"{between}_seconds_sum": 0.18 * calls,
        f"{between}_seconds_count": 9 * calls,
        "prefix_cache_hits_total": 30 * calls,
        "prefix_cache_queries_total": 100 * calls,
        f'{cache}{{engine="0"}}': 0.25,
        f'{cache}{{engine="1"}}': 0.125,
        "num_requests_waiting": 0,
        'num_requests_waiting_by_reason{reason="capacity"}': 5,
    }
    return "".join(f"vllm:{name} {value:.9e}\n" for name, value in lines.items())


def figures(*pages):
    window = Window(parse_page(pages[0]))
    for later in pages[1:]:
        window.add(parse_page(later))
    values = window.figures(2.0).items()
    return {k.removeprefix("server_"): v for k, v in values if not isinstance(v, Missing)}


@pytest.mark.parametrize("names", [(), ("gpu_cache_usage_perc", "time_per_output_token")])
def test_vllm_under_new_and_old_names(names):
    assert figures(page(1, *names), page(3, *names)) == {
        "prompt_tokens": 200,
        "generation_tokens": 20,
        "total_tokens": 220,
        "tokens_per_second": 110,
        "requests": 2,
        "ttft_seconds": 0.25,
        "inter_token_seconds": 0.02,
        "prefix_cache_hit_rate": 0.3,
        "kv_cache_peak": 0.25,
        "waiting_peak": 0,
    }


def test_an_idle_server_has_zeros_and_no_means():
    idle = figures(page(3), page(3))
    assert idle["requests"] == 0 and "ttft_seconds" not in idle


def test_a_reset_is_noticed_even_if_the_counters_catch_up():
    assert figures(page(3), page(1), page(9)) == {}
    born = "vllm:prompt_tokens_created {}\n".format
    assert figures(page(3) + born(1), page(9) + born(2)) == {}


def test_a_saved_page_of_llama_cpp(cli):
    counts = {"prompt_tokens": 884, "tokens_predicted": 50, "tokens_predicted_seconds": 2}
    save("page.prom", "".join(f"llamacpp:{name}_total {n}\n" for name, n in counts.items()))
    (scrape,) = json.loads(cli("analyze", "page.prom", "--format", "json").out)["scrapes"]
    assert (scrape["server_total_tokens"], scrape["server_decode_tokens_per_second"]) == (934, 25)
    assert scrape["server_ttft_seconds"] is None


@pytest.fixture
def stack(serve):
    """A model, and a double that is its page at /metrics and a Prometheus elsewhere."""
    model = ModelServer(serve, say("RESOLVED", wait=0.05))
    scrapes = []

    def query(text, at):
        if text == "time()":
            return [0, str(time.time())]
        if text.startswith("min(timestamp("):  # A scrape happens only while somebody waits.
            last = scrapes[-1][0] if scrapes else 0
            if model.requests and Path("scrapes fail").exists():
                return []
            time.sleep(0.002)
            scrapes.append((time.time(), parse_page(page(len(model.requests)))))
            time.sleep(0.002)
            return [{"value": [0, str(last)]}]
        if not text.startswith("{"):
            return [{"value": [0, "7"]}] * (2 if text == "gpu_watts" else 1)
        span = re.search(r"\[(\d+)ms]$", text)
        seen = [s for s in scrapes if s[0] <= at and (not span or s[0] > at - int(span[1]) / 1000)]
        return [
            {
                "metric": {"__name__": key[0], **dict(key[1])},
                "value": [at, str(seen[-1][1][key])],
                "values": [[moment, str(samples[key])] for moment, samples in seen],
            }
            for key in (seen[-1][1] if seen else ())
        ]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            given = {k: v[0] for k, v in parse_qs(urlsplit(self.path).query).items()}
            found = given and query(given["query"], float(given.get("time", 0)))
            body = json.dumps({"data": {"result": found}}) if given else page(len(model.requests))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

    return model.backend(), serve(Handler)


def for_the_run(result):
    (measures,) = (event["values"] for event in result.events("Measures") if not event["trial"])
    return measures


@pytest.mark.parametrize("path", ["", "/metrics"])
def test_a_proxy_is_used_and_a_dead_one_is_named(run, stack, path):
    model, proxy = stack
    keys = watched({"use": "prometheus", "url": f"http://prometheus.test{path}"}, model)
    os.environ.update(http_proxy=proxy, no_proxy="fd00::/8", all_proxy="socks5://127.0.0.1:9")
    assert run(keys).row["server_generation_tokens"] == "10"
    os.environ["http_proxy"] = dead = f"http://127.0.0.1:{free_port()}"
    assert f"through the proxy {dead}" in str(run(keys).card["notes"])


@pytest.mark.parametrize("path", ["", "/metrics"])
def test_a_trial_alone_gets_its_own_counters(run, stack, path):
    os.environ["VLLM_PROMETHEUS_URL"] = stack[1] + path
    result = run(watched({"use": "prometheus"}, stack[0], repeats=2, concurrency=1))
    assert [row["server_prompt_tokens"] for row in result.rows] == ["100", "100"]
    assert for_the_run(result)["server_prompt_tokens"] == 200
    assert "other tokens" not in result.err


@pytest.mark.parametrize("path", ["", "/metrics"])
def test_overlapping_trials_leave_the_counters_to_the_run(run, stack, path):
    result = run(watched({"use": "prometheus", "url": stack[1] + path}, stack[0], repeats=3))
    assert [row["server_requests"] for row in result.rows] == [""] * 3
    assert for_the_run(result)["server_requests"] == 3 and "Trials overlapped" in result.err


def test_a_failed_last_scrape_gives_no_low_count(run, stack):
    Path("scrapes fail").touch()
    result = run(watched({"use": "prometheus", "url": stack[1]}, stack[0]))
    assert result.row["server_requests"] == "" and "last scrape failed" in result.err


def test_an_agent_without_a_model_waits_for_no_scrape(run, stack):
    spec = watched({"use": "prometheus", "url": stack[1]})
    spec["scenarios"][0]["cases"][0]["tools"]["get_alerts"]["effect"] = {"changes": ["shop"]}
    assert "the agent called no model" in str(run(spec).events("Measures"))


def test_labels_choose_the_series(run, stack):
    source = {"use": "prometheus", "url": stack[1] + "/metrics", "labels": {"engine": 1}}
    assert run(watched(source, stack[0])).row["server_prompt_tokens"] == "40"


def test_promql_is_a_metric_for_rubrics(run, stack):
    criterion = {"metric": "watts", "stat": "max", "at_most": 5}
    dimensions = {"power": {"title": "Power", "levels": {2: [criterion]}}}
    rubric = {"version": 1, "name": "r", "claim": "suite", "dimensions": dimensions}
    save("r.yaml", rubric)
    metrics = {"watts": "sum(gpu_watts)", "each": {"query": "gpu_watts"}}
    source = {"use": "prometheus", "url": stack[1], "metrics": metrics}
    result = run(watched(source, stack[0], rubric="r.yaml"))
    (judged,) = result.card["agents"]["a"]["dimensions"]["power"]["criteria"]
    assert (judged["value"], judged["status"]) == (7, "failed")
    assert result.row["each"] == "" and "gave 2 series" in result.err


@pytest.mark.parametrize("path", ["", "/metrics"])
def test_a_source_that_is_down_costs_no_trial(run, path):
    result = run(watched({"use": "prometheus", "url": f"http://127.0.0.1:{free_port()}{path}"}))
    assert (result.row["passed"], result.row["server_requests"]) == ("true", "")
    assert "prometheus failed: no answer from" in for_the_run(result)["server_requests"]["reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs `url`, or VLLM_PROMETHEUS_URL or PROMETHEUS_URL"),
        ({"url": "prometheus:9090"}, "is not an address"),
        ({"url": "http://127.0.0.1:1/metrics", "metrics": {"x": "up"}}, "needs a Prometheus"),
        ({"url": "http://127.0.0.1:1", "metrics": {"passed": "up"}}, "'passed'"),
    ],
)
def test_mistakes_in_the_spec(run, options, message):
    assert message in run(watched({"use": "prometheus"} | options), "--dry-run", code=2).err


@pytest.fixture
def prometheus(program, llama_server):  # noqa: F811
    address, target = f"127.0.0.1:{free_port()}", urlsplit(llama_server.url).netloc
    job = {"job_name": "model", "static_configs": [{"targets": [target]}]}
    save("prometheus.yml", {"global": {"scrape_interval": "2s"}, "scrape_configs": [job]})
    with Path("prometheus.log").open("w") as log:
        server = subprocess.Popen(
            [program("prometheus"), f"--web.listen-address={address}"], stderr=log
        )
    try:
        deadline = time.monotonic() + 120
        while not _scraped(f"http://{address}"):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.5)
        yield f"http://{address}"
    finally:
        server.kill()
        server.wait()


def _scraped(url):
    try:
        return "llamacpp" in httpx.get(f"{url}/api/v1/label/__name__/values").text
    except httpx.TransportError:
        return False


@pytest.mark.live
@pytest.mark.parametrize("direct", [False, True])
def test_a_real_servers_counters_agree_with_its_replies(run, llama_server, prometheus, direct):  # noqa: F811
    metrics = {"targets": "sum(max_over_time(up[$__range]))", "broken": "sum("}
    source = (
        {"url": f"{llama_server.url}/metrics"}
        if direct
        else {"url": prometheus, "metrics": metrics}
    )
    backend = {
        "use": "openai",
        "base_url": f"{llama_server.url}/v1",
        "model": "smol",
        "max_tokens": 24,
    }
    result = run(watched({"use": "prometheus"} | source, backend, repeats=3, concurrency=1))
    for row in result.rows:
        assert int(row["server_generation_tokens"]) == int(row["output_tokens"]) > 0
        fresh = int(row["input_tokens"]) - int(row["cached_tokens"])
        assert int(row["server_prompt_tokens"]) == fresh > 0
        assert direct or (float(row["targets"]), row["broken"]) == (1, "")
    generated = sum(int(row["output_tokens"]) for row in result.rows)
    assert for_the_run(result)["server_generation_tokens"] == generated
