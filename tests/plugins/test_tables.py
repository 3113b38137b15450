import csv
import io
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfrspec.errors import InputError
from nfrspec.plugins.tables import parse_json, parse_table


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


def test_json_lines_know_their_lines():
    assert parse_json('{"a": 1}\n\n[\n2]\n', Path("t")) == [(1, {"a": 1}), (3, [2])]
    with pytest.raises(InputError, match="t:2: not valid JSON"):
        parse_json('{"a": 1}\n{"a": \n'.rstrip(), Path("t"))
    with pytest.raises(InputError, match="nested too deeply"):
        parse_json("[" * 100_000, Path("t"))
