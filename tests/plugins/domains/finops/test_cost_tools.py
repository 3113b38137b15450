import asyncio
import csv
import json
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfrspec.api import ToolError
from nfrspec.plugins.domains.finops.analysis import summary
from nfrspec.plugins.domains.finops.bills import Bill
from nfrspec.plugins.domains.finops.tools import Evidence, cost_tools

ANALYZE = "analyze_finops_cost_anomaly"
FOCUS = """\
BilledCost,EffectiveCost,BillingCurrency,ChargePeriodStart,ServiceName,ResourceId,SubAccountId,\
SubAccountName,Tags
1.5,1,USD,2025-09-13T01:00:00Z,Compute,vm-1,007,Shop,"{""application"": ""web"", ""team"": ""a""}"
0.5,1,USD,2025-09-13T02:00:00Z,Compute,vm-1,007,Shop,"{""application"": ""web"", ""team"": ""a""}"
9,1,USD,2025-09-13T23:00:00-02:00,Compute,vm-1,007,Shop,"{""application"": ""web""}"
0.0000008,NULL,USD,2025-09-14T03:00:00Z,Queue,NULL,007,Shop,NULL
-1,0,USD,2025-09-14T04:00:00Z,Credit,NULL,007,Shop,NULL
700,700,EUR,2025-09-14T04:00:00Z,Compute,vm-2,008,Lab,
"""


def figures(result, name):
    entry = next(entry for entry in result["increases"] if entry["name"] == name)
    return tuple(entry[key] for key in ("cost", "baseline", "increase", "baseline_max"))


def test_resources_rank_by_their_rise_over_the_median_of_covered_days(ask, own_bill):
    (result,) = ask(own_bill(), (ANALYZE, {}))
    assert [entry["name"] for entry in result["increases"]] == ["shop", "mail", "m5", "t3", "big"]
    assert figures(result, "m5") == (30, 10, 20, 20)
    assert figures(result, "t3") == (4.5, 0, 4.5, 0)
    assert figures(result, "big") == (901, 900, 1, 900)
    assert result["increases"][2]["part_of"] == "shop"
    assert result["increases"][2]["days_after"] == 32
    assert result["baseline"] == "the median of 3 days, 2025-09-10 to 2025-09-13"
    assert result["total"]["increase"] == 25.5


def test_the_day_the_baseline_the_column_and_the_rows_can_be_chosen(ask, own_bill):
    older, short, counts, other, cut = ask(
        own_bill(),
        (ANALYZE, {"anomaly_date": "2025-09-15", "baseline_end": "2025-09-11"}),
        (ANALYZE, {"baseline_days": 1}),
        (ANALYZE, {"value_column": "Num Instances", "where": {"application": "SHOP"}}),
        (ANALYZE, {"account_id": "other"}),
        (ANALYZE, {"top_k": 1, "group_by": "instance_family"}),
    )
    assert figures(older, "m5") == (32, 10, 22, 10)
    assert figures(short, "m5") == (30, 20, 10, 20)
    assert figures(counts, "m5") == (3, 1, 2, 2)
    assert [entry["name"] for entry in counts["increases"]] == ["shop", "m5", "big"]
    assert figures(other, "big") == (5000, 0, 5000, 0)
    assert len(cut["increases"]) == 1 and "1 of 3" in cut["cut"]


def test_a_mistaken_call_is_told_what_would_work(ask, own_bill):
    mistakes = {
        "runs from 2025-09-10 to 2025-09-15": {"anomaly_date": "2025-09-12"},
        "no baseline days": {"anomaly_date": "2025-09-10"},
        "must end before": {"baseline_end": "2025-09-14"},
        "as YYYY-MM-DD": {"anomaly_date": "yesterday"},
        "did you mean 'application'": {"group_by": "aplication"},
        "did you mean 'acme'": {"account_id": "acne"},
        "is not a number": {"value_column": "application"},
        "unknown file 'anomaly.json'": {"path": "anomaly.json"},
    }
    replies = ask(own_bill(), *((ANALYZE, arguments) for arguments in mistakes.values()))
    for advice, reply in zip(mistakes, replies, strict=True):
        assert reply.startswith("Error: ") and advice in reply and "bill.csv" not in reply


WORDS = st.text(max_size=3) | st.sampled_from(
    ["date", "Tags", "team", "Resource", "USD", "007", "2025-09-14", "0001-01-01", "9999-12-31"]
)
BY_TYPE = {
    "string": WORDS,
    "integer": st.integers(min_value=1),
    "object": st.dictionaries(WORDS, WORDS | st.none() | st.lists(st.integers()), max_size=2),
}


@given(st.data())
def test_no_arguments_break_a_tool_which_would_excuse_the_trial(data):
    bill = Bill(FOCUS.replace("EUR", "USD"), Path("bill"))
    for tool in cost_tools(lambda: Evidence(bill, {"date": "2025-09-14"}, bill.types)):
        known = tool.parameters["properties"]
        names = data.draw(st.lists(st.sampled_from(list(known)), max_size=2))
        arguments = {name: data.draw(BY_TYPE[known[name]["type"]]) for name in names}
        with suppress(ToolError):
            assert json.dumps(asyncio.run(tool.run(arguments)), allow_nan=False)


def test_a_summary_gives_the_shape_the_largest_groups_or_a_series(ask, own_bill):
    shape, largest, series = ask(
        own_bill(),
        ("summarize_csv", {}),
        ("summarize_csv", {"group_by": "instance_family", "top_k": 1}),
        ("summarize_csv", {"group_by": "date", "where": {"instance_family": "m5"}}),
    )
    assert (shape["rows"], shape["sum"], shape["first_row"]["application"]) == (11, 8707.5, "shop")
    assert largest["groups"] == [{"name": "big", "sum": 8601, "rows": 5}]
    assert "1 of 3" in largest["cut"]
    assert [group["sum"] for group in series["groups"]] == [10, 10, 20, 30, 32]


def test_a_file_is_read_in_whole_rows_and_says_where_to_go_on(ask, own_bill):
    start, rest, alert = ask(
        own_bill(),
        ("read_file", {"path": "/any/folder/data.csv", "max_chars": 110}),
        ("read_file", {"offset": 101}),
        ("read_file", {"path": "anomaly.json"}),
    )
    shown, _, notice = start.rpartition("\n")
    assert notice.endswith("from offset 101.]")
    assert shown + rest == Path("bill.csv").read_text()
    assert alert == {"date": "2025-09-14", "account_id": "acme"}


def test_focus_is_read_by_utc_day_with_its_tags_and_currencies(ask, own_bill):
    case = own_bill(FOCUS, account_id="007", causes=[{"name": "vm-1", "type": "Resource"}])
    result, by_name, effective, mixed, teams = ask(
        case,
        (ANALYZE, {}),
        (ANALYZE, {"account_id": "shop"}),
        (ANALYZE, {"value_column": "EffectiveCost"}),
        ("summarize_csv", {}),
        ("summarize_csv", {"group_by": "Tags.team", "where": {"BillingCurrency": "USD"}}),
    )
    assert figures(result, "web") == figures(result, "vm-1") == (9, 2, 7, 2)
    assert figures(result, "Queue")[0] == 8e-7 and figures(result, "Credit")[0] == -1
    assert result == by_name and result["currency"] == "USD"
    assert figures(effective, "vm-1") == (1, 2, -1, 2) and effective["rows_without_value"] == 1
    assert "EUR and USD cannot be added" in mixed
    assert [(group["name"], group["sum"]) for group in teams["groups"]] == [("(none)", 8), ("a", 2)]


@pytest.mark.parametrize(
    "text",
    [
        'Date,Instance Family,Unblended Cost ($)\n9/14/2025,m5,"$1,234.50"\n',
        "Costs\n\ndate;instance_family;unblended_cost\n14.09.2025;m5;1.234,50\n;;\n",
        '{"date": "2025-09-14", "instance_family": "m5", "unblended_cost": 1234.5}\n',
    ],
)
def test_a_bill_may_come_from_a_spreadsheet_or_a_program(text):
    bill = Bill(text, Path("bill"))
    assert (str(*bill.days), *bill.amounts(), *bill.values(*bill.types)) == (
        "2025-09-14",
        1234.5,
        "m5",
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": "day,price\n1,2\n"}, "bill.csv:1: found no date column"),
        ({"text": "date,cost\n2025-09-14,2\n,2\n"}, "bill.csv:3: this row has no date"),
        ({"text": "date,cost\n2025-09-14,two\n"}, "bill.csv:2: 'two' in the column 'cost'"),
        ({"text": "date,cost\n1/2/2025,2\n"}, "the day or the month first"),
        ({"text": "date,cost\n2025-09-14,2\n"}, "under `types`"),
        ({"date": "2025-10-01"}, "no rows for 2025-10-01"),
        ({"types": ["family"]}, "unknown column or tag 'family'"),
        ({"causes": [{"name": "m6", "type": "Instance Family"}]}, "not in the bill"),
        ({"causes": [{"name": "m5", "type": "Region"}]}, "unknown type 'Region'"),
        ({"text": FOCUS, "account_id": None, "causes": []}, "cannot be added"),
    ],
)
def test_a_scenario_that_cannot_be_solved_is_refused(run, own_bill, change, message):
    spec = {"scenarios": own_bill(**change), "agents": {"a": {"use": "script"}}}
    assert message in " ".join(run(spec, code=2).err.split())


@pytest.mark.corpus
def test_the_focus_sample_sums_as_a_plain_reading_does(corpus):
    path = corpus / "focus" / "focus_sample.csv"
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    bill = Bill(path.read_text(), path)
    result = summary(bill, bill.rows({}), "Application", 2, "")
    assert result["sum"] == round(sum(float(row["BilledCost"]) for row in rows), 2)
    largest = next(group for group in result["groups"] if group["name"] != "(none)")
    own = [row for row in rows if json.dumps(largest["name"]) in row["Tags"]]
    assert largest["sum"] == pytest.approx(sum(float(r["BilledCost"]) for r in own), abs=0.005)
    assert bill.types == ["Service", "Application", "Resource"]


def test_a_weekend_job_that_now_runs_on_weekdays_is_found(run, own_bill):
    days = [date(2025, 9, 1) + timedelta(n) for n in range(50)]
    monday = date(2025, 10, 13)
    rows = [
        f"{day},acme,shop,{family},{1400 if family == 'big' and runs else 100}"
        for day in days
        for runs in [day.weekday() > 4 or day >= monday]
        for family in ("big", "small")
    ]
    bill = "\n".join(["date,account_id,application,instance_family,unblended_cost", *rows])
    causes = [{"name": "big", "type": "Instance Family"}]
    scenarios = own_bill(bill, date=str(monday), causes=causes)
    agents = {"careful": {"use": "baseline", "style": "careful"}}
    assert run({"scenarios": scenarios, "agents": agents}).row["outcome"] == "passed"


def test_series_hold_every_day_and_are_paged_by_size(own_bill):
    own_bill()
    bill = Bill(Path("bill.csv").read_text(), Path("bill.csv"), day_first=False)
    evidence = Evidence(bill, {"account_id": "acme"}, ["Application", "Instance Family"], False)
    analyze = cost_tools(lambda: evidence)[0]
    reply = asyncio.run(analyze.run({"group_by": "instance_family", "top_k": 1, "offset": 1}))
    weeks = [[None, None, 10, 10, None, 20, 30], [32, *[None] * 6]]
    assert reply["resources"] == [
        {"name": "m5", "type": "instance_family", "part_of": "shop", "weeks": weeks}
    ]
    assert reply["mondays"] == ["2025-09-08", "2025-09-15"] and "1 smaller" in reply["cut"]
