"""Zoom, hover, search, keyboard use, printing and size limits, in a browser."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.report import payload, write_report
from tests.report.helpers import (
    ID_COLUMNS,
    build_weekly_panel,
    get_trace,
    get_x_range,
    list_node_names,
    parse_numbers,
)

WEEK = pd.Timedelta(weeks=1)
A4_CONTENT_WIDTH = 718  # In CSS pixels, with margins of 1 cm.


def count_visible_weeks(page):
    start, end = get_x_range(page)
    return (end - start) / WEEK


def wait_for_x_range(page, comparison, weeks):
    width = f"(getXRange()[1] - getXRange()[0]) / {WEEK.total_seconds() * 1000}"
    page.wait_for_function(f"() => {width} {comparison} {weeks}")


def test_the_chart_zooms_resets_and_shows_ranges_on_hover(chain_report, open_page):
    page = open_page(chain_report.path)
    initial_range = get_x_range(page)
    assert count_visible_weeks(page) == 24  # The forecast is a third of the width.
    page.locator("#chart").scroll_into_view_if_needed()
    box = page.locator("#chart .nsewdrag").first.bounding_box()
    y = box["y"] + box["height"] / 2

    point = page.locator("#chart .xy .point").last.bounding_box()
    page.mouse.move(point["x"] - 5, point["y"] + 15)
    hover_lines = page.locator("#chart .hovertext .line")
    hover_lines.first.wait_for()
    last_step = chain_report.model.predict(level=80, totals="all").iloc[-1]
    expected = [80, last_step["SpecTF-lo-80"], last_step["SpecTF-hi-80"]]
    assert parse_numbers(hover_lines.nth(2).text_content()) == pytest.approx(expected, abs=0.51)

    page.mouse.move(box["x"] + box["width"] / 4, y)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, y, steps=4)
    page.mouse.up()
    wait_for_x_range(page, "<", 7)
    assert count_visible_weeks(page) == pytest.approx(6, abs=0.1)
    history, (start, end) = get_trace(page, "Actual"), get_x_range(page)
    values = pd.Series(history["y"], pd.to_datetime(history["x"]))[start:end]
    y_range = page.evaluate("chart.layout.yaxis.range")
    assert y_range[0] < values.min() < values.max() < y_range[1] < 1.3 * values.max()
    page.mouse.dblclick(box["x"] + box["width"] / 2, y)
    wait_for_x_range(page, "==", 24)
    assert get_x_range(page).equals(initial_range)
    page.mouse.wheel(0, -200)
    wait_for_x_range(page, "<", 23)

    for _ in range(3):
        page.press("#zoom-out", "Enter")
    assert count_visible_weeks(page) == 72 + 8
    page.press("#zoom-reset", "Enter")
    page.press("#pan-earlier", "Enter")
    assert get_x_range(page).equals(initial_range - 12 * WEEK)


def test_search_tolerates_word_order_and_misspellings_and_covers_totals(chain_report, open_page):
    page = open_page(chain_report.path)
    for query in ("Harbour Coffee", "coffee, harb", "Harbor cofee"):
        page.fill("#search", query)
        assert list_node_names(page) == ["Harbour / Coffee"]
    page.fill("#search", "Harbor")
    assert list_node_names(page)[0] == "Harbour"
    assert page.inner_text("#search-status") == "5 close matches for “Harbor”."
    page.fill("#search", "total tea")
    assert list_node_names(page) == ["Tea"]
    page.fill("#search", "Airport")
    assert page.inner_text("#search-status") == "No series or total matches “Airport”."


def test_the_keyboard_keeps_its_focus_and_a_reload_keeps_the_chart(ragged_report, open_page):
    page = open_page(ragged_report.path)
    page.focus("#next")
    for _ in range(2):
        page.keyboard.press("Enter")
    assert page.inner_text("#page-status") == "26 to 40 of 40"
    assert page.evaluate("document.activeElement.id") == "next"
    for _ in range(2):
        page.keyboard.press("Shift+Tab")
    name = list_node_names(page)[-1]
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == name
    page.reload()
    page.wait_for_selector("#node-view")
    assert page.inner_text("#node-select option:checked") == name
    expected = ragged_report.forecast.query("store == @name")["SpecTF"]
    np.testing.assert_allclose(get_trace(page, "Forecast")["y"], expected, atol=0.51)


def test_printing_gives_whole_tables_and_no_controls(ragged_report, open_page):
    page = open_page(ragged_report.path)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_CONTENT_WIDTH, "height": 1000})
    page.evaluate("""addEventListener("beforeprint", () => {
        window.printed = {
            rowCount: nodes.tBodies[0].rows.length,
            headingDisplay: getComputedStyle(nodes.tHead).display,
            right: Math.max(...[...document.querySelectorAll("table, #chart svg")]
                .filter((element) => element.checkVisibility())
                .map((element) => element.getBoundingClientRect().right)),
            controlCount: [...document.querySelectorAll(".controls button, th button, input")]
                .filter((element) => element.checkVisibility()).length,
            hasNumbers: numbers.checkVisibility(),
        };
    })""")
    page.pdf(format="A4")
    printed = page.evaluate("printed")
    assert printed.pop("right") <= A4_CONTENT_WIDTH
    assert printed == {
        "rowCount": 41,
        "headingDisplay": "table-header-group",  # Which repeats on each sheet.
        "controlCount": 0,  # A button in a heading would be blank on later sheets.
        "hasNumbers": True,
    }
    assert len(list_node_names(page)) == 25


def test_the_page_fits_a_phone(chain_report, open_page):
    page = open_page(chain_report.path)
    page.set_viewport_size({"width": 360, "height": 800})
    page.locator("#chart svg[width='328']").first.wait_for()
    chart, causes = (page.locator(name).bounding_box() for name in ("#chart", "#cause-section"))
    assert chart["y"] + chart["height"] <= causes["y"] < chart["y"] + 500
    assert causes["y"] + causes["height"] <= page.locator("#node-list").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#nodes").bounding_box()["width"] < 360


@pytest.mark.slow
def test_ten_thousand_series_stay_under_10_mb(open_page, tmp_path):
    """The forecast and the backtest are random numbers, which compress badly."""
    rng, dates = np.random.default_rng(0), pd.date_range("2022-01-02", periods=93, freq="W")
    index = pd.MultiIndex.from_product([range(100), range(100), dates], names=[*ID_COLUMNS, "date"])
    frame = index.to_frame(index=False).assign(units=rng.uniform(0, 1e6, len(index)).round())
    series = frame[frame["date"] < dates[80]]
    model = Forecaster(13, id_col=ID_COLUMNS, members="statistical").fit(series.head(3))
    names = ["SpecTF", *(f"SpecTF-{side}-{level}" for side in ("lo", "hi") for level in (80, 95))]
    frame = frame.assign(**{name: rng.uniform(0, 1e6, len(frame)) for name in names})
    scores = series[ID_COLUMNS].drop_duplicates()
    backtest = dataclasses.replace(
        model.backtest(series.head(15), n_windows=1),
        forecasts=frame[frame["date"].between(dates[67], dates[79])].assign(cutoff=dates[66]),
        by_series=scores.assign(**{x: rng.random(len(scores)) for x in ("MAE", "WAPE", "bias")}),
    )
    forecast = frame[frame["date"] >= dates[80]].drop(columns="units")
    path = tmp_path / "report.html"
    write_report(model, path, series=series, forecast=forecast, backtest=backtest)
    assert path.stat().st_size < 10_000_000
    page = open_page(path)
    assert page.inner_text("#page-status") == "1 to 25 of 10,000"
    assert "Charts show the last" in page.inner_text("#limitations")
    page.click("#nodes th >> text=Forecast")
    page.click("#next")
    page.locator("#nodes td button").first.click()
    assert len(get_trace(page, "Forecast")["y"]) == 13


def test_charts_past_the_size_limit_are_reported(weekly_model, open_page, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    series = build_weekly_panel({store: store * rng.random(40) for store in range(1, 41)})
    monkeypatch.setattr(payload, "MAX_BYTES", 7000)
    write_report(weekly_model, tmp_path / "report.html", series=series)
    page = open_page(tmp_path / "report.html")
    assert "largest of the 41 series and totals have a chart" in page.inner_text("#limitations")
    assert page.locator("#chart").is_visible()
    page.select_option("#node-select", label="1")
    assert page.locator("#no-chart").is_visible()
    assert page.locator("#chart").is_hidden()
