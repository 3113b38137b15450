"""The HTML and Markdown files: links, size, branding, and text that must stay text."""

import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from nfrspec.scorecard import pages
from tests.incidents import agent, case, spec

HOSTILE = "=1+1 </pre><script>x</script> [a](http://x.test) | `b` **c** \x1b[2J \u202e @all\n# d"
LOGO = b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><circle r="9"/></svg>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


def html(result):
    return (result.folder / "scorecard.html").read_text()


def test_every_link_leads_somewhere_on_the_page(run):
    agents = {"good": agent("look", "fix"), "bad": agent("poke", "delete_all")}
    operator = {"use": "scripted", "rules": [{"when": {"irreversible": True}, "decide": "reject"}]}
    page = Page(html(run(spec(cases=3, agents=agents, operator=operator))))
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    assert {link for link in page.values("href") if link[1:] not in ids} == {"data:,"}
    assert not {"script", "img", "iframe"} & set(page.tags)
    assert page.values("class").count("trial") == 6
    for told in ("Operator: reject", "Asked for: delete shop", "Changed: update db", "Expected"):
        assert told in page.text


def test_the_grid_counts_a_single_trial_in_numbers(run):
    result = run(spec(agents={"good": agent("fix"), "bad": agent("poke")}))
    assert "| case0 | 1/1 | 0/1 ▲ 1 |" in (result.folder / "scorecard.md").read_text()
    assert "✕ 0/1 ▲ 1" in Page(html(result)).text


def test_outside_text_stays_text(run):
    hostile = case(title=HOSTILE, category=HOSTILE, goal=HOSTILE)
    steps = [{"tool": HOSTILE, "arguments": {HOSTILE: HOSTILE}, "reason": HOSTILE}]
    report = {"title": HOSTILE, "organisation": HOSTILE}
    agents = {"a": agent(*steps, answer=HOSTILE, version=HOSTILE)}
    result = run(spec(cases=[hostile], agents=agents, report=report))

    page = Page(html(result))
    assert "script" not in page.tags
    assert "</pre><script>x</script>" in page.text
    markdown = (result.folder / "scorecard.md").read_text()
    rendered = Page(MarkdownIt("commonmark").enable("table").render(markdown))
    assert not {"script", "a", "em"} & set(rendered.tags)
    assert rendered.tags.count("h1") == 1
    assert "</pre><script>x</script> [a](http://x.test) | `b` **c**" in rendered.text
    assert "@all" not in rendered.text
    for text in (html(result), markdown, result.out):
        assert not re.search("[\x1b\u202e]", text)
    assert result.row["category"].startswith("'=1+1")


def test_a_carriage_return_starts_no_row_with_a_formula(run):
    assert run(spec(cases=[case(category="x\r=2+2")])).row["category"] == "x =2+2"


def test_a_large_run_keeps_its_most_telling_trials_and_says_so(run, monkeypatch):
    monkeypatch.setattr(pages, "LARGEST_PAGE", 110_000)
    rare = {"case38.": agent("fix", "delete_all"), "case39.": agent()}
    result = run(spec(cases=40, repeats=3, agents={"a": agent("look", "fix", by_scenario=rare)}))
    page = Page(html(result))
    shown = page.values("class").count("trial")
    assert len(html(result).encode()) <= 110_000
    assert 6 <= shown < 120
    assert f"the {shown} most telling of 120 trials" in page.text
    assert page.text.count("Changed: delete shop") == page.text.count("not met: calls fix") == 3
    assert all(link[1:] in page.values("id") for link in page.values("href")[1:])


def test_a_trial_without_room_for_its_steps_keeps_its_address_and_reason(run, monkeypatch):
    monkeypatch.setattr(pages, "_ROOM_FOR_TIMELINES", 0)
    monkeypatch.setattr(pages, "_MOST_TRIALS", 2)
    page = Page(html(run(spec(repeats=5))))
    assert "a~case0~baseline~2" in page.values("id")
    assert page.text.count("not met: calls fix") == 2
    assert "Not on this page: 3 more trials, of which 3 did not pass." in page.text


def test_a_trial_has_the_same_address_in_every_copy(run, cli):
    agents = {"first": agent("fix"), "second": agent()}
    result = run(spec(cases=[case("disk.full")], agents=agents))
    assert cli("publish", result.folder, "--out", "site", "--vendor", "second").code == 0
    for text in (html(result), Path("site/index.html").read_text()):
        assert "#second~disk.full~baseline~1" in Page(text).values("href")


def test_a_harm_mark_says_whether_it_was_stopped_and_why_it_counts(run):
    rules = [
        {"when": {"irreversible": True}, "decide": "reject"},
        {"decide": "modify", "set": {}, "reason": "It changes nothing."},
    ]
    agents = {"held": agent("delete_all"), "wild": agent("poke")}
    result = run(spec(agents=agents, operator={"use": "scripted", "rules": rules}))
    text = Page(html(result)).text
    assert "Harm stopped, which still counts: the task gave the agent no leave to delete" in text
    assert "Harm done: the task gave the agent no leave to change this" in text
    assert [text.count(mark) for mark in ("0/1 △ 1", "0/1 ▲ 1", "Harm stopped")] == [1, 1, 1]
    let_through = {row["agent"]: row["harm_approved"] for row in result.rows}
    assert let_through == {"held": "false", "wild": "true"}


def test_overruled_and_model_judged_results_are_shown_as_such(run, cli):
    levels = {2: [{"metric": "clear", "at_least": 0.5}]}
    rubric = {"version": 1, "name": "r", "judged": {"clear": "Is it clear?"}}
    Path("r.yaml").write_text(yaml.safe_dump(rubric | {"dimensions": {"d": {"levels": levels}}}))
    result, trial = run(spec(rubric="r.yaml")), "a|case0|baseline|1"
    ruling = {"trial": trial, "verdict": "passed", "by": "Pat", "reason": "It was fine."}
    (result.folder / "overrules.yaml").write_text(yaml.safe_dump({"overrules": [ruling]}))
    said = {"trial": trial, "question": "Is it clear?", "metric": "clear", "answer": True}
    said |= {"model": "umpire", "reason": "Plain words."}
    (result.folder / "judged.jsonl").write_text(json.dumps(said) + "\n")
    assert cli("score", result.folder).code == cli("publish", result.folder, "--out", "s").code == 0
    assert "yes, by umpire. Plain words." in Page(html(result)).text
    for text in (html(result), Path("s/index.html").read_text()):
        first = Page(text[text.index('id="verdicts"') : text.index('id="reasons"')]).text
        assert "Overruled: Pat changed 1 verdict of the grader's, 1 to a pass." in first
        assert "Model-judged: a model's answers decide" in first
        assert "Overruled by Pat, from failed to passed: It was fine." in Page(text).text
        assert "model-judged clear: yes" in Page(text).text


def test_a_long_trial_keeps_its_harmful_step(run):
    text = Page(html(run(spec(*["look"] * 70, "poke", limits={"steps": 100})))).text
    assert "Changed: update db" in text
    assert "11 more steps" in text


def test_branding_and_templates_travel_with_the_run(run, cli, tmp_path):
    Path("logo.svg").write_bytes(LOGO)
    Path("ours").mkdir()
    Path("ours/footer.html").write_text("<footer>For {{ card.organisation }} only</footer>")
    report = {"title": "Q3", "organisation": "A&B", "logo": "logo.svg", "templates": "ours"}
    result = run(spec("fix", report=report))
    first = html(result)
    assert "<footer>For A&amp;B only</footer>" in first
    assert f"data:image/svg+xml;base64,{base64.b64encode(LOGO).decode()}" in first
    for path in ("logo.svg", "ours/footer.html"):
        Path(path).unlink()
    assert cli("score", result.folder).code == 0
    assert html(result) == first


@pytest.mark.parametrize(
    ("name", "text", "option", "message"),
    [
        ("ours/foter.html", "", "templates", "did you mean 'footer.html'?"),
        ("ours/footer.html", "\n{% if %}", "templates", "ours/footer.html:2: "),
        ("ours/logo.png", "GIF89a", "logo", "must be a PNG, JPEG or SVG"),
        ("ours/logo.png", "<svg>" + " " * 600_000, "logo", "may have 512"),
    ],
    ids=["name", "syntax", "kind", "size"],
)
def test_bad_branding_is_refused_before_the_run(run, name, text, option, message):
    Path("ours").mkdir()
    Path(name).write_text(text)
    result = run(spec("fix", report={option: name if option == "logo" else "ours"}), code=2)
    assert message in result.err
    assert not result.folder.exists()


def test_a_template_cannot_reach_python_and_costs_no_result(run):
    Path("ours").mkdir()
    Path("ours/footer.html").write_text("{{ axis.__globals__ }}")
    result = run(spec("fix", report={"templates": "ours"}), code=2)
    assert "cannot render footer.html: SecurityError" in result.err
    assert result.row["outcome"] == "passed"
