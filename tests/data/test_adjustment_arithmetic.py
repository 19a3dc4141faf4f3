"""The effect of adjustments on forecasts and history, with no model. All data is synthetic."""

import time

import numpy as np
import pandas as pd
import pytest
import scipy

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.reading import read_panel

HORIZON = 4
WEEKS = pd.date_range(end="2024-02-26", periods=30, freq="W-MON")  # Forecast from 4 March.
MONTHS = pd.date_range(end="2024-01-01", periods=30, freq="MS")
DAYS = pd.date_range(end="2024-03-03", periods=70)
HOURS = pd.date_range(end="2024-03-03 23:00", periods=72, freq="h")


def read_adjusted(dates, rows, values=100.0, time_column="date", **options):
    series = pd.DataFrame({time_column: dates, "y": values})
    adjustments = pd.DataFrame(rows)
    return read_panel(
        series, None, ReadOptions(**options), adjustments=adjustments, horizon=HORIZON
    )


def adjust_forecast(panel):
    changes = panel.adjustments.compute_changes(panel.last_rows, HORIZON)
    return changes.apply(np.full((1, HORIZON), 100.0), 0)[0]


def build_row(start, end=None, **amounts):
    return {"date": start, "end_date": end} | (amounts or {"set_to": 0})


@pytest.mark.parametrize(
    ("dates", "time_column", "rows", "expected"),
    [
        (
            WEEKS,
            "Week Commencing",
            [build_row("2024-03-09", "2024-03-18")],
            [500 / 7, 0, 600 / 7, 100],
        ),
        (
            WEEKS,
            "week_ending",
            [build_row("2024-03-03", "2024-03-05")],
            [500 / 7, 600 / 7, 100, 100],
        ),
        (WEEKS.strftime("%G-W%V"), "week", [build_row("2024-03-05")], [600 / 7, 100, 100, 100]),
        (
            WEEKS,
            "WeekStart",
            [build_row(f"2024-03-0{n}") for n in (5, 6, 7, 7)],
            [400 / 7, 100, 100, 100],
        ),
        (WEEKS, "week_start", [build_row("2024-03-14", "onwards", add=70)], [100, 140, 170, 170]),
        (WEEKS, "week_start", [build_row("2024-03-14", add=400)], [100, 500, 100, 100]),
        (
            MONTHS,
            "date",
            [build_row("2024-02-20", "2024-03-01", percent=58)],
            [120, 100 + 58 / 31, 100, 100],
        ),
        (MONTHS + pd.offsets.MonthEnd(), "date", [build_row("2024-04")], [100, 100, 0, 100]),
        (DAYS, "date", [build_row("2024-03-04 18:00", "2024-03-05")], [75, 0, 100, 100]),
        (HOURS, "date", [build_row("2024-03-04 00:00", "2024-03-04 02:00")], [0, 0, 100, 100]),
        (HOURS, "date", [build_row("2024-03-04 01:30", "2024-03-04 03:15")], [100, 50, 0, 75]),
        (
            HOURS,
            "date",
            [build_row("2024-03-04 00:00"), build_row("2024-03-04 02:20")],
            [0, 100, 0, 100],
        ),
        (
            HOURS,
            "date",
            [build_row(*pd.to_datetime(["2024-03-03 22:00", "2024-03-04 00:00"]))],
            [100] * 4,
        ),
        (HOURS, "date", [build_row("2024-03-03 00:00", "2024-03-04 00:00")], [100] * 4),
        (HOURS, "date", [build_row(pd.Timestamp("2024-03-04")), build_row(*HOURS[1:3])], [0] * 4),
        (
            HOURS.tz_localize("Asia/Tokyo"),
            "date",
            [build_row("2024-03-03T16:00Z")],
            [100, 0, 100, 100],
        ),
        (
            HOURS,
            "hour_ending",
            [build_row("2024-03-04 00:00", "2024-03-04 02:00")],
            [100, 0, 0, 100],
        ),
        (HOURS, "hour_ending", [build_row("2024-03-04 02:00")], [100, 100, 0, 100]),
        (np.arange(1, 31), "step", [build_row(32, 33)], [100, 0, 0, 100]),
    ],
)
def test_a_step_changes_by_the_covered_fraction(dates, time_column, rows, expected):
    panel = read_adjusted(dates, rows, time_column=time_column, time_col=time_column).panel
    np.testing.assert_allclose(adjust_forecast(panel), expected, atol=1e-5)


def test_an_unknown_period_is_refused_only_where_it_matters():
    with pytest.raises(InputError, match=r"row 2: .* --dates-mark"):
        read_adjusted(WEEKS, [{"at_most": 500}, build_row("2024-03-06")])
    panel = read_adjusted(WEEKS, [build_row("2024-03-06")], dates_mark="end").panel
    np.testing.assert_allclose(adjust_forecast(panel), [100, 600 / 7, 100, 100])
    panel = read_adjusted(WEEKS, [build_row(WEEKS[0], "onwards", percent=10)]).panel
    np.testing.assert_allclose(adjust_forecast(panel), 110)


def test_a_single_date_that_labels_a_month_gets_a_warning():
    messages = read_adjusted(MONTHS, [build_row("2024-03-01"), build_row("2024-04-02")]).messages
    assert any("1 row matches only the day that labels" in message for message in messages)


def test_partly_covered_past_periods_are_inverted():
    rows = [
        build_row("2023-10-11", "2023-10-31"),
        build_row("2023-11-16", "2023-12-31", percent=100),
        build_row("2023-09-01", "2023-09-15", at_most=40),
        build_row("2023-08-02", "2023-08-31"),
    ]
    values = [*[100.0] * 24, 3, 70, 1000 / 31, 150, 200, 100]
    cleaned = read_adjusted(MONTHS, rows, values).panel.values[:30]
    np.testing.assert_allclose(cleaned, np.where(np.arange(30) == 24, np.nan, 100), rtol=1e-6)


def test_values_on_a_bound_are_imputed_from_earlier_ones_beyond_it():
    demand = np.where(DAYS.day_of_week >= 5, 150.0, 80)
    recorded = np.where(np.arange(70) >= 49, demand.clip(max=100), demand)
    limit = [build_row(DAYS[49], DAYS[-1], at_most=100)]
    np.testing.assert_allclose(read_adjusted(DAYS, limit, recorded).panel.values[:70], demand)


@pytest.mark.parametrize(
    ("bound", "values"),
    [
        ({"at_most": 40}, np.arange(70.0).clip(max=40)),
        ({"at_least": 5}, np.tile([5.0, 5, 6, 5, 9], 14)),
        ({"at_most": 40}, np.r_[np.full(30, 40.0), np.full(40, 90)]),  # No later row is read.
    ],
)
def test_values_on_a_bound_stay_if_no_earlier_one_is_beyond_it(bound, values):
    panel = read_adjusted(DAYS, [build_row(DAYS[0], "onwards", **bound)], values).panel
    np.testing.assert_array_equal(panel.values[:70], values)


def test_conflicting_bounds_are_refused_only_where_they_overlap():
    rows = [build_row("2024-03-04", "2024-03-05", at_most=50), {"add": 1}]
    with pytest.raises(InputError, match=r"150 in row 3 .* 50 in row 1, .* on 2024-03-05"):
        read_adjusted(DAYS, [*rows, build_row("2024-03-05", "onwards", at_least=150)])
    panel = read_adjusted(DAYS, [*rows, build_row("2024-03-06", "onwards", at_least=150)]).panel
    assert adjust_forecast(panel).tolist() == [50, 50, 150, 150]


def test_exclude_masks_the_past_and_leaves_the_forecast():
    rows = [
        build_row("2024-03-02", "onwards", exclude="yes", source="The meter is broken."),
        build_row("2024-01-10", exclude="no"),
    ]
    panel = read_adjusted(DAYS, rows).panel
    assert np.flatnonzero(np.isnan(panel.values[:70])).tolist() == [68, 69]
    assert adjust_forecast(panel).tolist() == [100] * 4
    assert (
        panel.adjustments.metadata[0]["description"]
        == "past values excluded (The meter is broken.)"
    )


def test_the_quantiles_of_a_mixture_match_a_simulation():
    rows = [
        build_row("2024-03-01", "2024-03-05", percent=-20, probability="60%"),
        build_row("2024-03-05", "2024-03-06", add=15, probability=0.3),
        {"at_most": 112},
    ]
    panel, levels = read_adjusted(DAYS, rows).panel, (0.05, 0.3, 0.5, 0.9)
    assert (panel.values[:70] == 100).all()
    changes = panel.adjustments.compute_changes(panel.last_rows, HORIZON)
    quantiles = 100 + 10 * scipy.special.ndtri(changes.list_required_levels(levels))
    actual = changes.apply_to_quantiles(np.tile(quantiles, (1, HORIZON, 1)), levels)[0]
    rng, size = np.random.default_rng(0), (400_000, 1)
    samples = rng.normal(100, 10, size) * (1 - (rng.random(size) < 0.6) * [0.2, 0.2, 0, 0])
    samples = (samples + (rng.random(size) < 0.3) * [0, 15, 15, 0]).clip(max=112)
    np.testing.assert_allclose(actual, np.quantile(samples, levels, axis=0).T, atol=0.15)
    np.testing.assert_allclose(adjust_forecast(panel), [88, 91.42 + 0.72, 103.6, 100])


def test_thousands_of_rows_take_under_a_second():
    hours = pd.date_range(end="2024-03-03 23:00", periods=24 * 1000, freq="h")
    starts = pd.date_range(hours[0], periods=4001, freq="6h")
    ends = starts + np.timedelta64(2, "h")
    rows = {"date": starts.astype(str), "end_date": ends.astype(str), "set_to": 0, "source": "Off"}
    start_time = time.process_time()
    panel = read_adjusted(hours, rows).panel
    assert adjust_forecast(panel).tolist() == [0, 0, 100, 100]
    assert time.process_time() - start_time < 1
    assert np.isnan(panel.values[: len(hours)]).sum() == 8000
