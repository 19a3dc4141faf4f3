"""Synthetic files in the layouts of real exports, each with its expected result."""

import numpy as np
import pytest

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.reading import read_panel
from spectf_jax.errors import DataWarning
from tests.helpers import SAMPLES, build_panel, get_future_dates

SUM = {"duplicates": "sum"}


@pytest.mark.parametrize(
    ("name", "options", "dates", "last_values"),
    [
        ("mon_yy.csv", {}, ["2024-01-01", "2024-02-01"], [298.5]),
        ("yymmdd.csv", {}, ["2023-07-20", "2023-07-21"], [199]),
        ("fiscal2.csv", {}, ["2012-01-01", "2013-01-01"], [11]),
        (
            "date_hour_digits.csv",
            {"target_cols": "Users"},
            ["2024-04-20", "2024-04-20 01:00:00"],
            [28, 10],
        ),
        ("year_and_month.csv", {"target_cols": "average"}, ["2024-03-01", "2024-04-01"], [247.33]),
        ("integer_steps.csv", {"time_col": "time_id"}, ["40", "41"], [49, 178]),
        ("semi1.csv", {}, ["2024-01-15", "2024-02-01"], [71]),
        ("shop_hours.csv", {}, ["2024-03-31 07:00:00", "2024-03-31 08:00:00"], [31]),
        ("one_stray_saturday.csv", {}, ["2024-06-17", "2024-06-18"], [53.22]),
        ("orders.csv", {}, ["2024-06-03", "2024-06-04"], [7]),
        ("absent_zero_days.csv", {"missing": "zero"}, ["2024-01-01", "2024-01-02"], [0, 5, 3]),
        ("log_to_2_june.csv", {"freq": "M", **SUM}, ["2024-06-01", "2024-07-01"], [424]),
        ("log_to_2_june.csv", {"freq": "W", **SUM}, ["2024-06-09", "2024-06-16"], [107]),
        ("two_id_columns.csv", {}, ["2025-01-31", "2025-02-28"], [45, 135, 335, 535]),
        ("total_id.csv", {}, ["2023-01-01", "2023-02-01"], [35, 71, 107]),
        ("years_as_columns.csv", {}, ["2024-01-01", "2025-01-01"], [133e3, 2990e3, 434e3]),
        (
            "three_header_rows.csv",
            {"target_cols": "Close"},
            ["2024-07-01", "2024-07-02"],
            [41.6709],
        ),
        ("stacked_frequencies.csv", {}, ["2024-08-01", "2024-09-01"], [6.2]),
        ("stacked_frequencies.csv", {"freq": "Q"}, ["2024-07-01", "2024-10-01"], [6.3]),
        ("tsv_thousands.tsv", {}, ["2021-02-13", "2021-02-14"], [1102]),
        ("pounds_1252.csv", {}, ["2024-03-01", "2024-03-02"], [103.31]),
        ("dst_7digits.csv", {}, ["2023-11-05 01:00:00+01:00", "2023-11-05 02:00:00+01:00"], [841]),
        (
            "unix_tz.csv",
            {"timezone": "Europe/Berlin"},
            ["2023-10-29 01:00:00+02:00", "2023-10-29 02:00:00+02:00"],
            [672],
        ),
    ],
)
def test_last_values_and_future_dates_match(name, options, dates, last_values):
    panel = build_panel(SAMPLES / name, **options)
    assert get_future_dates(panel) == dates
    assert panel.values[panel.last_rows].tolist() == last_values


@pytest.mark.parametrize(
    ("name", "means"), [("absent_zero_days.csv", [0.26, 0.68, 0.92]), ("dash_zero.csv", [1.01])]
)
def test_gaps_that_may_be_zeros_need_the_option(name, means):
    with pytest.raises(InputError, match="--missing"):
        build_panel(SAMPLES / name)
    panel = build_panel(SAMPLES / name, horizon=0, missing="zero")
    actual_means = [panel.values[panel.series == series].mean() for series in range(len(means))]
    assert actual_means == pytest.approx(means, abs=0.01)
    assert np.isnan(build_panel(SAMPLES / name, missing="unknown").values).mean() > 0.7


@pytest.mark.parametrize(
    ("name", "options", "expected_text"),
    [
        ("one_stray_saturday.csv", {}, "row 382 (2024-06-15)"),
        ("log_to_2_june.csv", {"freq": "M", **SUM}, "last period, 2024-06-01, is incomplete"),
        ("log_to_2_june.csv", {"freq": "W", **SUM}, "first period, 2023-01-01, is incomplete"),
        ("stacked_frequencies.csv", {}, "72 other rows"),
    ],
)
def test_dropped_rows_get_a_warning(name, options, expected_text):
    messages = read_panel(SAMPLES / name, None, ReadOptions(**options)).messages
    assert any(
        expected_text in message and isinstance(message, DataWarning) for message in messages
    )


def test_the_seasons_follow_the_open_hours():
    assert build_panel(SAMPLES / "shop_hours.csv").frequency.seasons[:2] == (11, 77)


def test_censored_value_is_half_its_limit():
    panel, _, messages = read_panel(SAMPLES / "less_than_one.csv")
    assert panel.values[:3].tolist() == [0, 0.5, 0.5]
    assert "half their limit" in messages[-1]


def test_windows_1252_is_the_code_page_unless_another_is_named():
    path = SAMPLES / "accents_1252.csv"
    assert build_panel(path).keys["store"].tolist() == ["Gen\u00e8ve", "Ma\u00f1ana"]
    assert build_panel(path, encoding="cp1250").keys["store"][0] == "Gen\u010dve"


def test_small_integer_column_is_not_matched_as_note_ids():
    panel = build_panel(SAMPLES / "owner_series.csv", SAMPLES / "owner_notes.csv")
    rows_with_notes = [row for row in range(len(panel.values)) if panel.notes.get_indices(row)]
    assert np.bincount(panel.series[rows_with_notes]).tolist() == [3, 3, 3]
