"""What a report computes, without a browser."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.report import causes, report_data, write_report
from spectf_jax.report.curves import Curves
from spectf_jax.report.node_table import build_node_table
from spectf_jax.report.page import render_page
from spectf_jax.report.report_data import collect_report_data
from spectf_jax.report.summary import build_summary
from tests import helpers
from tests.report.helpers import build_weekly_panel

BOUNDS = ["SpecTF-lo-80", "SpecTF-hi-80"]
FIRST_FORECAST_DATE = pd.Timestamp("2015-10-12")


@pytest.fixture(scope="module")
def backtest(weekly_model):
    return weekly_model.backtest(level=80)


def build_table(data):
    return build_node_table(data, Curves.from_report_data(data))


def test_a_loaded_model_reports_on_the_given_tables(weekly_model, backtest, tmp_path):
    weekly_model.save(tmp_path / "model")
    loaded = Forecaster.load(tmp_path / "model")
    data = collect_report_data(loaded, 80, series=weekly_model.load_inputs().sources.series)
    pd.testing.assert_frame_equal(data.forecast, weekly_model.predict(level=80))
    pd.testing.assert_frame_equal(data.backtest.scores, backtest.scores)
    with pytest.raises(ValueError, match="holds no data"):
        write_report(loaded, tmp_path / "report.html")


def test_an_input_series_that_is_a_sum_is_not_added_again(weekly_model):
    north, south = np.random.default_rng(0).normal([[120], [80]], 5, (2, 40))
    series = build_weekly_panel({"North": north, "Total": north + south, "South": south})
    data = collect_report_data(weekly_model, 80, series=series)
    table = build_table(data).set_index("name")
    assert table["total"]["All series"] == pytest.approx(table["total"][["North", "South"]].sum())
    assert table["low"]["All series"] < 4 * 200 < table["high"]["All series"]
    history = Curves.from_report_data(data).history.query("node == 0")
    np.testing.assert_allclose(history["value"], north + south)
    assert "already sums of others: Total." in render_page(data)


def test_intervals_under_an_uncertain_adjustment_equal_those_of_predict(weekly_model, backtest):
    strike = {"date": FIRST_FORECAST_DATE, "end_date": "onwards", "set_to": 0, "probability": 0.3}
    model = weekly_model.bind_tables(adjustments=pd.DataFrame([strike]))
    data = collect_report_data(model, 80, backtest=backtest)
    expected = model.predict(level=80, totals="all", over_horizon=True)[BOUNDS]
    np.testing.assert_allclose(build_table(data)[["low", "high"]], np.roll(expected, 1, axis=0))
    assert expected.iloc[-1, 0] == 0
    steps = Curves.from_report_data(data).forecast.query("node == 0")[["lo-80", "hi-80"]]
    np.testing.assert_allclose(steps, model.predict(level=80, totals="all")[BOUNDS].tail(4))


def test_overlapping_and_small_adjustments_sum_to_the_whole_change(weekly_model, backtest):
    rows = [{"set_to": 0, "reason": reason, "store": "a"} for reason in ("Refit", "Strike")]
    rows += [{"add": order, "reason": f"Order {order}", "store": "b"} for order in range(1, 13)]
    table = pd.DataFrame(rows).assign(date=FIRST_FORECAST_DATE, end_date="2015-10-18")
    data = collect_report_data(weekly_model, 80, backtest=backtest, adjustments=table)
    root = causes.build_cause_rows(data, causes.compute_node_effects(data)).query("node == 0")
    base_forecast = weekly_model.predict()["SpecTF"]
    assert root["effect"].sum() == pytest.approx((data.forecast["SpecTF"] - base_forecast).sum())
    assert root["text"].iloc[[0, 1, -1]].tolist() == [
        "Overlap between adjustments",
        "Order 12: add 12",
        "3 smaller causes together",
    ]
    assert root["effect"].iloc[[0, 1, -1]].tolist() == pytest.approx([-base_forecast[0], 12, 6])


def test_causes_measured_on_some_series_are_labelled(weekly_model, backtest, monkeypatch):
    monkeypatch.setattr(report_data, "MAX_EXPLAINED_SERIES", 2)
    data = collect_report_data(
        weekly_model,
        80,
        backtest=backtest,
        statements=["Sales will be 10% higher from 12 October 2015 onwards."],
    )
    rows = causes.build_cause_rows(data, causes.compute_node_effects(data))
    summary = build_summary(data, Curves.from_report_data(data), build_table(data), rows)
    assert summary.causes[0].effect == f"{data.forecast['SpecTF'].sum() / 11:+.0f}"
    assert summary.causes[0].detail == "Statement · All series · from 12 Oct 2015"
    assert "all 3 series, and other causes in the 2 largest" in summary.causes_caveat


def test_a_large_panel_gets_a_bounded_backtest_of_every_series(weekly_model, monkeypatch):
    monkeypatch.setattr(report_data, "_MIN_LARGE_PANEL_SERIES", 3)
    monkeypatch.setattr(report_data, "_MAX_BACKTEST_WINDOWS", 2)
    forecasts = collect_report_data(weekly_model, 80).backtest.forecasts
    assert forecasts.groupby("store").size().tolist() == [4] * 3


@pytest.mark.parametrize(("coverage", "has_warning"), [(0.78, False), (0.55, True)])
def test_low_coverage_gets_a_warning(coverage, has_warning, weekly_model):
    data = collect_report_data(weekly_model, 80)
    data.backtest.scores.loc["SpecTF", "coverage-80"] = coverage
    warning = f"too narrow: the 80% range held only {coverage:.0%}"
    assert (warning in render_page(data)) == has_warning


@pytest.mark.parametrize(("shift", "names"), [(0, ["All series", "a", "b"]), (4, ["a", "b"])])
def test_gaps_and_other_weekdays_are_not_counted_as_growth(shift, names, weekly_model):
    series = build_weekly_panel({"a": [5.0] * 40, "b": [5.0] * 38 + [np.nan, 5]})
    series.loc[series["store"] == "b", "date"] += pd.Timedelta(days=shift)
    table = build_table(collect_report_data(weekly_model, 80, series=series))
    assert table["name"].tolist() == names
    np.testing.assert_allclose(table["change"], 0, atol=1e-6)


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_the_total_has_every_hour_across_a_dst_change(day):
    hours = pd.date_range(end=f"{day} 23:00", periods=60, freq="h", tz="Europe/Paris")
    series = pd.concat(pd.DataFrame({"store": name, "date": hours, "y": 10.0}) for name in "ab")
    data = collect_report_data(Forecaster(6, members="statistical").fit(series), 80)
    total = Curves.from_report_data(data).forecast.query("node == 0")
    assert data.panel.frequency.wall_clock
    assert data.dates[total["date"]].tolist() == (hours[-6:] + pd.Timedelta(hours=6)).tolist()
    np.testing.assert_allclose(total[["value", "lo-80"]], 20, rtol=0.01)


def test_an_edited_forecast_gets_no_intervals_for_its_totals(weekly_model, backtest):
    forecast = weekly_model.predict(level=80)
    edited = forecast.assign(SpecTF=forecast["SpecTF"] * 2)
    data = collect_report_data(weekly_model, 80, edited, backtest)
    assert data.forecast is edited
    assert data.intervals is None
    assert "not the one that the model makes" in data.limitations[0]


def test_the_report_imports_no_plotting_library():
    code = "import sys, spectf_jax.report; print({'matplotlib', 'plotly'} & set(sys.modules))"
    assert helpers.run_python("-c", code).stdout.strip() == "set()"
