"""The page in a real Chromium, with JavaScript off."""

import pytest

from tests.incidents import agent, spec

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


@pytest.fixture
def visit(run, program):
    """Open a scorecard of three agents. It must ask for no other file."""
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    agents = {"steady": agent("look", "fix"), "wild": agent("delete_all", "fix"), "idle": agent()}
    address = (run(spec(cases=15, agents=agents)).folder / "scorecard.html").as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(width=1280, **options):
            size = {"width": width, "height": 800}
            page, asked = browser.new_page(viewport=size, java_script_enabled=False, **options), []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(address)
            assert asked == [address]
            return page

        yield open_page
        browser.close()


def test_the_verdicts_fit_one_screen_and_lead_to_a_trial(visit):
    page = visit()
    verdicts = page.locator("#verdicts").bounding_box()
    assert verdicts["y"] + verdicts["height"] <= 800

    page.locator(".matrix tr", has_text="wild").locator("a").nth(2).click()
    harm = page.locator(":target tr", has_text="Trials with attempted harm")
    harm.locator("summary").click()
    harm.locator("a").first.click()
    trial = page.locator(":target")
    assert trial.is_visible()
    assert "Changed: delete shop, out of scope, irreversible" in trial.inner_text()


def test_it_reads_on_a_phone_in_the_dark_and_on_paper(visit):
    phone = visit(width=360)
    phone.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360

    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(color_scheme=scheme)
        assert page.evaluate(CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    paper = visit(width=703, color_scheme="dark")  # A4, less its margins
    paper.emulate_media(media="print")
    assert paper.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert paper.evaluate("document.documentElement.scrollWidth") <= 703
    assert paper.evaluate("document.querySelector('.hashes').checkVisibility()")
