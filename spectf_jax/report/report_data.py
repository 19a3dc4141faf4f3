"""Runs the model for all that a report shows, except what the caller has computed."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from spectf_jax.data.panel import Panel
from spectf_jax.errors import InputError, format_count
from spectf_jax.forecaster.api import Forecaster
from spectf_jax.forecaster.backtests import Backtest
from spectf_jax.forecaster.explanation import Explanation
from spectf_jax.forecaster.frames import MODEL_NAME
from spectf_jax.forecaster.inputs import Inputs
from spectf_jax.forecaster.request import Levels, Request
from spectf_jax.report.adjustments import compute_adjustment_effects
from spectf_jax.report.hierarchy import Hierarchy
from spectf_jax.report.indexing import find_series_indices, list_dates
from spectf_jax.report.intervals import SumIntervals, compute_sum_intervals
from spectf_jax.report.verdict import Verdict, compute_verdict
from spectf_jax.tables.columns.roles import SeriesColumns

MAX_EXPLAINED_SERIES = 50
_MIN_LARGE_PANEL_SERIES = 100  # The backtest of such a panel has no overlapping windows.
_MAX_BACKTEST_WINDOWS = 2000  # Over all series, though each gets at least one.
_BACKTEST_FRACTION = 0.2  # Of the longest series.


@dataclasses.dataclass
class ReportData:
    """The results that a report is rendered from.

    Attributes:
        horizon: The number of forecast steps.
        inputs: The data of the forecast, or of the fit if there is no forecast.
        messages: How the tables were read, and what the model uses.
        uses_notes: Whether notes can change the forecast.
        limitations: For each result that could not be computed, the reason.
        forecast: The result of `Forecaster.predict`.
        intervals: The intervals of its sums.
        explained_series: The series that `explanation` covers.
        explanation: The result of `Forecaster.explain`.
        adjustment_effects: The result of `compute_adjustment_effects`.
        backtest: The result of `Forecaster.backtest`.
        verdict: The verdict on the text.
    """

    horizon: int
    inputs: Inputs
    messages: list[str]
    uses_notes: bool = False
    limitations: list[str] = dataclasses.field(default_factory=list)
    forecast: pd.DataFrame | None = None
    intervals: SumIntervals | None = None
    explained_series: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    explanation: Explanation | None = None
    adjustment_effects: pd.DataFrame | None = None
    backtest: Backtest | None = None
    verdict: Verdict | None = None

    @property
    def panel(self) -> Panel:
        """The panel of `inputs`."""
        return self.inputs.dataset.panel

    @property
    def columns(self) -> SeriesColumns:
        """The roles of the series' columns."""
        return self.inputs.schema.columns

    @functools.cached_property
    def hierarchy(self) -> Hierarchy:
        """The series and their totals."""
        return Hierarchy.from_panel(self.panel, self.columns, self.horizon)

    @functools.cached_property
    def dates(self) -> pd.Index:
        """The sorted dates of the panel and the forecast, which differ after a DST change."""
        dates = list_dates(self.panel)
        if self.forecast is None:
            return dates
        return dates.union(pd.Index(self.forecast[self.columns.time].unique()))

    @functools.cached_property
    def date_indices(self) -> Int[np.ndarray, " rows"]:
        """The index in `dates` of each panel row."""
        return self.dates.get_indexer(list_dates(self.panel))[self.panel.time_index]

    @contextlib.contextmanager
    def record_failure(self, result_name: str) -> Iterator[None]:
        """Converts an `InputError` to an item of `limitations`."""
        try:
            yield
        except InputError as error:
            self.limitations.append(f"No {result_name}. {error}")


def collect_report_data(
    model: Forecaster,
    level: Levels,
    forecast: pd.DataFrame | None = None,
    backtest: Backtest | None = None,
    **tables: Any,
) -> ReportData:
    """Returns the results of `model` on `tables`, which default to those of its fit."""
    model, levels = model.bind_tables(**tables), Request.from_arguments(level, None).levels
    fit_inputs, fitted = model.load_inputs(for_forecast=False), model.predictor.fitted
    fit_panel = fit_inputs.dataset.panel
    data = ReportData(
        model.horizon, fit_inputs, model.remarks, fitted.model.uses_text(fitted.params)
    )
    with data.record_failure("forecast"):
        _add_forecast(data, model, levels, forecast)
    if dropped_count := len(fit_panel.keys) - len(data.panel.keys):
        count = format_count(dropped_count, "series has", "series have")
        data.limitations.append(f"{count} ended with no future inputs, and cannot be forecast.")
    with data.record_failure("backtest"):
        # A backtest of sums over the horizon has the column `through`, and no single steps.
        if backtest is None or "through" in backtest.forecasts:
            backtest = model.backtest(level=levels, **_select_windows(fit_panel, model.horizon))
        data.backtest = None if backtest.forecasts.empty else backtest
    with data.record_failure("verdict on the text"):
        data.verdict = compute_verdict(model)
    return data


def list_levels(forecast: pd.DataFrame) -> list[float]:
    """Returns the levels of the intervals in `forecast`, in ascending order."""
    prefix = f"{MODEL_NAME}-hi-"
    return sorted(float(name.removeprefix(prefix)) for name in forecast if name.startswith(prefix))


def _add_forecast(
    data: ReportData, model: Forecaster, levels: list[float], forecast: pd.DataFrame | None
) -> None:
    data.inputs = model.load_inputs()
    if forecast is None or "through" in forecast:
        forecast = model.predict(level=levels)
    data.forecast = forecast
    data.messages = list(dict.fromkeys([*forecast.attrs.get("remarks", []), *data.messages]))
    if levels := list_levels(forecast) or levels:
        with data.record_failure("ranges for totals"):
            data.intervals = compute_sum_intervals(
                model.predictor, data.inputs, data.hierarchy, forecast, levels
            )
    with data.record_failure("effects of adjustments"):
        data.adjustment_effects = compute_adjustment_effects(model.predictor, data.inputs)
    sizes = forecast[MODEL_NAME].abs().groupby(find_series_indices(data.panel, forecast)).sum()
    series = sizes.drop(-1, errors="ignore").nlargest(MAX_EXPLAINED_SERIES).index.to_numpy()
    ids = list(data.panel.keys.iloc[series].itertuples(index=False, name=None))
    data.explanation, data.explained_series = model.explain(ids=ids), series


def _select_windows(panel: Panel, horizon: int) -> dict[str, Any]:
    """Returns the arguments of `backtest` that bound its cost and still cover every series."""
    if len(panel.keys) < _MIN_LARGE_PANEL_SERIES:
        return {}
    window_count = int(_BACKTEST_FRACTION * panel.steps[panel.last_rows].max()) // horizon
    window_count = min(window_count, _MAX_BACKTEST_WINDOWS // len(panel.keys))
    return {"n_windows": max(window_count, 1), "step_size": horizon}
