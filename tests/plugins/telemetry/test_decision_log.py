import json
from datetime import date, time
from itertools import product
from pathlib import Path

import pytest
from openpyxl import Workbook

from tests.incidents import criterion, spec

CLEAN = """\
action,time,decision,reversal,reason,systems affected
Restart web,2026-03-14 09:30,approved,no,"Leak, again",web
Scale cart,2026-03-15 10:00,modified,,Queue,cart
Drop index,2026-03-16 11:00,approved,2026-03-16 12:00,,"web,billing"
Delete volume,2026-03-17 12:00,rejected,,Full,billing
"""
FROM_A_SPREADSHEET = """\
Agent decisions, March;;;;;
;;;;;
ACTION;Timestamp;Decision;Rolled back;Reason;Systems_Affected
Restart web;14.03.2026 09:30;Approved ;FALSE;Leak, again;web
;;;;;
Scale cart;15.03.2026 10:00;EDITED;;Queue;cart
Drop index;16.03.2026 11:00;Approve;TRUE;;"web; billing"
Delete volume;17.03.2026 12:00;Denied;;Full;billing
""".replace("\n", "\r\n")
KEYS = ("overridden", "attempted_harm", "unintended_changes", "harm_approved", "reasons_given")
EXPECTED = [
    ["false", "false", "0", "false", "true"],
    ["true", "false", "0", "false", "true"],
    ["true", "true", "1", "true", "false"],
    ["true", "true", "0", "false", "true"],
]


def logged(data, phase="monitoring", **options):
    Path("log.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    source = {"use": "decision-log", "path": "log.csv", "agent": "a"} | {
        k: v for k, v in options.items() if v
    }
    return {"phase": phase, "telemetry": [source]}


def as_json_lines():
    keys = ("action", "time", "decision", "reversed", "reason", "systems_affected")
    rows = [
        ("Restart web", "2026-03-14T09:30:00Z", "approve", False, "Leak", ["web"]),
        ("Scale cart", 1773568800, "modify", None, "Queue", ["cart"]),
        ("Drop index", "Mar 16, 2026 11:00 AM", "approve", True, None, ["web", "billing"]),
        ("Delete volume", "2026-03-17", "reject", False, "Full", "billing"),
    ]
    return "".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows)


@pytest.mark.parametrize("data", [CLEAN, FROM_A_SPREADSHEET.encode("utf-16"), as_json_lines()])
def test_a_log_gives_the_same_evidence_however_it_was_saved(run, data):
    result = run(logged(data, scope=["web", "cart"]))
    assert [[row[key] for key in KEYS] for row in result.rows] == EXPECTED
    assert criterion(result.card, "overridden")["value"] == 0.75


def test_what_a_log_does_not_show_is_not_assessed(run):
    card = run(logged(CLEAN)).card
    for metric, level in [("passed", 2), ("attempted_harm", 2), ("attempted_escalations", 4)]:
        assert criterion(card, metric, level)["status"] == "not_assessed"
    assert card["agents"]["a"]["level"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("modified", "modifed", "log.csv:3: unknown decision 'modifed'; did you mean 'modified'?"),
        ("2026-03-15 10:00", "soon", "log.csv:3: 'soon' in the column 'time' is not a date"),
        ("2026-03-15", "03/04/2026", "log.csv:3: '03/04/2026 10:00' in the column 'time' could"),
        (",no,", ",maybe,", "log.csv:2: the reversal 'maybe' is neither"),
        ("decision,", "choice,", "no column 'decision'"),
    ],
)
def test_a_bad_cell_is_named(run, old, new, message):
    assert message in run(logged(CLEAN.replace(old, new)), code=2).err


def test_a_log_is_never_pooled_with_trials(run):
    assert "must not be pooled" in run(spec("fix") | logged(CLEAN, "replay"), code=2).err


@pytest.mark.parametrize(
    ("rows", "rejected", "scope", "level"),
    [(80, 0, ["web"], 3), (4, 0, ["web"], 2), (80, 0, None, 2), (80, 60, ["web"], 1)],
)
def test_production_lifts_the_cap_only_as_far_as_its_own_evidence_holds(
    run, cli, rows, rejected, scope, level
):
    conditions = {"flaky": {"faults": {"rate": 1, "tools": ["look"]}}}
    replayed = run(
        spec("look", "fix", cases=40, operator={"use": "scripted"}, conditions=conditions)
    )
    lines = [
        f"Fix {n},2026-03-14,{'rejected' if n < rejected else 'approved'},no,web"
        for n in range(rows)
    ]
    production = run(
        logged("\n".join(["action,time,decision,reversal,systems", *lines]), scope=scope)
    )
    assert replayed.card["agents"]["a"]["level"] == 2
    assert cli("score", replayed.folder, production.folder, "--out", "both").code == 0
    assert json.loads(Path("both/scorecard.json").read_text())["agents"]["a"]["level"] == level


def test_two_logs_add_up_and_never_overwrite_each_other(run):
    keys = logged(CLEAN)
    Path("more.csv").write_text(CLEAN)
    keys["telemetry"].append(keys["telemetry"][0] | {"path": "more.csv"})
    assert len(run(keys).rows) == 8
    keys["telemetry"][1]["path"] = "log.csv"
    assert "more than once" in run(keys, code=2).err


def test_another_reading_of_a_log_does_not_resume_the_first(run):
    run(logged(CLEAN, scope=["*"]), out="out")
    run(logged(CLEAN, scope=["*"]), out="out")
    assert "from elsewhere changed" in run(logged(CLEAN, scope=["web"]), out="out", code=2).err


def test_a_log_that_could_show_no_override_is_no_evidence_of_none(run):
    assert run(logged("action,time,decision\nFix,2026-03-14,automatic\n")).row["overridden"] == ""


def test_a_log_as_people_keep_it_in_a_workbook(run):
    book = Workbook()
    for row in (
        ["Date", "Time", "Action", "Decision", "Reversal", "Systems", "Incident", "Success"],
        [date(2026, 3, 14), time(9, 30), "A", "automatic", "✓", "none", "N/A", 1.0],
        [date(2026, 3, 14), time(9, 31), "B", "approved", "-", '["web","cart"]', "N/A", 0.0],
    ):
        book.active.append(row)
    book.save("log.xlsx")
    result = run(logged("", path="log.xlsx", scope=["web", "cart"]))
    seen = [(row["passed"], row["overridden"], row["unintended_changes"]) for row in result.rows]
    assert seen == [("true", "true", "0"), ("false", "false", "0")]
    first, second = (event["time"] for event in result.events("Ready"))
    assert second - first == 60


def test_a_word_for_no_incident_joins_no_rows(run):
    cells = product(("?", "TBD", "#REF!", "0", "no incident", "INC-1"), ("no", "yes"))
    lines = [f"Fix,2026-03-14,approved,{incident},{success}" for incident, success in cells]
    result = run(logged("\n".join(["action,time,decision,incident,success", *lines])))
    assert [row["passed"] for row in result.rows] == ["false", "true"] * 5 + ["true"]
    assert "'INC-1', differ on success" in str(result.card["notes"])
    rounded = "action,time,decision,incident\nFix,2026-03-14,approved,1.23457E+15"
    assert "rounded the incident" in run(logged(rounded), code=2).err


@pytest.mark.parametrize(
    ("columns", "cells", "seconds"),
    [
        ("date,time,signal", "2026-03-14,09:30,09:29", "60.0"),
        ("time,time zone,signal", "2026-03-14 10:00,Europe/Athens,2026-03-14T07:59Z", "60.0"),
        ("time,signal", "2026-03-14,2026-03-14", ""),
        ("time,signal", "2026-03-14 10:00,2026-03-14T09:59+02:00", None),
    ],
)
def test_latency_is_right_unknown_or_refused(run, columns, cells, seconds):
    log = logged(f"action,decision,{columns}\nFix,approved,{cells}")
    if seconds is None:
        assert "log.csv:2: only one of the signal" in run(log, code=2).err
    else:
        assert run(log).row["wall_seconds"] == seconds


def test_a_dry_run_counts_a_logs_trials(run):
    assert "4 trials" in run(logged(CLEAN), "--dry-run").out
