import csv

import pytest

from tests.lite_bills import write_finops
from tests.lite_data import FAULTS, write_sre
from tests.real_model import fetch_model, ollama_with

SIZES = ("135M", "360M")


@pytest.fixture(autouse=True)
def data(isolated, tmp_path, monkeypatch):
    write_finops(tmp_path / "lite")
    write_sre(tmp_path / "lite", list(FAULTS)[:3])
    monkeypatch.setenv("ITBENCH_LITE", str(tmp_path / "lite"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize(("sample", "trials"), [("all", 108), (2, 72)])
def test_it_plans_models_by_agents_by_domains_by_repeats(cli, sample, trials):
    result = cli("run", "itbench-lite-edge", "--dry-run", "--set", f"scenarios.0.sample={sample}")
    assert result.code == 0 and f"{trials} trials" in result.out + result.err


@pytest.mark.live
def test_it_runs_on_two_real_models(run, tmp_path, monkeypatch):
    models = {f"smollm2:{size.lower()}": fetch_model(size) for size in SIZES}
    settings = {
        "backends.ollama.model": list(models),
        "backends.ollama.context_window": 8192,
        "backends.ollama.max_tokens": 48,
        "scenarios.0.sample": 1,
        "repeats": 1,
        "limits.steps": 2,
    }
    with ollama_with(models, tmp_path) as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        result = run("itbench-lite-edge", *(f"--set={k}={v}" for k, v in settings.items()))
    cells = {(row["agent"], row["scenario"].partition("/")[0]) for row in result.rows}
    assert cells == {
        (f"{agent}@{model}", domain)
        for agent in ("react", "two-pass")
        for model in models
        for domain in ("finops", "sre")
    }
    with (result.folder / "summary.csv").open() as file:
        groups = {(row["by"], row["value"]) for row in csv.DictReader(file)}
    assert {("size", "135M"), ("size", "360M"), ("task", "anomaly"), ("task", "diagnose")} <= groups
    for row in result.rows:
        assert row["outcome"] in ("passed", "failed", "limit") and int(row["output_tokens"]) > 0
