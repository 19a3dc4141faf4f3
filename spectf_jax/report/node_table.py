"""The statistics of each node: its total over the horizon, its change and its backtest errors."""

import numpy as np
import pandas as pd

from spectf_jax.data.windows import get_window_rows
from spectf_jax.report.curves import Curves
from spectf_jax.report.formatting import format_step
from spectf_jax.report.indexing import find_series_indices
from spectf_jax.report.report_data import ReportData


def build_node_table(data: ReportData, curves: Curves) -> pd.DataFrame:
    """Returns `hierarchy.nodes` with these columns, which are NaN where they are undefined.

    - `total`, `low`, `high`: the forecast's sum over the horizon, and its interval.
    - `change`: `total` relative to the sum of the same series over the preceding horizon.
    - `total_error`: the backtest's WAPE on such sums, over `window_count` cutoffs.
    - `step_error`, `bias`: its WAPE and its relative bias on single steps.
    - `series_count`, `tested_count`, `explained_count`: the number of the node's series, and of
      those in the backtest and in the explanation.
    - `scope`: for a total, how many series it has; for a series, why no total has it.
    """
    hierarchy, backtest = data.hierarchy, curves.backtest
    series = np.arange(len(hierarchy.keys))
    total = curves.forecast.groupby("node")["value"].sum()
    window_sums = backtest.groupby(["node", "cutoff"])[["value", "actual"]].sum().reset_index()
    step_errors = _compute_relative_errors(backtest)
    table = hierarchy.nodes.assign(
        total=total,
        low=data.intervals.by_node["low"] if data.intervals else np.nan,
        high=data.intervals.by_node["high"] if data.intervals else np.nan,
        change=total / _sum_preceding_horizon(data) - 1,
        total_error=_compute_relative_errors(window_sums)["WAPE"],
        step_error=step_errors["WAPE"],
        bias=step_errors["bias"],
        window_count=np.bincount(window_sums["node"], minlength=len(hierarchy.nodes)),
        series_count=hierarchy.count_by_node(series >= 0),
        tested_count=hierarchy.count_by_node(np.isin(hierarchy.series_nodes, backtest["node"])),
        explained_count=hierarchy.count_by_node(np.isin(series, data.explained_series)),
    )
    if data.backtest:
        # The backtest's scores by series exclude the steps whose value an adjustment sets.
        scores = data.backtest.by_series
        indices = find_series_indices(data.panel, scores)
        nodes = hierarchy.series_nodes[indices[indices >= 0]]
        table.loc[nodes, ["step_error", "bias"]] = scores[["WAPE", "bias"]][indices >= 0].to_numpy()
    return table.assign(scope=_describe_scopes(data, table["series_count"]))


def _compute_relative_errors(frame: pd.DataFrame) -> pd.DataFrame:
    """Returns the `WAPE` and the `bias` of `value` against `actual`, by `node`."""
    errors = frame["value"] - frame["actual"]
    scale = frame["actual"].abs().groupby(frame["node"]).sum()
    sums = pd.DataFrame({"WAPE": errors.abs(), "bias": errors}).groupby(frame["node"]).sum()
    return sums.div(scale.where(scale > 0), axis=0)


def _sum_preceding_horizon(data: ReportData) -> pd.Series:
    """Returns each node's positive sum over its last `horizon` steps, if it has that many.

    A gap counts as the mean of its series' other values in those steps.
    """
    panel = data.panel
    rows, exists = get_window_rows(panel.series, panel.last_rows, 1 - data.horizon, 1)
    means = np.nanmean(np.where(exists, panel.raw_values[rows], np.nan), axis=1)
    frame = pd.DataFrame({"sum": means * exists.sum(axis=1), "is_complete": exists.all(axis=1)})
    sums = data.hierarchy.sum_by_node(frame.reset_index(names="series"), []).set_index("node")
    return sums["sum"].where((sums["sum"] > 0) & (sums["is_complete"] > 0))


def _describe_scopes(data: ReportData, series_counts: pd.Series) -> np.ndarray:
    panel, hierarchy = data.panel, data.hierarchy
    scopes = np.array([f"total of {count:,} series" for count in series_counts], object)
    end_indices, ends = pd.factorize(data.date_indices[panel.last_rows])
    suffix = ", not in the totals" * bool(hierarchy.total_count)
    end_texts = [f"data up to {format_step(panel, data.dates[end])}{suffix}" for end in ends]
    scopes[hierarchy.series_nodes] = np.select(
        [~hierarchy.aligned_mask, hierarchy.aggregate_mask],
        [np.array(end_texts, object)[end_indices], "already a sum of other series"],
        "",
    )
    return scopes
