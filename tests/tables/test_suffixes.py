"""Statistical flags, multipliers and units beside numbers."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError
from spectf_jax.data.reading import read_panel
from tests.helpers import build_panel

NAN = np.nan


def make_frame(cells, name="reading"):
    return pd.DataFrame({"date": pd.date_range("2024-01-01", periods=len(cells)), name: cells})


@pytest.mark.parametrize(
    ("cells", "expected", "message"),
    [
        (["4.8", "4.9 b", ": c", "5.1 ep", "5.2p"], [4.8, 4.9, NAN, 5.1, 5.2], "'b', 'ep', 'p'"),
        (["1,200.0 (r)", "[x]", "1,300*", "1,400 [note 2]"], [1200, NAN, 1300, 1400], "flags"),
        (["12¹", "13", "14†"], [12, 13, 14], "flags"),
        (["4,5 e", "4,6 p", "4,7 p"], [4.5, 4.6, 4.7], "flags"),
        (["950 kWh", "1.2 MWh", "0", "980kWh"], [950, 1200, 0, 980], "in 'kWh', with 'MWh'"),
        (["0 B", "1.5 GiB", "512 MiB"], [0, 1536, 512], "in 'MiB'"),
        (["900 KWH", "1.2 MWH"], [900, 1200], "in 'KWH'"),
        (["900Mi", "1Gi"], [900, 1024], "in 'Mi'"),
        (["800 ms", "1.5 s", "1 min"], [800, 1500, 60_000], "in 'ms'"),
        (["900 m", "1.1 km"], [900, 1100], "in 'm'"),
        (["1.5 km²", "900 m²"], [1.5e6, 900], "in 'm²'"),
        (["-3,5 °C", "4,0 °C"], [-3.5, 4], "in '°C'"),
        (["290 K", "291 K"], [290, 291], "in 'K'"),
        (["3 m", "4 m"], [3, 4], "in 'm'"),
        (["950", "1.2k", "2M"], [950, 1200, 2e6], "multiplies"),
        (["$900m", "$1.1b"], [9e8, 1.1e9], "multiplies"),
    ],
)
def test_suffixes_are_removed_or_converted(cells, expected, message):
    panel, _, messages = read_panel(make_frame(cells))
    np.testing.assert_allclose(panel.values, expected)
    assert message in messages[-1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5 kg", "6 kg", "7 lb"], "row 3, column 'reading': '7 lb' is not in 'kg'"),
        (["5 MB", "6 Mb"], "row 2, column 'reading': '6 Mb' is not in 'MB'"),
        (["900", "1.2 GiB"], "row 2, column 'reading': '1.2 GiB' is not a number"),
        (["900", "1.2m"], "row 2, column 'reading': '1.2m' is not a number"),
        (["900", "9O1"], "row 2, column 'reading': '9O1' is not a number"),
        (["5 e", "6", "seven"], "row 3, column 'reading': 'seven' is not a number"),
    ],
)
def test_unclear_suffix_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        build_panel(make_frame(cells))


def test_covariate_may_have_one_unit():
    frame = make_frame([f"{speed}.5 km/h" for speed in range(20)], "wind").assign(y=1.5)
    assert build_panel(frame, known_cols="wind").future_covariates[:2, 0].tolist() == [0.5, 1.5]
    with pytest.raises(InputError, match="'1 MW' is not in 'kW'"):
        build_panel(make_frame(["900 kW", "1 MW"], "load").assign(y=1.5), known_cols="load")


def test_labels_with_digits_are_not_targets():
    frame = make_frame(np.arange(20) + 0.5).assign(
        rating=["3 stars", "4 stars"] * 10, batch=[f"{n}a{n}f" for n in range(20)]
    )
    assert read_panel(frame).columns.targets == ("reading",)


def test_column_with_units_competes_for_the_target():
    frame = make_frame([f"{size} MB" for size in range(20)], "used").assign(limit=64)
    with pytest.raises(InputError, match="'used', 'limit'"):
        build_panel(frame)


WIDE_ROWS = [
    ["Area", "2021-Q1", "", "2021-Q2", "", "2021-Q3", ""],
    ["North", 1990, "", 2004, "", 2011, "p"],
    ["South", 7, "e", ":", "c", "9 b", ""],
    [""] * 7,
    ["p", "provisional", *[""] * 5],
]


def write_rows(rows, path):
    frame = pd.DataFrame(rows)
    (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, header=False, index=False)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_flag_columns_and_legend_are_ignored(name, tmp_path):
    panel = build_panel(write_rows(WIDE_ROWS, tmp_path / name), horizon=0)
    np.testing.assert_array_equal(panel.values, [1990, 2004, 2011, 7, NAN, 9])


def test_named_flag_columns_are_ignored(tmp_path):
    rows = [[cell or "Flag" for cell in WIDE_ROWS[0]], WIDE_ROWS[1]]
    panel = build_panel(write_rows(rows, tmp_path / "a.csv"), horizon=0)
    assert panel.values.tolist() == [1990, 2004, 2011]


def test_error_in_wide_table_names_the_source_cell(tmp_path):
    rows = [["Title"], *WIDE_ROWS[:2], ["South", 7, "", "lots", "", 9, ""]]
    with pytest.raises(InputError, match="row 4, column '2021-Q2': 'lots'"):
        build_panel(write_rows(rows, tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.csv", "row 3 .*'55' is in column 3.*quotes"), ("a.xlsx", "row 3, column C: '55'.*Name")],
)
def test_cell_without_header_gets_advice_for_its_format(name, message, tmp_path):
    rows = [["date", "y"], ["2024-01-01", 1], ["2024-01-02", 2, "55"]]
    with pytest.raises(InputError, match=message):
        build_panel(write_rows(rows, tmp_path / name))
