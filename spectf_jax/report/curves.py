"""The history, the forecast and the backtest of each node, by date."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.forecaster.frames import MODEL_NAME, get_target_name
from spectf_jax.report.indexing import find_series_indices
from spectf_jax.report.report_data import ReportData

_HISTORY_HORIZONS = 6
_MIN_HISTORY_STEPS = 72


class Curves(NamedTuple):
    """Frames with the columns `node`, `date` and `value`. A date indexes `ReportData.dates`.

    Attributes:
        history: The recent actual values.
        forecast: With `lo-80`, `hi-80` and so on, which are NaN where they are not computed.
        backtest: With `cutoff` and `actual`.
    """

    history: pd.DataFrame
    forecast: pd.DataFrame
    backtest: pd.DataFrame

    @classmethod
    def from_report_data(cls, data: ReportData) -> "Curves":
        """Returns the curves of all the nodes of `data.hierarchy`."""
        return cls(_build_history(data), _build_forecast(data), _build_backtest(data))

    @property
    def levels(self) -> list[str]:
        """The levels of the forecast's intervals, in ascending order."""
        names = [name.removeprefix("hi-") for name in self.forecast if name.startswith("hi-")]
        return sorted(names, key=float)


def _build_history(data: ReportData) -> pd.DataFrame:
    panel = data.panel
    lags = panel.last_rows[panel.series] - np.arange(len(panel.values))
    step_count = max(_HISTORY_HORIZONS * data.horizon, _MIN_HISTORY_STEPS)
    rows = np.flatnonzero((lags >= 0) & (lags < step_count))
    frame = pd.DataFrame(
        {
            "series": panel.series[rows],
            "date": data.date_indices[rows],
            "value": panel.raw_values[rows],
        }
    )
    return data.hierarchy.sum_by_node(frame, ["date"])


def _build_forecast(data: ReportData) -> pd.DataFrame:
    if data.forecast is None:
        return pd.DataFrame(columns=["node", "date", "value"], dtype=int)
    hierarchy, frame = data.hierarchy, _select_series_rows(data, data.forecast)
    series = frame.assign(node=hierarchy.series_nodes[frame["series"]]).drop(columns="series")
    totals = hierarchy.sum_by_node(frame[["series", "date", "value"]], ["date"])
    totals = totals[totals["node"] < hierarchy.total_count]
    if data.intervals and (steps := data.intervals.by_step) is not None:
        bounds = _extract_values(data, steps).drop(columns="value").assign(node=steps["node"])
        totals = totals.merge(bounds, how="left")
    return pd.concat([totals, series], ignore_index=True) if len(totals) else series


def _build_backtest(data: ReportData) -> pd.DataFrame:
    if data.backtest is None:
        return pd.DataFrame(columns=["node", "cutoff", "date", "value", "actual"], dtype=int)
    forecasts = data.backtest.forecasts
    frame = _select_series_rows(data, forecasts)[["series", "date", "value"]]
    frame = frame.assign(
        cutoff=data.dates.get_indexer(forecasts["cutoff"])[frame.index],
        actual=forecasts[get_target_name(data.columns)].to_numpy()[frame.index],
    )
    return data.hierarchy.sum_by_node(frame, ["cutoff", "date"])


def _select_series_rows(data: ReportData, frame: pd.DataFrame) -> pd.DataFrame:
    """Returns `_extract_values` with `series`, without the rows of totals."""
    values = _extract_values(data, frame).assign(series=find_series_indices(data.panel, frame))
    return values[(values["series"] >= 0) & (values["date"] >= 0)]


def _extract_values(data: ReportData, frame: pd.DataFrame) -> pd.DataFrame:
    """Returns `date`, `value` and the interval bounds of `frame`, indexed by position."""
    bounds = [name for name in frame if name.startswith((f"{MODEL_NAME}-lo-", f"{MODEL_NAME}-hi-"))]
    names = {MODEL_NAME: "value"} | {name: name.removeprefix(f"{MODEL_NAME}-") for name in bounds}
    values = frame[list(names)].rename(columns=names).astype(float).reset_index(drop=True)
    return values.assign(date=data.dates.get_indexer(frame[data.columns.time]))
