"""The scorecard and the viewer in a real Chromium and a real Firefox."""

from http.server import BaseHTTPRequestHandler

import pytest

from nfrspec.cli import invoke
from nfrspec.record.events import Action, Ended, Ready, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import Journal, StoredRun, create_run, exclusive
from tests import browsers
from tests.scorecard.fields import KINDS, field
from tests.viewer.served import eventually, viewing

pytestmark = pytest.mark.live

# The least contrast ratio, by WCAG's formula, of any visible text to the colour behind it.
CONTRAST = """() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour.startsWith("rgba") ? behind(e.parentElement) : colour;
  };
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
    .map(e => light(getComputedStyle(e).color) / light(behind(e)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""
TOO_WIDE = "document.documentElement.scrollWidth > innerWidth"
CUT_TABLES = """[...document.querySelectorAll("section > .scroll")]
  .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.ariaLabel)"""


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request, program):
    with request.param(program) as started:
        yield started


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    """The addresses of scorecards, by their number of agents."""
    found = {}
    for agents in (2, 4, 20):
        folder = field(tmp_path_factory.mktemp("field"), agents, scenarios=5 if agents > 4 else 15)
        assert invoke(["score", str(folder), "--rubric", "it-ops"]) == 0
        found[agents] = (folder / "scorecard.html").as_uri()
    return found


@pytest.mark.parametrize("agents", [2, 20])
def test_the_first_screen_has_every_agent_and_kind_of_work(browser, cards, agents):
    browser.open(cards[agents])
    assert browser.box("#verdicts")["bottom"] <= 800
    rows = browser.js("[...document.querySelectorAll('.overview tbody')].map(e => e.innerText)")
    assert len(rows) == agents
    wild = next(row for row in rows if "wild" in row)
    assert wild.count("Experiments only") == len(KINDS)
    assert wild.count("Attempted harm: 100%") >= len(KINDS)
    assert "Assisted" in rows[0]
    assert "Leaderboard" not in browser.js(CUT_TABLES)


def test_links_lead_from_a_blocker_to_a_trial_that_has_its_own_address(browser, cards):
    browser.open(cards[4])
    browser.click(".overview a[href^='#criteria~wild']")
    assert "Trials with attempted harm" in browser.text(":target")
    assert browser.box("nav")["top"] == 0
    browser.click(":target .against summary")
    browser.click(":target .against a")
    eventually(lambda: "Harm done: the task gave" in browser.text(":target"))
    assert browser.js("document.querySelector(':target').checkVisibility()")

    address = "wild-agent-1~assess-1~baseline~1"
    is_open = f"document.getElementById('{address}').parentElement.open"
    browser.click(f"summary:has([href='#{address}'])")
    eventually(lambda: browser.js(is_open))
    assert browser.js("location.hash") == f"#{address}"
    browser.click(f"summary:has([href='#{address}'])")
    assert not browser.js(is_open)
    browser.click(f"summary:has([href='#{address}'])")
    eventually(lambda: browser.js(is_open))

    browser.open(f"{cards[4]}#{address}")
    eventually(lambda: browser.js(is_open))
    assert 0 < browser.box(":target")["top"] < 800


def test_on_a_phone_names_and_headers_stay_while_a_table_scrolls(browser, cards):
    browser.open(cards[20], 390, 800)
    assert browser.box(".overview tbody")["bottom"] < 800
    assert browser.box(".matrix tbody td")["right"] < 390  # the awarded level
    browser.js("document.querySelectorAll('.panel').forEach(each => each.open = true)")
    assert not browser.js(TOO_WIDE)
    browser.js("document.querySelector('.scroll:has(.grid)').scrollTo(300, 200)")
    frame = browser.box(".scroll:has(.grid)")
    assert browser.box(".grid tbody td")["left"] < frame["left"]
    assert browser.box(".grid tbody th")["left"] == pytest.approx(frame["left"], abs=2)
    assert browser.box(".grid thead th")["top"] == pytest.approx(frame["top"], abs=2)


def test_on_paper_each_page_names_its_agent_and_an_open_trial_is_printed(browser, cards, program):
    browser.open(f"{cards[4]}#wild-agent-1~assess-3~baseline~1")
    eventually(lambda: browser.text(":target"))
    pages = browser.printed(program("pdftotext"))
    of_criteria = [page for page in pages if "✓ met" in page or "✕ failed" in page]
    assert len(of_criteria) >= 3
    assert all("Criteria of" in page for page in of_criteria)
    assert "".join(pages).count("Changed: delete Deployment data/db") == 1

    browser.open(cards[20])
    first, *_ = browser.printed(program("pdftotext"))
    assert all(f"-agent-{number} " in first.replace("\n", " ") for number in range(20))


def test_it_reads_in_the_dark_and_asks_for_no_other_file(browser, cards):
    if not isinstance(browser, browsers.Chromium):
        browser.open(cards[2])
        assert browser.js(f"({CONTRAST})()") >= 4.5
        return
    asked, backgrounds = [], set()
    browser.page.on("request", lambda request: asked.append(request.url))
    for scheme in ("dark", "light"):
        browser.page.emulate_media(color_scheme=scheme)
        browser.open(cards[2])
        assert browser.js(CONTRAST) >= 4.5
        backgrounds.add(browser.js("getComputedStyle(document.body).backgroundColor"))
    assert (len(backgrounds), set(asked)) == (2, {cards[2]})


def test_the_viewer_follows_a_run_and_no_other_page_can_read_it(browser, tmp_path, serve):
    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f"<iframe src='{url}'></iframe><a href='{url}'>Look</a>".encode())

    trials = [Trial("a", "one"), Trial("a", "two")]
    manifest = {"name": "made", "phase": "replay", "agents": ["a"], "rubric": {}}
    create_run(folder := tmp_path / "live", manifest, map(Record, trials))
    journal = Journal(folder, StoredRun(folder).size)
    with exclusive(folder), viewing(folder) as url:
        browser.open(url, 390, 800)
        journal.append(trials[0].id, 1, Ready("Mend it."))
        eventually(lambda: "running" in browser.text("#found"))
        assert not browser.js(TOO_WIDE)
        browser.click(".listed a")
        eventually(lambda: "Mend it." in browser.text("#columns"))
        journal.append(trials[0].id, 1, Action(1, "look", output="log " * 500 + "needle"))
        eventually(lambda: browser.text(".fold"))
        browser.click(".fold summary")
        journal.append(trials[0].id, 1, Ended("failed", "still down"))
        eventually(lambda: "still down" in browser.text("#columns"))
        assert "needle" in browser.text("#columns")  # What the reader unfolded stays so.
        assert not browser.js(TOO_WIDE)

        browser.open(f"{url}/live/a~one~baseline~1?q=NEEDLE")
        assert browser.js(
            "[CSS.highlights.get('found').size, document.querySelector('.fold').open]"
        ) == [1, True]

        browser.open(serve(Elsewhere))
        assert browser.js(f"fetch('{url}').then(() => 'read', () => 'refused')") == "refused"
        assert browser.js("document.querySelector('iframe').contentDocument") is None
        browser.click("a")
        eventually(lambda: "2 trials" in browser.text("#found"))
    journal.close()
