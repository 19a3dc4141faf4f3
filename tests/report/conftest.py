"""One browser and a few small fits, which all the report's tests share. The data is synthetic."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from experiments import synthetic
from spectf_jax import Forecaster
from tests.report.helpers import ID_COLUMNS, MARKUP, build_report, build_weekly_panel

BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens a report. The test fails if the page logs an error or requests any other URL."""
    context, errors = browser.new_context(offline=True), []

    def open_report(path):
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda x: x.url.startswith(path.as_uri()) or errors.append(x.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#node-view")
        return page

    yield open_report
    context.close()
    assert not errors


@pytest.fixture(scope="session")
def chain_report(encoder, tmp_path_factory):
    """The tutorial's order log as files, with markup as the name of a store and of an event."""
    directory = tmp_path_factory.mktemp("chain")
    names = {"Old Town": MARKUP, "Road closed for repairs": MARKUP}
    tables = {name: table.replace(names) for name, table in synthetic.order_log().items()}
    paths = {name: directory / f"{name}.csv" for name in tables}
    for name, table in tables.items():
        table.to_csv(paths[name], index=False)
    model = Forecaster(
        8,
        encoder=encoder,
        members="statistical",
        id_col=ID_COLUMNS,
        target_cols=["units"],
        known_cols=["promotion"],
        freq="W",
        duplicates="sum",
    )
    model.fit(paths.pop("orders"), future=paths.pop("promotions"), **paths)
    return build_report(model, directory, tables, n_windows=6, step_size=4)


@pytest.fixture(scope="session")
def weekly_model():
    """A model with no text, to report on other panels from `build_weekly_panel`."""
    values = np.random.default_rng(0).normal(100, 10, (3, 40))
    series = build_weekly_panel(dict(zip("abc", values, strict=True)))
    return Forecaster(4, members="statistical", dates_mark="start").fit(series)


@pytest.fixture(scope="session")
def ragged_report(weekly_model, tmp_path_factory):
    """Of 40 stores, 28 end on one date. One ends a week later, and the others earlier."""
    rng = np.random.default_rng(0)
    lengths = [40] * 28 + [41] + [38] * 3 + [20] * 8
    values = {f"Café {x}": rng.normal(200 + x, 10, length) for x, length in enumerate(lengths)}
    series = build_weekly_panel(values)
    model = weekly_model.bind_tables(series)
    return build_report(model, tmp_path_factory.mktemp("ragged"), {"series": series}, n_windows=3)


@pytest.fixture(scope="session")
def hourly_report(encoder, tmp_path_factory):
    """Hourly visits in Berlin time, up to the evening before Good Friday."""
    rng = np.random.default_rng(0)
    times = pd.date_range(end="2024-03-28 17:00", periods=500, freq="h", tz="Europe/Berlin")
    is_announced = rng.random(len(times)) < 0.05
    is_announced[-2] = True
    lift = np.convolve(is_announced, [0, 0, 0, 80, 80, 80])[: len(times)]
    visits = 200 + 40 * np.sin(times.hour * np.pi / 12) + lift + rng.normal(0, 4, len(times))
    series = pd.DataFrame({"time": times, "visits": visits})
    texts = np.where(is_announced, "A coach party is on its way.", "The lift was serviced.")
    notes = pd.DataFrame({"time": times, "text": texts})[is_announced | (times.hour == 9)]
    statements = [
        "We are closed on 29 March 2024 from 10:00 to 14:00.",
        "On 29 March 2024 it rained <b>somewhere</b> by 5%.",
    ]
    model = Forecaster(24, encoder=encoder, members="statistical", holidays="DE")
    model.fit(series, notes, statements=statements)
    tables = {"statements": statements}
    return build_report(model, tmp_path_factory.mktemp("hourly"), tables, n_windows=4)
