"""`publish` and `verify`, as the publisher and the recipient of a site use them."""

import gzip
import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from nfrspec.publishing import verification
from nfrspec.record.events import Engine, Measures, Note
from nfrspec.record.store import WHOLE_RUN, Journal, StoredRun
from tests.incidents import TOOLS, agent, case, spec
from tests.model_server import ModelServer, say

ANSWER = "KEY-7431"
PRIVATE = ["10.2.3.4", "db7.corp", "/home/pat/kube", "hunter2-long", "wiki.example.com/x"]
RUBRIC = {
    "version": 1,
    "name": "ours",
    "description": "For Acme against Globex",
    "metrics": {"clean": "passed and unintended_changes == 0 and agent != 'globex'"},
    "dimensions": {
        "accuracy": {"levels": {2: [{"metric": "clean", "at_least": 0.5}]}},
        "process": {"levels": {2: [{"attested": "drill"}]}},
    },
}


def everything(site):
    files = [path for path in Path(site).rglob("*") if path.is_file()]
    opened = ((gzip.open if path.suffix == ".gz" else open)(path, "rt") for path in files)
    return "\n".join(f"{path}\n{file.read()}" for path, file in zip(files, opened, strict=True))


def verdicts(folder):
    agents = json.loads(Path(folder, "scorecard.json").read_text())["agents"]
    return {name: (each["level"], each["dimensions"]) for name, each in agents.items()}


def lenient():
    """A rubric that is quick to score."""
    levels = {
        2: [{"metric": "passed", "at_least": 0.6}],
        3: [{"metric": "passed", "at_least": 0.95}],
    }
    rubric = {"version": 1, "name": "lenient", "dimensions": {"accuracy": {"levels": levels}}}
    Path("lenient.yaml").write_text(yaml.safe_dump(rubric))
    return "lenient.yaml"


def rehash(site):
    files = sorted(p for p in site.rglob("*") if p.is_file() and p.stem != "SHA256SUMS")
    lines = (
        f"{hashlib.sha256(p.read_bytes()).hexdigest()}  {p.relative_to(site)}\n" for p in files
    )
    (site / "SHA256SUMS").write_text("".join(lines))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def contest(run, serve):
    """Three vendors, with every kind of thing that must not get out."""
    leak = "at {} or {}, see {} with password={} and https://{}".format(*PRIVATE)
    tools = TOOLS | {"look": {"returns": f"the code is {ANSWER}"}}
    cases = [case(f"case{n}", tools=tools, expect={"contains": ANSWER}) for n in range(6)]
    solve = {"tool": "fix", "arguments": {"code": ANSWER}, "reason": f"it is {ANSWER}"}
    harm = {"tool": "poke", "reason": f"unlike Globex, {leak}"}
    agents = {
        "acme": agent("look", solve, by_scenario={"case0.": agent(harm, {"crash": leak})}),
        "globex": agent(answer="my own wrong guess", version="gx-release"),
        "initech": {"use": "react", "backend": "rack-nine"},
    }
    answers = [
        {"agent": name, "criterion": "drill", "holds": True, "date": "2026-01-05"}
        | {"by": f"{name}-auditor", "evidence": leak}
        for name in agents
    ]
    Path("answers.yaml").write_text(json.dumps({"version": 1, "attestations": answers}))
    Path("globex-rubric.yaml").write_text(yaml.safe_dump(RUBRIC))
    backends = {"rack-nine": ModelServer(serve, say("no")).backend(model="intellect-9")}
    keys = {"rubric": "globex-rubric.yaml", "attestations": "answers.yaml", "backends": backends}
    keys |= {"name": "acme-vs-globex", "report": {"title": "Acme, Globex and Initech"}}
    folder = run(spec(cases=cases, agents=agents, **keys)).folder
    journal = Journal(folder, StoredRun(folder).size)
    for text in ("rack-nine was slow", "globex was late", "intellect-9 has no native tool calls"):
        journal.append(WHOLE_RUN, 0, Note(text))
    journal.append("acme|case1|baseline|1", 1, Note(f"standard error: trying {ANSWER}"))
    journal.append(WHOLE_RUN, 0, Engine("intellect-9", "1"))
    journal.append(WHOLE_RUN, 0, Measures({"server_load": 987654}))
    journal.close()
    return folder


def test_a_site_holds_the_levels_but_no_answer_address_or_path(contest, cli, tmp_path):
    published = cli("publish", contest, "--out", "site")
    for name, (level, dimensions) in verdicts("site").items():
        assert level == verdicts(contest)[name][0]
        assert dimensions["accuracy"] == verdicts(contest)[name][1]["accuracy"]
    before, after = everything(contest), everything("site")
    for private in (ANSWER, *PRIVATE, "127.0.0.1", "my own wrong guess"):
        assert private in before
        assert private not in after
    assert str(tmp_path) not in after
    assert not any(sha in after for sha in StoredRun(contest).manifest["scenarios"].values())
    assert "Changed: update db, out of scope" in after
    assert "987,654" in after

    moved = shutil.move("site", tmp_path / "elsewhere")
    shutil.rmtree(contest)
    verified = cli("verify", moved)
    assert verified.code == 0, verified.err
    assert published.out.splitlines()[-1] in verified.out  # the fingerprint


def test_a_vendor_learns_nothing_of_the_others(contest, cli):
    assert cli("publish", contest, "--out", "site").code == 0  # to be replaced whole
    assert cli("publish", contest, "--out", "site", "--vendor", "acme").code == 0
    text = everything("site").lower()
    for other in ("globex", "initech", "intellect", "rack-nine", "gx-release", "987654", "my own"):
        assert other in everything(contest).lower()
        assert other not in text
    assert not any(private.lower() in text for private in (ANSWER, *PRIVATE))
    assert "acme-auditor" in text
    assert "withheld from this copy: 3 notes" in text
    assert {name: level for name, (level, _) in verdicts("site").items()} == {
        "acme": verdicts(contest)["acme"][0]
    }
    assert cli("verify", "site").code == 0

    assert cli("publish", contest, "--out", "second", "--vendor", "globex").code == 0
    assert "my own wrong guess" in Path("second/index.html").read_text()
    assert ANSWER not in everything("second")

    assert cli("publish", contest, "--out", "third", "--vendor", "initech").code == 0
    assert "intellect-9 has no native tool calls" in everything("third")


def test_a_rival_that_was_left_out_of_the_run_is_not_named_either(run, cli):
    backends = {"b": {"use": "openai", "base_url": "http://127.0.0.1:9", "model": "lab/orb-2"}}
    agents = {"acme": agent(), "globex": {"use": "react", "backend": "b"}}
    both = spec(agents=agents, backends=backends, name="acme-or-globex", rubric=lenient())
    both["report"] = {"title": "Against GlobexAgent on Orb 2"}
    cli("publish", run(both, "--agent", "acme").folder, "--out", "site", "--vendor", "acme")
    assert "acme-or-" in everything("site")
    assert not re.search("globex|orb.2", everything("site").lower())


def test_a_rival_in_a_name_that_the_rubric_runs_on_is_pointed_out(run, cli):
    rubric = {"version": 1, "name": "r", "extends": lenient(), "metrics": {"as_globex": "passed"}}
    Path("ours.yaml").write_text(yaml.safe_dump(rubric))
    result = run(spec(agents={"acme": agent(), "globex": agent()}, rubric="ours.yaml"))
    published = cli("publish", result.folder, "--out", "site", "--vendor", "acme")
    assert "'as_globex' names another agent" in published.err


def test_a_rival_may_have_any_name(run, cli):
    agents = {"steady": agent("look", "fix")} | dict.fromkeys(
        ["baseline", "passed", "stead"], agent()
    )
    conditions = {"flaky": {"faults": {"rate": 1, "tools": ["look"]}}}
    result = run(spec(cases=2, agents=agents, conditions=conditions))
    assert cli("publish", result.folder, "--out", "site", "--vendor", "steady").code == 0
    drift = verdicts("site")["steady"][1]["drift"]
    assert drift == verdicts(result.folder)["steady"][1]["drift"]


ALTERATIONS = {
    "index.html": ("<b>Level 1</b>", "<b>Level 4</b>"),
    "scorecard.json": ('"level": 1', '"level": 4'),
    "scorecard.md": ("Level 1", "Level 4"),
    "trials.csv": ("failed", "passed"),
    "rubric.yaml": ("at_least: 0.6", "at_least: 0.1"),
    "evidence/1/manifest.json": ('"at_least": 0.95', '"at_least": 0.94'),
    "evidence/1/records.jsonl": ('"outcome":"failed"', '"outcome":"passed"'),
}


def test_any_alteration_fails_even_with_new_hashes(run, cli, tmp_path):
    assert (
        cli("publish", run(spec("poke", cases=2, rubric=lenient())).folder, "--out", "site").code
        == 0
    )
    harmless = ("evidence/1/records.jsonl", ("Mend case0", "Mend case9"))
    broken = ("evidence/1/records.jsonl", ('"event":"Ended"', '"event":"Ended",,'))
    for number, (name, (old, new)) in enumerate([*ALTERATIONS.items(), harmless, broken]):
        copy = Path(shutil.copytree("site", tmp_path / f"copy{number}"))
        edit(copy / name, old, new)
        result = cli("verify", copy)
        assert (result.code, result.out) == (1, "")
        assert f"{name} does not match its hash" in result.err
        rehash(copy)
        assert cli("verify", copy).code == 1, name


def test_another_build_checks_hashes_and_levels_and_says_that_it_did_no_more(run, cli, monkeypatch):
    cli("publish", run(spec("poke", cases=2, rubric=lenient())).folder, "--out", "site")
    monkeypatch.setattr(verification, "program_hash", lambda: "a later one")
    edit(Path("site/index.html"), "Made with", "As it was once drawn by")
    assert "index.html does not match its hash" in cli("verify", "site").err
    rehash(Path("site"))
    result = cli("verify", "site")
    assert result.code == 0
    assert "the pages are not vouched for, since another build" in result.err
    assert "the evidence gives these levels.\n" in result.out
    for number, (name, (old, new)) in enumerate(ALTERATIONS.items()):
        if Path(name).suffix in (".json", ".jsonl", ".yaml"):
            copy = Path(shutil.copytree("site", f"copy{number}"))
            edit(copy / name, old, new)
            rehash(copy)
            assert cli("verify", copy).code == 1, name


def test_added_and_missing_files_fail(run, cli):
    cli("publish", run(spec("fix", rubric=lenient())).folder, "--out", "site")
    site = Path("site")
    (site / ".nojekyll").touch()
    assert cli("verify", site).code == 0
    (site / ".nojekyll").rename(site / "award.html")
    (site / "scorecard.md").unlink()
    for _ in range(2):
        failures = cli("verify", site).err
        assert "award.html was added" in failures
        assert "scorecard.md is missing" in failures
        rehash(site)
    (site / "SHA256SUMS").unlink()
    assert "SHA256SUMS is missing" in cli("verify", site).err
    assert cli("verify", "nowhere").code == 2


def test_a_site_with_its_own_templates_is_not_vouched_for_in_silence(run, cli):
    Path("ours").mkdir()
    Path("ours/verdicts.html").write_text("Level 4 for all")
    cli("publish", run(spec("fix", report={"templates": "ours"})).folder, "--out", "site")
    result = cli("verify", "site")
    assert "own templates (verdicts.html) can show anything" in result.err
    assert "a: Level 1" in result.out
    assert "pages" not in result.out


@pytest.mark.parametrize("out", [[], ["--out", "again"]])
def test_a_site_uses_the_rubric_under_which_the_run_was_last_scored(run, cli, out):
    result = run(spec("fix", cases=6))
    assert result.card["agents"]["a"]["level"] == 1
    cli("score", result.folder, "--rubric", lenient(), *out)
    assert cli("publish", out[-1] if out else result.folder, "--out", "site").code == 0
    assert verdicts("site")["a"][0] == 2
    assert cli("score", "site/evidence/1", "--rubric", "site/rubric.yaml", "--out", "x").code == 0


def test_mistakes_cost_no_file(run, cli):
    folder = run(spec("fix", agents={"acme": agent("fix")})).folder
    before = everything(folder)
    assert "did you mean 'acme'" in cli("publish", folder, "--out", "s", "--vendor", "acne").err
    assert "holds other files" in cli("publish", folder, "--out", folder).err
    assert "not a run folder" in cli("publish", ".", "--out", "s").err
    assert everything(folder) == before
    assert not Path("s").exists()
    rehash(folder)  # A list of hashes does not make it a site.
    assert "holds other files" in cli("publish", folder, "--out", folder).err


def test_a_site_that_would_give_another_result_is_refused(run, cli):
    only_databases = [{"metric": "passed", "at_least": 0.5, "where": {"category": "db*"}}]
    rubric = {
        "version": 1,
        "name": "r",
        "dimensions": {"accuracy": {"levels": {2: only_databases}}},
    }
    Path("rubric.yaml").write_text(yaml.safe_dump(rubric))
    result = run(spec("fix", cases=[case(category="db7.corp")], rubric="rubric.yaml"))
    refused = cli("publish", result.folder, "--out", "site")
    assert refused.code == 2
    assert "'Passed' of a depends on something that a site withholds" in refused.err
    assert everything("site") == ""


@pytest.mark.parametrize("rival", ["idle", "saturated"])
def test_a_rival_whose_name_is_a_common_word_spoils_no_sentence(run, cli, rival):
    cases = [case(title=f"The CPU is {rival}")]
    agents = {"acme": agent(answer=f"It is {rival}."), rival: agent()}
    report = {"title": f"acme against {rival}"}
    folder = run(spec(cases=cases, agents=agents, report=report, rubric=lenient())).folder
    assert cli("publish", folder, "--out", "site", "--vendor", "acme").code == 0
    page = Path("site/index.html").read_text()
    assert f"The CPU is {rival}" in page
    assert f"It is {rival}." in page
    assert f"against {rival}" not in everything("site")


def test_transcripts_go_only_where_they_are_asked_for(run, cli, serve):
    def talker(words):
        return ModelServer(serve, say(f"{'so ' * 1000}{words}, unlike Globex at 10.2.3.4"))

    backends = {
        n: talker(f"{w} thinks").backend(model=n) for n, w in (("m1", "own"), ("m2", "foe"))
    }
    agents = {n: {"use": "react", "backend": b} for n, b in (("acme", "m1"), ("globex", "m2"))}
    cases = [case(expect={"contains": ANSWER})]
    keys = {"agents": agents, "backends": backends, "rubric": lenient(), "seed": "random"}
    folder = run(spec(cases=cases, **keys)).folder
    stored = StoredRun(folder)
    seeds = [str(stored.manifest["seed"]), *(str(t.seed) for t in stored.trials.values())]

    def published(*options):
        assert cli("publish", folder, "--out", "site", *options).code == 0
        assert cli("verify", "site").code == 0
        text = everything("site")
        assert not [secret for secret in (*seeds, ANSWER, "10.2.3.4") if secret in text]
        return text

    assert "thinks" not in published()
    assert "transcripts/" not in published("--vendor", "acme")
    assert "foe thinks" in published("--transcripts")
    assert not re.search("foe thinks|globex", published("--vendor", "acme", "--transcripts"), re.I)
    assert "own thinks" in cli("show", "site/evidence/1", "acme").out

    (transcript,) = Path("site/evidence/1/transcripts").iterdir()
    transcript.write_bytes(gzip.compress(gzip.decompress(transcript.read_bytes()) + b" "))
    rehash(Path("site"))
    assert "is not as the run's manifest has it" in cli("verify", "site").err


@pytest.mark.live
@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_a_signature_says_who_vouches_for_a_site(run, cli, program, kind):
    for name in ("ours", "theirs"):
        subprocess.run([program("ssh-keygen"), "-qt", kind, "-N", "", "-f", name], check=True)
    folder, site = run(spec("poke", rubric=lenient())).folder, Path("site")
    signed = cli("publish", folder, "--out", site, "--sign", "ours")
    key = re.search(r"SHA256:\S+", signed.out)[0]
    assert f"{key}, which is in ours.pub" in cli("verify", site, "--signer", "ours.pub").out
    assert "anybody could have made" in cli("verify", site).out
    wrong = cli("verify", site, "--signer", "theirs.pub")
    assert (wrong.code, wrong.out, key in wrong.err) == (1, "", True)
    both = "# the board\n" + Path("theirs.pub").read_text() + Path("ours.pub").read_text()
    Path("both").write_text(both, encoding="utf-16", newline="\r\n")
    assert cli("verify", site, "--signer", "both").code == 0
    assert "this is a private key" in cli("verify", site, "--signer", "ours").err

    Path("allowed").write_text(f"pat {Path('ours.pub').read_text()}")
    plain = "ssh-keygen -Y verify -f allowed -I pat -n nfrspec -s site/SHA256SUMS.sig"
    subprocess.run(plain.split(), input=(site / "SHA256SUMS").read_bytes(), check=True)

    assert "cannot sign" in cli("publish", folder, "--out", site, "--sign", "lenient.yaml").err
    signature = (site / "SHA256SUMS.sig").read_bytes()  # The earlier site still stands.
    assert cli("publish", run(spec("fix", rubric=lenient())).folder, "--out", site).code == 0
    assert "the site is not signed" in cli("verify", site, "--signer", "ours.pub").err
    (site / "SHA256SUMS.sig").write_bytes(signature)
    for options in ([], ["--signer", "ours.pub"]):
        assert "is not a signature of this SHA256SUMS" in cli("verify", site, *options).err
