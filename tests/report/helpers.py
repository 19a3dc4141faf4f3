"""Builds reports, and reads their pages."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from spectf_jax import Forecaster
from spectf_jax.report import write_report
from tests.helpers import build_weekly_frame

MARKUP = '</script><b id="injected">x</b> & <a href="#">%{x}</a>'
ID_COLUMNS = ["store", "product"]
LEVELS = [80, 95]


class Report(NamedTuple):
    path: Path
    model: Forecaster
    tables: dict
    forecast: pd.DataFrame
    backtest: pd.DataFrame


def build_report(model, directory, tables, **windows):
    forecast, backtest = model.predict(level=LEVELS), model.backtest(level=LEVELS, **windows)
    write_report(model, directory / "report.html", forecast=forecast, backtest=backtest)
    return Report(directory / "report.html", model, tables, forecast, backtest.forecasts)


def build_weekly_panel(values_by_store):
    frames = [build_weekly_frame(x).assign(store=store) for store, x in values_by_store.items()]
    return pd.concat(frames, ignore_index=True)


def read_table(page, element_id):
    """Returns the text of a table's cells, under its headings."""
    headings, *rows = page.evaluate(
        """(id) => [...document.getElementById(id).rows].map(
            (row) => [...row.cells].map((cell) => cell.textContent.trim()))""",
        element_id,
    )
    return pd.DataFrame(rows, columns=headings)


def list_node_names(page):
    return page.locator("#nodes td button").all_text_contents()


def parse_numbers(text):
    return [float(x.replace(",", "")) for x in re.findall(r"[-+]?\d[\d,]*(?:\.\d+)?", text)]


def parse_column(cells):
    return [parse_numbers(cell)[0] for cell in cells]


def get_trace(page, name):
    return page.evaluate("(name) => chart.data.find((trace) => trace.name === name)", name)


def get_x_range(page):
    return pd.to_datetime(page.evaluate("chart.layout.xaxis.range"), format="ISO8601")


def compute_wape(frame, target):
    return 100 * (frame["SpecTF"] - frame[target]).abs().sum() / frame[target].abs().sum()
