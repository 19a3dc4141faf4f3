"""Writes a forecast's report as one self-contained HTML page."""

import base64
import hashlib
import importlib.metadata
import importlib.resources
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import jinja2
import pandas as pd

from spectf_jax.errors import format_count
from spectf_jax.files import parse_local_path, replace_atomically
from spectf_jax.forecaster.api import Forecaster
from spectf_jax.forecaster.backtests import Backtest
from spectf_jax.forecaster.inputs import Tables, TextSource
from spectf_jax.forecaster.request import Levels
from spectf_jax.outputs import check_output_file, check_output_paths
from spectf_jax.report import causes, listings, messages, payload
from spectf_jax.report.curves import Curves
from spectf_jax.report.formatting import format_amount
from spectf_jax.report.node_table import build_node_table
from spectf_jax.report.report_data import ReportData, collect_report_data
from spectf_jax.report.summary import build_summary
from spectf_jax.tables.table import TableSource

_log = logging.getLogger(__name__)
_SCRIPT_FILES = ("common.js", "chart.js", "search.js", "node_table.js", "main.js")


def write_report(
    model: Forecaster,
    path: str | os.PathLike[str],
    *,
    level: Levels = (80, 95),
    forecast: pd.DataFrame | None = None,
    backtest: Backtest | None = None,
    series: TableSource | None = None,
    text: TextSource = None,
    **tables: Unpack[Tables],
) -> None:
    """Writes a page with the forecast, its causes, its past accuracy and a chart of any series.

    Args:
        model: A fitted or loaded model.
        path: The output file.
        level: The interval levels, in percent, if `forecast` or `backtest` is omitted.
        forecast: The result of `model.predict` on the same tables. By default it is computed.
        backtest: The result of `model.backtest` on the same tables. By default it is computed.
        series: By default, the series of the fit. A loaded model requires it.
        text: Their notes.
        **tables: Their other tables, as in `Forecaster`.
    """
    path = parse_local_path(path)
    check_output_paths([path], [*model.input_paths, series, text, *tables.values()])
    check_output_file(path)
    data = collect_report_data(model, level, forecast, backtest, series=series, text=text, **tables)
    if data.verdict:
        _log.info("%s", data.verdict.sentence)
    page = render_page(data, model.input_paths)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8")


def render_page(data: ReportData, input_paths: Sequence[Path] = ()) -> str:
    """Returns the HTML, in which the tables of `data` and `input_paths` have only file names.

    Its content security policy allows only its two inline scripts, and no network request.
    """
    curves = Curves.from_report_data(data)
    node_table, node_effects = build_node_table(data, curves), causes.compute_node_effects(data)
    cause_rows = causes.build_cause_rows(data, node_effects)
    encoded_data, size_limitations = payload.build_payload(data, curves, node_table, cause_rows)
    limitations = [*messages.list_limitations(data, node_table), *size_limitations]
    sources = [*data.inputs.sources, *input_paths]
    assets = importlib.resources.files(__package__) / "assets"
    script = "\n".join(assets.joinpath(name).read_text("utf-8") for name in _SCRIPT_FILES)
    plotly_script = _read_plotly_script()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"), autoescape=True
    )
    return environment.get_template("page.html").render(
        summary=build_summary(data, curves, node_table, cause_rows),
        verdict=data.verdict,
        uses_notes=data.uses_notes,
        listings=listings.build_listings(data, node_effects),
        effect_heading=listings.EFFECT_HEADING,
        limitations=messages.strip_directories(limitations, sources),
        messages=messages.strip_directories(messages.list_reading_messages(data), sources),
        score_tables=_render_score_tables(data.backtest),
        payload=encoded_data,
        plotly=payload.encode_bytes(plotly_script),
        script=script,
        script_hashes=" ".join(map(_compute_policy_hash, (script.encode(), plotly_script))),
    )


def _read_plotly_script() -> bytes:
    """Returns plotly.js from the package `plotly`, without importing that."""
    package = importlib.metadata.distribution("plotly")
    return Path(str(package.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()


def _compute_policy_hash(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


def _render_score_tables(backtest: Backtest | None) -> dict[str, str]:
    """Returns HTML tables with escaped cells, by heading."""
    if backtest is None:
        return {}
    cutoffs = format_count(backtest.forecasts["cutoff"].nunique(), "past cutoff")
    frames = {
        f"Scores from {cutoffs}": backtest.scores.reset_index(names="model"),
        "Scores by step ahead": backtest.by_step,
    }
    return {
        heading: frame.to_html(index=False, border=0, na_rep="", float_format=format_amount)
        for heading, frame in frames.items()
    }
