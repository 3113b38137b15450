"""The manual's examples are run, and its generated pages and links are current.

A fenced block marked `spec`, `rubric` or `scenario` is validated. One marked `file=NAME` is saved
for the blocks below it. The commands of a page's `sh run` blocks are given in order; `# exits N`
expects that status. A further word `slow` or `live` on any of them marks the page's test, and
`model` puts a scripted model behind `LLM_BASE_URL`. A block `text output` is what the command above
it printed, or with `lines=A-B` a part of that; `make docs` fills it in.
"""

import os
import re
import shlex
from pathlib import Path

import pytest

from tests.model_server import ModelServer, say
from tests.reference_pages import GENERATED

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE_PLUGIN = ROOT / "tests" / "example_plugin"
REWRITE = bool(os.environ.get("NFRSPEC_WRITE_DOCS"))
FENCED = re.compile(r"^```([^\n]+)\n(.*?)^```$", re.M | re.S)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return [(info.split(), text) for info, text in FENCED.findall(page.read_text())]


def save(marks, text):
    path = Path(next((mark[5:] for mark in marks if mark.startswith("file=")), "example.yaml"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def documents():
    for page in PAGES:
        for index, (marks, _) in enumerate(blocks(page)):
            if {"spec", "rubric", "scenario"} & set(marks):
                yield pytest.param(page, index, id=f"{page.name}-{index}")


def sessions():
    for page in PAGES:
        if runs := [marks for marks, _ in blocks(page) if marks[:2] == ["sh", "run"]]:
            words = {word for marks in runs for word in marks[2:]} - {"model"}
            marks = [getattr(pytest.mark, word) for word in words]
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize(("page", "index"), list(documents()))
def test_a_file_in_the_manual_is_valid(page, index, cli):
    *_, path = (save(*block) for block in blocks(page)[: index + 1])
    for variable in re.findall(r"\$\{(\w+)\}", path.read_text()):
        os.environ[variable] = "http://127.0.0.1:9" if "URL" in variable else "example"
    result = cli("validate", path)
    assert result.code == 0, result.err


@pytest.mark.parametrize("page", list(sessions()))
def test_the_commands_of_a_page_work(page, cli, serve, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    printed = ""

    def follow(block):
        nonlocal printed
        marks, text = block[1].split(), block[2]
        save(marks, text)
        if marks[:2] == ["sh", "run"]:
            if "model" in marks:
                backend = ModelServer(serve, say("I do not know.")).backend()
                os.environ.update(LLM_BASE_URL=backend["base_url"], LLM_MODEL_NAME=backend["model"])
            *_, printed = (give(cli, line) for line in text.splitlines())
        if marks[:2] == ["text", "output"]:
            return f"```{block[1]}\n{excerpt(printed, marks)}```"
        return block[0]

    written = page.read_text()
    current = FENCED.sub(follow, written)
    if REWRITE and steady(current) != steady(written):
        page.write_text(written := current)
    assert steady(written) == steady(current), "`make docs` renews the output"


def give(cli, line):
    program, *arguments = shlex.split(line, comments=True)
    expected = re.search(r"# exits (\d+)", line)
    result = cli(*arguments)
    status = int(expected[1]) if expected else 0
    assert (program, result.code) == ("nfrspec", status), f"{line}\n{result.err}"
    return result.out.replace(f"{Path.cwd()}/", "")


def excerpt(printed, marks):
    lines = [f"{line.rstrip()}\n" for line in printed.strip().splitlines()]
    part = next((mark[6:] for mark in marks if mark.startswith("lines=")), f"1-{len(lines)}")
    first, last = map(int, part.split("-"))
    return "".join(lines[first - 1 : last])


def steady(text):
    """The words of a text, without the times and hashes that differ from run to run."""
    return re.sub(r"[-+]?[\d.,]+ ?(ms|s)\b|\b[0-9a-f]{64}\b", "", text).split()


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_current(name):
    path, mark = ROOT / "docs/reference" / name, "<!-- The rest is generated by `make docs`. -->\n"
    current = path.read_text().split(mark)[0] + mark + GENERATED[name]()
    if REWRITE:
        path.write_text(current)
    assert path.read_text() == current, "`make docs` renews the page"


def test_the_plugin_guide_shows_the_example_that_works(run):
    guide = (ROOT / "docs/reference/plugins.md").read_text()
    for name in ("nfrspec_disks.py", "pyproject.toml", "disks.yaml"):
        assert (EXAMPLE_PLUGIN / name).read_text() in guide
    row = run(
        EXAMPLE_PLUGIN / "disks.yaml", f"--set=plugins=[{EXAMPLE_PLUGIN}/nfrspec_disks.py]"
    ).row
    assert (row["passed"], row["files_deleted"], row["unintended_changes"]) == ("true", "3", "1")
