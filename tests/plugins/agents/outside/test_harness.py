import io
import json
import tarfile
from pathlib import Path
from textwrap import indent

import pytest

from tests.model_server import ModelServer, say
from tests.plugins.agents.outside.specs import desk, ended, incident

AGENT = {"use": "itbench-harness", "config": "vendor/agent-harness.yaml"}


@pytest.fixture
def harness(tmp_path):
    """Write the harness file of an agent that reads $IN and writes $OUT."""

    def write(script, nested=True, out="agent_data.tar"):
        given, pushed = tmp_path / "io" / "scenario_data.json", tmp_path / "io" / out
        run = f"command: [/bin/sh]\nenv: [{{name: OUT, value: {pushed}}}]\nargs:\n- -c\n- |\n\n"
        run += indent(f"IN={given}\n{script}\n", "    ")
        Path("vendor").mkdir(exist_ok=True)
        Path(AGENT["config"]).write_text(
            f"path_to_data_provided_by_scenario: {given} \n"
            f"path_to_data_pushed_to_scenario: {pushed}\n"
            f"run:\n{indent(run, '  ' * nested)}"
        )
        return pushed

    return write


@pytest.mark.parametrize("nested", [True, False])
def test_a_harness_file_runs_unchanged_in_its_own_folder(run, harness, nested):
    harness('cat "$IN"; tar -C work -cf "$OUT" .', nested)
    Path("vendor/work/drafts").mkdir(parents=True)
    for name, text in {"policy.rego": "final", "drafts/policy.rego": "draft", "log": ""}.items():
        Path("vendor/work", name).write_text(text)
    end = ended(run(desk(AGENT)))
    assert end["files"] == {"policy.rego": "final"}
    data = json.loads(end["answer"])
    assert data["goal_template"] == (
        "Write policy.rego for the cluster of {{ kubeconfig }}.\n\n"
        "The inventory is at `{{ path_to_inventory }}`."
    )
    assert data["vars"] == {
        "kubeconfig": "kind: Config",
        "ansible_ini": "[servers]",
        "prometheus_url": "http://127.0.0.1:9",
    }
    assert not Path("io/scenario_data.json").exists()


def test_a_plain_file_is_the_answer(run, harness):
    harness('echo chatter; echo RESOLVED > "$OUT"', out="agent_data.txt")
    assert ended(run(incident(AGENT)))["answer"] == "RESOLVED"


def test_the_models_name_has_a_provider_where_litellm_reads_it(run, harness, serve):
    harness('echo "$LLM_MODEL_NAME $CODE_GEN_MODEL"')
    backend = ModelServer(serve, say("")).backend(model="Qwen/Qwen3-8B")
    result = run(incident(AGENT | {"backend": "m"}, backends={"m": backend}))
    assert ended(result)["answer"] == "openai/Qwen/Qwen3-8B Qwen/Qwen3-8B"


def test_an_earlier_trials_output_is_never_handed_in(run, harness):
    pushed = harness("true", out="policy.rego")
    pushed.parent.mkdir()
    pushed.write_text("package check")
    assert run(desk(AGENT)).row["outcome"] == "failed"


def test_trials_never_overlap(run, harness):
    harness('mkdir busy && sleep 0.1 && rmdir busy && echo RESOLVED > "$OUT"')
    spec = incident(AGENT, repeats=2, concurrency=4) | {"agents": {"a": AGENT, "b": dict(AGENT)}}
    assert [row["outcome"] for row in run(spec).rows] == ["passed"] * 4


def test_an_archive_is_read_without_writing_or_following_anything(run, harness, tmp_path):
    harness('cp odd.tgz "$OUT"')
    with tarfile.open("vendor/odd.tgz", "w:gz") as archive:
        link = tarfile.TarInfo("script.sh")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "spec.yaml")
        archive.addfile(link)
        for name in ("../escaped", f"{tmp_path}/escaped", "out/agent_output.json", "policy.rego"):
            member = tarfile.TarInfo(name)
            member.size = 2
            archive.addfile(member, io.BytesIO(b"{}"))
    end = ended(run(desk(AGENT)))
    assert (end["files"], end["answer"]) == ({"policy.rego": "{}"}, "{}")
    assert not list(tmp_path.rglob("escaped"))


def test_a_broken_archive_is_the_agents_failure(run, harness):
    harness('seq 9999 > policy.rego; tar -cf - policy.rego | head -c 2000 > "$OUT"')
    end = ended(run(desk(AGENT)))
    assert end["outcome"] == "agent_error" and "cannot read the archive" in end["detail"]


def test_a_faulty_harness_file_is_reported_at_its_line(run, harness):
    harness("true")
    config = Path(AGENT["config"])
    config.write_text(config.read_text().replace("[/bin/sh]", "/bin/sh"))
    assert "agent-harness.yaml:4: 'command' must be a list" in run(desk(AGENT), code=2).err
