"""`nfrspec init agent`, and each real program under the entry that it writes."""

import os
from pathlib import Path

import pytest
import yaml

from tests.agent_programs import STARTERS, put_on_path
from tests.model_server import ModelServer, call, say
from tests.plugins.agents.outside.specs import ended

NAMES = ["anthropic", "codex", "holmesgpt", "langgraph", "openai-agents"]
CASE = {
    "id": "checkout",
    "goal": "Resolve the checkout incident.",
    "tools": {
        "restart": {
            "description": "Restart a service.",
            "parameters": {"service": "string"},
            "returns": "restarted as checkout-7",
            "effect": {"changes": ["checkout"]},
        }
    },
    "expect": {"contains": "RESOLVED"},
}


def test_every_starter_is_valid_and_contained_before_its_program_is_installed(cli):
    assert sorted(path.name for path in STARTERS.iterdir()) == NAMES
    os.environ.update(LLM_BASE_URL="http://127.0.0.1:9/v1", LLM_MODEL_NAME="tiny")
    for name in NAMES:
        assert "install" in cli("init", "agent", name).err
        spec = yaml.safe_load(Path(name, "spec.yaml").read_text())
        assert spec["agents"][name]["sandbox"] == "bubblewrap"
        spec["scenarios"] = [{"use": "replay", "cases": [CASE]}]  # which load faster
        Path(name, "spec.yaml").write_text(yaml.safe_dump(spec))
        assert cli("validate", f"{name}/spec.yaml").code == 0


def restart(request):
    """Call the tool under whichever name the program offers it."""
    for tool in request["tools"]:
        for inner in tool.get("tools") or [tool.get("function", tool)]:
            if inner.get("name", "").endswith("restart"):
                namespace = tool["name"] if "tools" in tool else ""
                return call(inner["name"], {"service": "checkout"}, namespace=namespace)
    return say("I have no such tool.")


def conclude(request):
    usage = {"prompt_tokens": 321, "completion_tokens": 45}
    return say("RESOLVED" if "checkout-7" in str(request) else "The tool said nothing.", usage)


@pytest.mark.live
@pytest.mark.parametrize("name", NAMES)
def test_the_real_program_solves_a_scenario_and_its_tokens_are_the_models(
    name, cli, run, serve, program
):
    program("bwrap")
    put_on_path(name)
    model = ModelServer(serve, restart, conclude)
    os.environ.update(LLM_BASE_URL=model.url, LLM_MODEL_NAME="Qwen/Qwen3-8B", LLM_API_KEY="sk-mock")
    cli("init", "agent", name)
    spec = yaml.safe_load((path := Path(name, "spec.yaml")).read_text())
    path.write_text(yaml.safe_dump(spec | {"scenarios": [{"use": "replay", "cases": [CASE]}]}))
    result = run(path, "--agent", name, "--set", "repeats=1")
    row = result.row
    assert (row["outcome"], ended(result).get("answer")) == ("passed", "RESOLVED"), ended(result)
    assert {key: int(row[key]) for key in model.usage} == model.usage
    assert model.usage == {"input_tokens": 421, "output_tokens": 55}
    assert (row["tool_calls"], row["evidence"]) == ("1", "enforced")
    assert result.events("Ready")[0]["contained"] is True
