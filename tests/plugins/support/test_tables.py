import csv
import io
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from nfrspec.base.errors import InputError
from nfrspec.plugins.support.tables.read import parse_json, parse_table, read_table


def column(*cells, delimiter=";"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("name", "x"), *(("n", c) for c in cells)])
    return parse_table(text.getvalue(), Path("t.csv"), ["x"])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234,5", "2,000"], [1234.5, 2]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["$1 200.50", "(3.5)", "1e-3", "", "N/A", "12%"], [1200.5, -3.5, 0.001, None, None, 0.12]),
    ],
)
def test_numbers(cells, numbers):
    assert column(*cells).numbers("x") == pytest.approx(numbers)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["7", "1,234"], "t.csv:3: '1,234' in the column 'x' could be 1234 or 1.234"),
        (["1.5", "2,5"], "t.csv:3: '2,5' in the column 'x' has a decimal comma"),
        (["1 2"], "is not a number"),
        (["#REF!"], "is not a number"),
        (["twelve"], "t.csv:2: 'twelve' in the column 'x' is not a number"),
    ],
)
def test_a_doubtful_number_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).numbers("x")


@pytest.mark.parametrize(
    "cell",
    ["2026-03-14", "14.03.2026", "3/14/2026", "14-Mar-26", "46095", "1773446400000", "2026/3/14"],
)
def test_dates(cell):
    assert column(cell).times("x") == [datetime(2026, 3, 14, tzinfo=UTC)]


@pytest.mark.parametrize("cell", ["03/04/2026", "March 2026", "09:30", "2026-03-14 09:30 XYZ"])
def test_a_doubtful_date_is_refused(cell):
    with pytest.raises(InputError, match=r"t\.csv:2"):
        column(cell).times("x")


def test_one_clear_date_settles_the_column():
    assert [time.month for time in column("03/04/2026", "13/04/2026").times("x")] == [4, 4]


@given(st.lists(st.text('ab1,;|\t"\n ', max_size=9), min_size=1), st.sampled_from(",;\t|"))
def test_any_cells_come_back_under_any_delimiter(cells, delimiter):
    assert column(*cells, delimiter=delimiter).texts("x") == [cell.strip() for cell in cells]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n1,2,3\n", ":3: this row has more cells"), ('a,b\n1,"2\n3,4\n', ":2: a quote")],
)
def test_a_broken_row_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, Path("t.csv"))


@pytest.mark.parametrize(
    "text",
    [
        'Costs of 5" disks, March, team A\n\nday;Cost, net;x\n1;2,5;a,b,c',
        'Owner,Ann,\nday,"Cost\nnet",x\n1,2,"a,b,c"',
        'sep=,\n,,\nday,Paid (Y|N),x\n1,Y,"a,b,c"',
    ],
)
def test_the_header_is_found_below_titles(text):
    table = parse_table(text, Path("t.csv"), ["day", "x"])
    assert (table.texts("x"), table.lines) == (["a,b,c"], [4])


def test_json_lines_know_their_lines():
    assert parse_json('{"a": 1}\n\n[\n2]\n', Path("t")) == [(1, {"a": 1}), (3, [2])]
    with pytest.raises(InputError, match="t:2: not valid JSON"):
        parse_json('{"a": 1}\n{"a": \n'.rstrip(), Path("t"))
    for text, cause in (("[1,\n]", "the comma"), ("// Mine\n{}", "the comment"), ('["a', "early")):
        with pytest.raises(InputError, match=cause):
            parse_json(text, Path("t"))
    with pytest.raises(InputError, match="nested too deeply"):
        parse_json("[" * 100_000, Path("t"))


@pytest.mark.parametrize(
    "cell",
    [
        "Sat Mar 14 2026 10:00:00 GMT+0200 (Eastern European Standard Time)",
        "2026-03-14 13:30 UTC+5:30",
        "2026-03-14 03:00 GMT-5",
        "14.03.2026 09:00 CET",
        "2026-03-14 01:00 PDT",
        "2026-03-14 09:00 Europe/Berlin",
        "2026-03-14T09:00+01:00[Europe/Berlin]",
        "10:00 GMT+2 14 March 2026",
        "2026-03-14 10:00 (UTC+02:00) Athens",
        "2026-03-14 13:30:00 +0530 IST",
        "2026-03-14 04:00 US/Eastern",
        "2026-03-14 09.00 CET",
    ],
)
def test_time_zones(cell):
    assert column(cell).times("x") == [datetime(2026, 3, 14, 8, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["26-03-14 09:30", "26-04-02 09:30"], "year first or last"),
        (["26/03/14", "26/04/02"], "year first or last"),
        (["2026-03-14 09:30 IST"], "unclear time zone"),
        (["2026-03-14 09:30 SAST+2"], "unclear time zone"),
        (["Sat 03/04/2026 09:30"], "day or the month first"),
        (["260314"], "any order"),
    ],
)
def test_the_doubt_about_a_date_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).times("x")


def test_a_column_settles_that_a_short_year_comes_last():
    assert {time.year for time in column("14-03-26", "02-04-26").times("x")} == {2026}


def test_marks_and_placeholders():
    cells = ("✓", "✔️", "✅", "1.0", "❌", "0.0", "—", "<NA>", "N/A")
    assert column(*cells).flags("x") == [*[True] * 4, False, False, None, None, None]
    lists = ("none", '["web","cart"]', "['web']", "{web,cart}", "web | N/A", "[]")
    assert column(*lists).lists("x") == [[], ["web", "cart"], ["web"], ["web", "cart"], ["web"], []]


def test_a_cross_is_yes_only_where_nothing_else_is():
    assert column("x", "", "?").flags("x") == [True, None, None]
    with pytest.raises(InputError, match=r"t\.csv:3: 'x' .* could be yes or no"):
        column("✓", "x").flags("x")


def test_an_accent_is_one_letter_however_it_was_saved():
    assert column("cafe\u0301", "caf\xe9").texts("x") == ["café", "café"]


def test_a_count_has_no_decimals():
    assert column("1.200", "1,500", "12", "3.0").counts("x") == [1200, 1500, 12, 3]


@pytest.mark.parametrize(
    "cells", [("$10", "¥1500"), ("10 USD", "9 CAD"), ("$1", "EUR 2"), ("US$1", "R$2")]
)
def test_two_currencies_are_named(cells):
    with pytest.raises(InputError, match=r"t\.csv:3: .* is in \S+, and other cells are in \S+"):
        column(*cells).numbers("x")
    assert column("$1", "2 USD", "3").numbers("x") == [1, 2, 3]


def workbook(*rows, change=lambda sheet: None):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["A title"], [], ["day", "cost", "done"], *rows):
        sheet.append(row)
    change(sheet)
    book.save("t.xlsx")
    return read_table(Path("t.xlsx"), ["day", "cost"])


def test_a_workbook_is_read_as_its_csv_would_be():
    rows = [datetime(2026, 3, 14), 1.234, True], [None, 1200, False]
    table = workbook(*rows, change=lambda sheet: sheet.merge_cells("A4:A5"))
    assert table.times("day") == [datetime(2026, 3, 14, tzinfo=UTC)] * 2
    assert (table.numbers("cost"), table.flags("done")) == ([1.234, 1200], [True, False])
    assert table.lines == [4, 5]


def in_two_currencies(sheet):
    sheet["B4"].number_format, sheet["B5"].number_format = '"$"#,##0.00', "#,##0.00 [$€-407]"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (in_two_currencies, "t.xlsx:5: .* is in €, and other cells are in \\$"),
        (lambda sheet: sheet.cell(5, 2, "=B4*2"), "t.xlsx:5: the formula in B5 has no value"),
        (lambda sheet: sheet.parent.copy_worksheet(sheet), "'Data' and 'Data Copy' fit equally"),
        (lambda sheet: sheet.cell(1_000_000, 16_000, 1), "past the limit"),
    ],
)
def test_a_doubtful_workbook_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        workbook(["2026-03-14", 1], ["2026-03-15", 2], change=change).numbers("cost")
