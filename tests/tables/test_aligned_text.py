"""Columns that are separated by spaces."""

import pytest

from spectf_jax import InputError
from spectf_jax.tables.table import read_table

LAYOUTS = {
    "single_spaces": "date flow level\n2024-01-01 5 0.5\n2024-01-02 15 0.25\n2024-01-03 7 1\n",
    "comments_and_rule": "# Gauge 12, 1990 to 2024\n" * 80
    + """\
# date        flow  level
  ----------  ----  -----
  2024-01-01     5    0.5
  2024-01-02    15   0.25

  2024-01-03     7      1
""",
    "blank_cell_and_remark": """\
Readings at the weir, in two units
date         rain   flow  level
               mm    l/s      m
2024-01-01    1.5      5    0.5
2024-01-02            15   0.25
2024-01-03    2.5      7      1  Provisional
""",
    "spaces_in_cells": """\
site name  date              flow  level
Old Town   2024-01-01 10:00     5    0.5
Harbour    2024-01-02 10:00    15
Old Town   2024-01-03 10:00     7      1
""",
    "decimal_commas": """\
date         flow  level
2024-01-01      5    0,5
2024-01-02     15   0,25
2024-01-03      7    1,0
""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_columns_are_split(layout, tmp_path):
    (tmp_path / "a.txt").write_text(LAYOUTS[layout])
    frame = read_table(tmp_path / "a.txt", "series").frame
    assert frame["flow"].tolist() == ["5", "15", "7"]
    assert frame["date"].str[:10].tolist() == ["2024-01-01", "2024-01-02", "2024-01-03"]
    assert "2024-01-03" in LAYOUTS[layout].splitlines()[frame.index[-1] - 1]
    if layout == "spaces_in_cells":
        assert frame["site name"].tolist() == ["Old Town", "Harbour", "Old Town"]


def test_short_row_without_alignment_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text(LAYOUTS["single_spaces"] + "2024-01-04 1234\n")
    with pytest.raises(InputError, match="row 5 has 2 values"):
        read_table(tmp_path / "a.txt", "series")


@pytest.mark.parametrize("separator", [",", ",  ", ";", "\t"])
def test_delimited_dates_with_spaces_are_not_split(separator, tmp_path):
    rows = "".join(f"{day} Jan 2024{separator}5\n" for day in range(1, 30))
    (tmp_path / "a.txt").write_text("Report\n" * 40 + f"date{separator}y\n{rows}")
    assert read_table(tmp_path / "a.txt", "series").frame.iloc[0].tolist() == ["1 Jan 2024", "5"]
