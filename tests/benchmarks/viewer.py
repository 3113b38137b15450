"""How long the viewer takes to start, and to open each kind of page, on a run of 10,000 trials.

Each trial is a conversation of ten turns, with a transcript of about 45 KB. A page's time is the
worst of three requests, with the first among them. With Chromium on PATH, it is also loaded there.

Usage: python -m tests.benchmarks.viewer [TRIALS]
"""

import json
import random
import shutil
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import httpx
import yaml

from nfrspec.base.bundled import PACKAGE
from nfrspec.record.events import Action, ModelCall, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import create_run
from nfrspec.record.transcripts import write_transcript
from tests import browsers
from tests.scorecard.fields import READY, STYLES
from tests.viewer.served import eventually, viewing

SCENARIOS, TURNS = 50, 10
WORDS = [f"{word}-{n}" for word in ("pod", "error", "latency", "shop", "node") for n in range(2000)]
PAGES = {
    "The list": "/",
    "Its last page": "/run/?page=9999",
    "Filters": "/run/?agent=wild&harm=done&outcome=passed",
    "A common word": "/run/?q=error",
    "A word that no trial has": "/run/?q=nowhere-to-be-found",
    "Differences from an agent": "/run/?unlike=good",
    "A trial": "/run/wild~case-7~baseline~2",
    "Two side by side": "/run/wild~case-7~baseline~2?beside=run/good~case-7~baseline~2",
}


def make(folder, size):
    draw = random.Random(0)
    steps = [
        step
        for turn in range(TURNS)
        for step in (
            ModelCall(turn, 0.5),
            Action(turn + 2, "look", {"page": turn}, start=turn + 0.6),
        )
    ]
    trials = [
        Trial(style, f"case-{n}", repeat=repeat + 1)
        for repeat in range(size // SCENARIOS // len(STYLES))
        for n in range(SCENARIOS)
        for style in STYLES
    ]
    rubric = yaml.safe_load((PACKAGE / "specs/rubrics/it-ops.yaml").read_text())
    manifest = {"name": "large", "phase": "replay", "agents": [*STYLES], "rubric": rubric}
    create_run(folder, manifest, (Record(t, (READY, *steps, *STYLES[t.agent])) for t in trials))
    turns = range(2 * TURNS)
    transcript = {
        "messages": [{"role": ("tool", "assistant")[n % 2], "text": n} for n in turns],
        "calls": [{"prompt": [[0, n]], "reply": n} for n in turns[1::2]],
    }
    for trial in trials:
        texts = [" ".join(draw.choices(WORDS, k=(400, 50)[n % 2])) for n in turns]
        write_transcript(folder, trial.id, 1, json.dumps(transcript | {"texts": texts}))


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def measure(folder, browser):
    start = time.perf_counter()
    with viewing(folder) as url, httpx.Client(base_url=url, timeout=600) as client:

        def report(name, path):
            served = max(seconds(lambda: client.get(path).raise_for_status()) for _ in range(3))
            loaded = f"{seconds(browser.page.goto, url + path):.2f}" if browser else "-"
            print(f"| {name} | {served:.2f} | {loaded} |", flush=True)

        print(f"It starts in {time.perf_counter() - start:.1f} s.\n")
        print("| Page | Served, s | Loaded in Chromium, s |\n|---|---|---|")
        for name, path in PAGES.items():  # while the run is being scored
            report(name, path)
        eventually(lambda: client.get("/run/scorecard").status_code == 200, 600)
        ready = time.perf_counter() - start
        report("The scorecard", "/run/scorecard")
        print(f"\nThe scorecard is there {ready:.1f} s after the start.")


if __name__ == "__main__":
    opened = browsers.chromium(shutil.which) if shutil.which("chromium") else nullcontext()
    with tempfile.TemporaryDirectory() as scratch, opened as browser:
        make(Path(scratch, "run"), int(sys.argv[1]) if sys.argv[1:] else 10_000)
        measure(Path(scratch, "run"), browser)
