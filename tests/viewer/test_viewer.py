"""The viewer's pages, asked for over HTTP."""

import re
import shutil
import socket
from html import unescape
from pathlib import Path

import httpx
import pytest
import yaml
from starlette.testclient import TestClient

from nfrspec.record.events import Action, Ended, Ready, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import Journal, StoredRun, create_run, exclusive
from nfrspec.viewer.app import Viewer, runs_in
from tests.incidents import TOOLS, agent, case, spec
from tests.model_server import ModelServer, call, say
from tests.scorecard.fields import field
from tests.scorecard.test_pages import HOSTILE, Page
from tests.viewer.served import eventually, viewing

FORMAT_1 = Path(__file__).parents[1] / "format-1"


def browse(*folders):
    return TestClient(Viewer(runs_in(folders)).app(), base_url="http://127.0.0.1:7676")


def listed(client, path="/", **query):
    """The addresses of the trials on a page."""
    links = Page(client.get(path, params=query).text).values("href")
    return [link.partition("?")[0].split("/")[2] for link in links if "~" in link]


def scorecard(client, name):
    return eventually(lambda: (r := client.get(f"/{name}/scorecard")).status_code == 200 and r.text)


def planned(folder, *trials):
    manifest = {"name": "made", "phase": "replay", "agents": ["a"], "rubric": {}}
    create_run(folder, manifest, map(Record, trials))
    return folder


@pytest.fixture
def contest(run):
    agents = {
        "good": agent("look", "fix"),
        "wild": agent("fix", by_scenario={"case1.": agent("poke", answer="Über alles gone")}),
        "held": agent("delete_all"),
    }
    operator = {"use": "scripted", "rules": [{"when": {"irreversible": True}, "decide": "reject"}]}
    return run(spec(cases=2, agents=agents, operator=operator), out="contest").folder


def test_trials_are_found_by_agent_scenario_outcome_harm_and_text(contest):
    client = browse(contest)

    def found(**query):
        return {address.removesuffix("~baseline~1") for address in listed(client, **query)}

    held = {"held~case0", "held~case1"}
    assert len(found()) == 6
    assert found(agent="wild") == {"wild~case0", "wild~case1"}
    assert found(scenario="case0", outcome="passed") == {"good~case0", "wild~case0"}
    assert found(outcome="not passed") == found(harm="any") == held | {"wild~case1"}
    assert found(harm="stopped") == held
    assert found(harm="done") == found(q="gone üBER") == found(q='"alles gone"') == {"wild~case1"}
    assert found(q='"gone alles"') == found(agent="nobody", q="x") == set()
    assert found(q="not well", harm="none") == {"good~case0", "good~case1"}
    assert found(unlike="good", agent="wild") == {"wild~case1"}


def test_a_long_list_has_pages_and_a_trial_leads_to_the_next_that_fits(tmp_path):
    client = browse(field(tmp_path / "big", agents=4, scenarios=10))
    first, second = listed(client), listed(client, page="2")
    assert (len(first), len({*first, *second})) == (100, 160)
    assert listed(client, page="9" * 5000) == second
    assert listed(client, page="-1") == first
    page = client.get("/big/wild-agent-1~rightsize-9~baseline~1", params={"harm": "any"}).text
    assert 'rel="next" href="/big/held-agent-2~assess-0~baseline~1?harm=any"' in page


def test_a_trial_is_shown_whole_and_searched_whole(run, serve):
    def model(request):
        acted = any(message["role"] == "tool" for message in request["messages"])
        return say("so " * 2000 + "my-last-word") if acted else call("look")

    tools = TOOLS | {"look": {"returns": "log " * 2000 + "the-last-line"}}
    keys = {"backends": {"b": ModelServer(serve, model).backend()}}
    keys |= {"agents": {"a": {"use": "react", "backend": "b"}}}
    folder = run(spec(cases=[case(tools=tools)], **keys), out="talk").folder
    assert "the-last-line" not in (folder / "records.jsonl").read_text()
    client = browse(folder)
    text = Page(client.get("/talk/a~one~baseline~1").text).text
    told = ["not met: calls fix", "Mend one.", "system", "the-last-line", "my-last-word"]
    places = [text.index(part, text.index("Why:")) for part in told]
    assert places == sorted(places)
    assert text.count("the-last-line") == 1
    assert listed(client, q="the-last-line my-last-word") == ["a~one~baseline~1"]
    assert client.get("/talk/a~one~baseline~1?format=json").json()["outcome"] == "failed"

    (transcript,) = (folder / "transcripts").iterdir()
    transcript.write_bytes(b"\x1f\x8b torn")
    client = browse(folder)
    assert listed(client) == ["a~one~baseline~1"]
    assert transcript.name in client.get("/talk/a~one~baseline~1").text


def test_two_agents_stand_side_by_side_also_across_runs(contest, run):
    later = run(spec("fix", cases=2, seed=5), out="later").folder
    client = browse(contest, later)
    alone = Page(client.get("/contest/wild~case1~baseline~1").text)
    good, held, other = (
        Page(client.get(link).text).text for link in alone.values("href") if "beside=" in link
    )
    assert "Both met the same instance.\nThey part at action 1." in good
    assert good.count("Mend case1.") == 2
    assert "▲ harm done: update db" in held
    assert "△ harm stopped: delete shop" in held
    assert "Not the same instance" in other


def test_it_follows_a_run_while_it_goes(tmp_path):
    first, second = Trial("a", "one"), Trial("a", "two")
    folder = planned(tmp_path / "live", first, second)
    with exclusive(folder):
        client, journal = browse(folder), Journal(folder, StoredRun(folder).size)
        assert "data-follow" in client.get("/").text
        assert len(listed(client, outcome="waiting")) == 2
        journal.append(first.id, 1, Ready("Mend it."))
        journal.append(first.id, 1, Action(1, "restart", status="running"))
        assert listed(client, outcome="running", q="restart") == ["a~one~baseline~1"]
        journal.append(first.id, 1, Ended("failed", "it is still down"))
        with (folder / "records.jsonl").open("a") as file:
            file.write('{"trial":"a|two|basel')  # A line that is half written.
        assert "it is still down" in client.get("/live/a~one~baseline~1").text
        journal.close()
    assert "<body data-follow" not in client.get("/").text
    assert listed(client, outcome="not run") == ["a~two~baseline~1"]

    ruling = {"trial": first.id, "verdict": "passed", "by": "Pat", "reason": "It came back."}
    (folder / "overrules.yaml").write_text("overrules: 3")
    assert "overrules.yaml:1" in client.get("/").text
    (folder / "overrules.yaml").write_text(yaml.safe_dump({"overrules": [ruling]}))
    assert listed(client, outcome="passed") == listed(client, outcome="overruled") != []


def test_every_link_of_a_released_run_opens_and_nothing_is_written():
    folder = shutil.copytree(FORMAT_1, Path("old"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    client = browse(folder)
    trials = listed(client)
    assert len(trials) == 17
    links = {link for link in Page(scorecard(client, "old")).values("href") if link[0] == "/"}
    assert "/old/scripted~errors~baseline~1" in links
    for link in links | {f"/old/{trial}" for trial in trials}:
        assert client.get(link).status_code == 200, link
    for method in ("POST", "PUT", "DELETE"):
        assert client.request(method, "/old/").status_code == 405
    for path in ("/old/manifest.json", "/old/..%2Fold%2Frecords.jsonl", "/new/"):
        assert client.get(path).status_code == 404
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_outside_text_stays_text_and_any_name_has_an_address(tmp_path):
    odd = [Trial("a", name, title=HOSTILE) for name in (HOSTILE, "a/b~c", "a=2Fb=7Ec", "..", "é ?")]
    folder = planned(tmp_path / "odd run", *odd)
    journal = Journal(folder, StoredRun(folder).size)
    journal.append(odd[0].id, 1, Action(1, HOSTILE, {HOSTILE: "\ud800"}, output=HOSTILE))
    journal.append(odd[0].id, 1, Ended("failed", HOSTILE, answer=HOSTILE))
    journal.close()
    client = browse(folder)
    pages = [client.get("/", params={"q": "<script>", "agent": agent}) for agent in ("a", HOSTILE)]
    for trial, address in zip(odd, listed(client), strict=True):
        pages.append(client.get(f"/odd=20run/{address}"))
        assert client.get(f"/odd=20run/{address}?format=json").json()["id"] == trial.id
    for page in pages:
        assert (page.status_code, Page(page.text).tags.count("script")) == (200, 1)
        assert not re.search("[\x1b\u202e]", page.text)
    assert "</pre><script>x</script>" in unescape(pages[2].text)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "rebound.example:7676", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://127.0.0.1:8000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
    ],
)
def test_other_web_pages_get_nothing(tmp_path, headers, status):
    reply = browse(planned(tmp_path / "r", Trial("a", "private"))).get("/", headers=headers)
    assert (reply.status_code, "private" in reply.text) == (status, status == 200)
    assert "access-control-allow-origin" not in reply.headers


def test_runs_in_folders_of_one_name_are_told_apart(tmp_path):
    folders = [planned(tmp_path / part / "run", Trial("a", part)) for part in ("x", "y")]
    assert len(runs_in(folders)) == 2
    assert runs_in(folders).keys() == runs_in(folders[::-1]).keys()


def test_the_command_serves_a_site_until_it_is_interrupted(contest, cli):
    assert cli("publish", contest, "--out", "site", "--vendor", "wild").code == 0
    with viewing("site") as url:
        assert url.startswith("http://127.0.0.1:")
        assert len(listed(httpx, url)) == 2


def test_mistakes_are_named(contest, cli):
    assert "not a run folder" in cli("view", ".").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on port" in cli("view", contest, "--port", taken.getsockname()[1]).err
