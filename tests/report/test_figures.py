"""Compares the figures on the page, in a browser, with the forecast and the backtest."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.report import write_report
from tests import helpers
from tests.report.helpers import (
    ID_COLUMNS,
    MARKUP,
    build_report,
    build_weekly_panel,
    compute_wape,
    get_trace,
    list_node_names,
    parse_column,
    parse_numbers,
    read_table,
)

BOUNDS = ["SpecTF-lo-80", "SpecTF-hi-80"]


def test_the_first_screen_has_the_total_its_range_its_error_and_its_causes(chain_report, open_page):
    path, model, tables, forecast, backtest = chain_report
    page = open_page(path)
    assert page.inner_text("h1") == "Forecast of units for the next 8 weeks"
    assert page.inner_text("#total strong") == f"{forecast['SpecTF'].sum():,.0f}"
    low, high = model.predict(level=80, totals="all", over_horizon=True).iloc[-1][BOUNDS]
    assert f"Likely {low:,.0f} to {high:,.0f} (80% range)" in page.inner_text("#total")
    error = compute_wape(backtest.groupby("cutoff")[["SpecTF", "units"]].sum(), "units")
    assert f"this total missed by {error:.1f}% on average, in 6 tests" in page.inner_text("#total")

    closure = (
        forecast["SpecTF"] - model.predict(adjustments=tables["adjustments"].head(1))["SpecTF"]
    ).sum()
    cause = page.locator("#headline-causes li", has_text="Closed for a refit")
    assert "Harbour · 20 Jan 2025 to 2 Feb 2025" in cause.inner_text()
    assert parse_numbers(cause.locator("b").inner_text()) == pytest.approx([closure], abs=0.51)
    box = page.locator("#headline-causes").bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]
    daily_totals = forecast.groupby("date")["SpecTF"].sum()
    np.testing.assert_allclose(get_trace(page, "Forecast")["y"], daily_totals, atol=0.51)
    assert get_trace(page, "Forecast")["text"][0].startswith("week ending 5 Jan 2025")

    text = page.text_content("body")
    assert "orders.csv: 12 series" in text
    assert str(path.parent) not in path.read_text("utf-8")
    assert "spectra" not in page.text_content("#technical")
    assert not page.locator("#spectrum").count()


def test_each_coming_event_is_listed_with_its_store_date_and_effect(chain_report, open_page):
    path, model, tables, forecast, _ = chain_report
    events = read_table(open_page(path), "events")
    upcoming = tables["events"].query("date > '2024-12-29'")
    expected = upcoming.groupby(["date", "title"])["store"].agg(", ".join).reset_index()
    assert sorted(
        zip(events["Event"], events["When"], events["Applies to"], strict=True)
    ) == sorted(
        (title, f"{date.day} {date:%b %Y}", stores) for date, title, stores in expected.to_numpy()
    )
    all_events, festivals = tables["events"], events[events["Event"] == "Street festival"]
    assert len(festivals) > 1
    for when, effect in zip(festivals["When"], parse_column(festivals.iloc[:, -1]), strict=True):
        is_removed = (all_events["title"] == "Street festival") & (all_events["date"] == when)
        other_events = all_events[~is_removed]
        change = (forecast["SpecTF"] - model.predict(events=other_events)["SpecTF"]).sum()
        assert effect == pytest.approx(change, rel=0.05, abs=5)


def test_a_series_and_a_store_have_their_own_figures(chain_report, open_page):
    path, model, tables, forecast, _ = chain_report
    page, condition = open_page(path), "store == 'Harbour' and product == 'Coffee'"
    page.click("#nodes >> text=Harbour / Coffee")
    trace = get_trace(page, "Forecast")
    np.testing.assert_allclose(trace["y"], forecast.query(condition)["SpecTF"], atol=0.51)
    promotions = tables["promotions"].query(f"{condition} and promotion == 1")["date"].tolist()
    marked_dates = pd.to_datetime(get_trace(page, "input")["x"])
    assert promotions
    assert marked_dates[marked_dates >= trace["x"][0]].tolist() == promotions
    closed_dates = [date for date, value in zip(trace["x"], trace["y"], strict=True) if value == 0]
    assert len(closed_dates) == 2
    assert get_trace(page, "adjustment")["x"] == closed_dates
    assert "promotion" in page.inner_text("#causes")

    page.select_option("#node-select", label="Tea")
    orders = tables["orders"].query("product == 'Tea'").resample("W", on="date")["units"].sum()
    assert get_trace(page, "Actual")["y"] == orders.tail(72).tolist()
    page.select_option("#node-select", label="Station")
    sums = model.predict(level=80, totals="store", over_horizon=True).set_index(ID_COLUMNS)
    mean, low, high = sums.loc[("Station", "(all)"), ["SpecTF", *BOUNDS]]
    expected = f"{mean:,.0f} for the next 8 weeks. Likely {low:,.0f} to {high:,.0f}."
    assert expected in page.inner_text("#node-summary")


def test_the_table_has_each_series_errors_and_sorts_by_them(chain_report, open_page):
    page = open_page(chain_report.path)
    backtest = chain_report.backtest
    backtest = backtest.assign(name=backtest["store"] + " / " + backtest["product"])
    page.click("#nodes th >> text=Miss per week")
    table, names = read_table(page, "nodes"), list_node_names(page)
    assert len(names) == 12
    groups = [backtest[backtest["name"] == name] for name in names]
    for heading, expected in {
        "Miss per week": [compute_wape(x, "units") for x in groups],
        "Miss on the total": [
            compute_wape(x.groupby("cutoff")[["SpecTF", "units"]].sum(), "units") for x in groups
        ],
        "Bias": [100 * (x["SpecTF"].sum() / x["units"].sum() - 1) for x in groups],
    }.items():
        np.testing.assert_allclose(parse_column(table[heading]), expected, atol=0.51)
    errors = parse_column(table["Miss per week"])
    assert errors == sorted(errors, reverse=True)
    page.click("#nodes th >> text=Miss per week")
    assert parse_column(read_table(page, "nodes")["Miss per week"]) == sorted(errors)


def test_users_text_is_not_parsed_as_markup(chain_report, open_page):
    page = open_page(chain_report.path)
    assert f"{MARKUP} / Tea" in list_node_names(page)
    assert MARKUP in read_table(page, "events")["Event"].tolist()
    texts = get_trace(page, "event")["text"]
    point_index = max(index for index, text in enumerate(texts) if "injected" in text)
    page.evaluate(
        """(pointNumber) => Plotly.Fx.hover("chart", [
            { curveNumber: chart.data.findIndex((trace) => trace.name === "event"), pointNumber },
        ], "xy2")""",
        point_index,
    )
    assert MARKUP in page.text_content("#chart .hoverlayer")
    assert not page.locator("#injected, a").count()


def test_a_total_covers_only_series_that_end_on_one_date(ragged_report, open_page):
    path, _, tables, forecast, backtest = ragged_report
    page, stores = open_page(path), [f"Café {index}" for index in range(28)]
    forecast, history, backtest = (
        frame[frame["store"].isin(stores)] for frame in (forecast, tables["series"], backtest)
    )
    total, card = forecast["SpecTF"].sum(), page.inner_text("#total")
    assert "of 28 of the 40 series" in card
    assert page.inner_text("#total strong") == f"{total:,.0f}"
    low, high = parse_numbers(card.partition("Likely")[2])[:2]
    assert 0.97 * total < low < total < high < 1.03 * total
    weekly_totals = history.groupby("date")["sales"].sum()
    np.testing.assert_allclose(get_trace(page, "Actual")["y"], weekly_totals, atol=0.51)
    change = page.evaluate("payload.nodes.change[0]")
    assert change == pytest.approx(total / weekly_totals.tail(4).sum() - 1, abs=1e-4)
    error = compute_wape(backtest.groupby("cutoff")[["SpecTF", "sales"]].sum(), "sales")
    assert f"missed by {error:.1f}%" in card
    assert "end on other dates: Café 28, Café 29" in card
    limitations = page.inner_text("#limitations")
    assert "8 series have no past miss, as the dates of the tests do not cover them" in limitations
    assert "sum to 0" not in limitations
    page.fill("#search", "cafe 39")
    assert "week starting 18 May 2015, not in the totals" in read_table(page, "nodes")["Name"][0]


def test_intermittent_totals_match_the_forecast(weekly_model, open_page, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.poisson(2, (40, 40)) * (rng.random((40, 40)) < 0.1)
    values[0, 10:], values[0, 0] = 0, 1
    model = weekly_model.bind_tables(build_weekly_panel(dict(enumerate(values))))
    page = open_page(build_report(model, tmp_path, {}, n_windows=3).path)
    expected = model.predict(level=80, totals="all", over_horizon=True).iloc[-1]
    actual = parse_numbers(page.inner_text("#total strong") + " " + page.inner_text("#total p"))
    assert actual[:3] == pytest.approx(expected[["SpecTF", *BOUNDS]].tolist(), abs=0.051)
    steps = model.predict(level=80, totals="all").tail(4)
    table = read_table(page, "numbers")
    np.testing.assert_allclose(parse_column(table["Forecast"]), steps["SpecTF"], atol=0.051)
    np.testing.assert_allclose([*map(parse_numbers, table["80% range"])], steps[BOUNDS], atol=0.051)
    assert "as the tested values sum to 0: 0, " in page.inner_text("#limitations")


def test_hourly_data_with_notes_holidays_and_statements(hourly_report, open_page):
    path, model, tables, forecast, _ = hourly_report
    page, (closure, unused) = open_page(path), tables["statements"]
    assert page.inner_text("#total strong") == f"{forecast['SpecTF'].sum():,.0f}"
    trace = get_trace(page, "Forecast")
    np.testing.assert_allclose(trace["y"], forecast["SpecTF"], atol=0.51)
    assert trace["text"][0].startswith("28 Mar 2024 18:00")
    assert [x[11:16] for x in get_trace(page, "statement")["x"]] == [f"1{x}:00" for x in range(4)]

    effect = (forecast["SpecTF"] - model.predict(statements=False)["SpecTF"]).sum()
    statement, reading, effect_text = read_table(page, "statements").iloc[0]
    assert (statement, reading) == tuple(forecast.attrs["statements"]["applied"][0].values())
    assert parse_numbers(effect_text) == pytest.approx([effect], abs=0.51)
    causes = page.locator("#headline-causes li").all_inner_texts()
    assert closure in causes[0]
    assert "29 Mar 2024 10:00 to 29 Mar 2024 14:00" in causes[0]
    assert "A coach party" in causes[1]
    reason = forecast.attrs["statements"]["unused"][0]["reason"]
    assert read_table(page, "unused").to_numpy().tolist() == [[unused, reason]]
    assert read_table(page, "events").iloc[0, :2].tolist() == ["Good Friday", "29 Mar 2024"]
    text_effect = page.text_content("#text-effect")
    assert f"Text verdict: {page.get_attribute('#verdict', 'data-verdict')}." in text_effect
    rmse_ratio = (1 + parse_numbers(text_effect)[1] / 100) ** 0.5
    reduction = parse_numbers(page.inner_text("#verdict"))
    assert reduction == pytest.approx([100 * (1 - rmse_ratio)], abs=0.6)
    page.click("#technical summary")
    page.wait_for_selector("#spectrum .scatterlayer path")


def test_a_short_series_gets_the_reasons_for_absent_results(open_page, tmp_path):
    model = Forecaster(2, members="statistical").fit(helpers.build_weekly_frame([1.0, 2, 3]))
    write_report(model, tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    for phrase in ("No backtest", "Too short to learn from"):
        assert phrase in page.inner_text("body")
    assert get_trace(page, "Forecast")["y"] == [3, 3]
    assert not page.locator("#verdict").count()


def test_different_targets_have_no_total(open_page, tmp_path):
    table = pd.DataFrame({"step": range(3), "sales": 2.0, "visits": 50.0})
    model = Forecaster(2, members="statistical", target_cols=["sales", "visits"], time_col="step")
    write_report(model.fit(table), tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.locator("#node-select option").all_inner_texts() == ["sales", "visits"]
    assert not page.locator("#total").count()
    page.click("#zoom-in")
    assert page.evaluate("chart.layout.xaxis.range") == [2, 4.5]
