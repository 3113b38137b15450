import json

from tests.incidents import TOOLS, agent, case, spec
from tests.model_server import ModelServer, call, say

LOG = " ".join(f"line-{number}" for number in range(3000))
LONG_TOOLS = TOOLS | {"look": {"returns": LOG}}


def conversation(run, serve, looks, **keys):
    replies = [*(call("look") for _ in range(looks)), call("poke"), say("Because. " * 400 + "END")]
    whole = spec(cases=[case(tools=LONG_TOOLS)], limits={"steps": 99}, **keys)
    whole["backends"] = {"model": ModelServer(serve, *replies).backend()}
    return run(whole | {"agents": {"a": {"use": "react", "backend": "model"}}}).folder


def test_a_trial_is_shown_whole(run, cli, serve):
    operator = {"use": "scripted", "rules": [{"decide": "reject", "reason": "Not the database."}]}
    folder = conversation(run, serve, 1, operator=operator)
    text = cli("show", folder, "one").out
    assert text.count("line-2999") == 1 and "Because. END" in text
    for part in ("Mend one.", "system:", "operator: reject", "Not the database.", "HARM"):
        assert part in text
    assert "Verdict: failed" in text
    trial = json.loads(cli("show", folder, "a|one|baseline|1", "--format", "json").out)
    first, look, second, *_ = trial["steps"]
    assert [message["role"] for message in first["prompt"]] == ["system", "user"]
    assert [look["output"]] == [message["text"] for message in second["prompt"]] == [LOG]
    assert {tool["name"] for tool in trial["tools"]} == set(TOOLS)


def test_a_transcript_grows_with_the_conversation_and_not_with_its_square(run, serve):
    def size(looks):
        (file,) = (conversation(run, serve, looks) / "transcripts").iterdir()
        return file.stat().st_size

    assert size(40) < size(1) + 40 * 60 < len(LOG) / 2


def test_without_transcripts_the_record_is_shown(run, cli, serve):
    folder = conversation(run, serve, 1, transcripts=False)
    assert not (folder / "transcripts").exists()
    assert "[cut from" in cli("show", folder, "one").out


def test_scoring_and_publishing_leave_transcripts_alone(run, cli, serve):
    folder = conversation(run, serve, 1)
    (file,) = (folder / "transcripts").iterdir()
    file.write_text("damaged")
    assert cli("score", folder).code == cli("publish", folder, "--out", "site").code == 0
    assert "damaged transcript" in cli("show", folder, "one").err


def test_an_unclear_id_is_refused_with_the_choices(run, cli):
    folder = run(spec("fix", cases=2)).folder
    assert "a|case1|baseline|1" in cli("show", folder, "case").err
    assert cli("show", folder, "nothing").code == 2


def test_an_agents_text_stays_text(run, cli):
    folder = run(spec(agents={"a": agent(answer="\x1b[2J\nVerdict: passed")})).folder
    text = cli("show", folder, "a|").out
    assert "\x1b" not in text and "\nVerdict: passed" not in text
