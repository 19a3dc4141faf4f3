"""Rolling-origin evaluation: selects cutoffs, fits before them and forecasts from them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.errors import InputError, format_count, format_option
from spectf_jax.inference.predictor import Prediction, Predictor, split_history
from spectf_jax.progress import track_progress

MAX_FORECASTS = 50_000_000
_DEFAULT_WINDOW_COUNT = 2000  # Over all series. Above it, the default step size grows.
# Series have common cutoffs if at least this fraction has values after the final one.
_MIN_ACTIVE_FRACTION = 1 / 3


class BacktestPredictions(NamedTuple):
    """The forecasts from `cutoffs`, and the `actual` values, which are NaN where unobserved."""

    cutoffs: Int[np.ndarray, " windows"]
    prediction: Prediction
    actual: Float[np.ndarray, "windows horizon"]


def select_cutoffs(
    panel: Panel,
    horizon: int,
    n_windows: int | None,
    step_size: int | None,
    *,
    test_fraction: float = 0.2,
) -> list[Int[np.ndarray, " series"]]:
    """Returns, for each cutoff date, the cutoff row of each series that has later values.

    By default the cutoffs span the last `test_fraction` of the series that ends last. If most
    series end before them, as storms do, cutoffs are counted from the end of each series.
    """
    for name, value in (("windows", n_windows), ("step", step_size)):
        if value is not None and value < 1:
            raise InputError(f"The backtest's {name} must be at least 1, not {value}.")
    latest_series = np.lexsort((panel.steps[panel.last_rows], panel.time_index[panel.last_rows]))[
        -1
    ]
    length = panel.steps[panel.last_rows[latest_series]] + 1
    final_cutoff = panel.time_index[panel.last_rows[latest_series] - min(horizon, length - 1)]
    if (panel.time_index[panel.last_rows] > final_cutoff).mean() < _MIN_ACTIVE_FRACTION:
        return _select_series_cutoffs(panel, horizon, n_windows, step_size or 1, test_fraction)
    cutoff_count = max(int(length * test_fraction) - horizon + 1, 1)
    default_step_size = math.ceil(cutoff_count / max(_DEFAULT_WINDOW_COUNT // len(panel.keys), 4))
    step_size = step_size or (1 if n_windows else default_step_size)
    n_windows = n_windows or math.ceil(cutoff_count / step_size)
    required_length = horizon + (n_windows - 1) * step_size + 2
    if length < required_length:
        raise InputError(
            f"To test {format_count(n_windows, 'window')} of {format_count(horizon, 'step')}, "
            f"{step_size} apart, would need {required_length} rows, but the series has {length}. "
            f"Ask for fewer windows or a shorter {format_option('horizon')}."
        )
    _check_forecast_count(n_windows * len(panel.keys) * horizon)
    dates = panel.time_index[
        panel.last_rows[latest_series] - horizon - step_size * np.arange(n_windows)[::-1]
    ]
    date_count = panel.time_index.max() + 1
    row_keys, series = panel.series * date_count + panel.time_index, np.arange(len(panel.keys))
    rows = (
        np.searchsorted(row_keys, series * date_count + np.unique(dates)[:, None], side="right") - 1
    )
    first_rows = _find_first_observed_rows(panel)
    cutoffs = [group[(group >= first_rows) & (group < panel.last_rows)] for group in rows]
    if not any(map(len, cutoffs)):
        raise InputError("No series has values both before and after the backtest's cutoffs.")
    return [group for group in cutoffs if group.size]


def _select_series_cutoffs(
    panel: Panel, horizon: int, n_windows: int | None, step_size: int, test_fraction: float
) -> list[Int[np.ndarray, " series"]]:
    """Returns cutoffs counted from each series' end, within the last `test_fraction` of values."""
    rows = np.arange(len(panel.values))
    first_date = np.quantile(
        panel.time_index[~np.isnan(panel.values)], 1 - test_fraction, method="lower"
    )
    window_index, remainder = np.divmod(panel.last_rows[panel.series] - horizon - rows, step_size)
    is_aligned = (window_index >= 0) & (remainder == 0) & (window_index < (n_windows or len(rows)))
    rows = rows[
        is_aligned
        & (panel.time_index >= first_date)
        & (rows >= _find_first_observed_rows(panel)[panel.series])
    ]
    if not rows.size:
        raise InputError(
            f"The latest series are too short. Ask for a shorter {format_option('horizon')}."
        )
    if n_windows is None and len(rows) > _DEFAULT_WINDOW_COUNT:
        rows = rows[window_index[rows] % math.ceil(len(rows) / _DEFAULT_WINDOW_COUNT) == 0]
    _check_forecast_count(len(rows) * horizon)
    rows = rows[np.argsort(panel.time_index[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(panel.time_index[rows])) + 1)


def _find_first_observed_rows(panel: Panel) -> Int[np.ndarray, " series"]:
    rows = np.where(np.isnan(panel.values), len(panel.values), np.arange(len(panel.values)))
    return np.minimum.reduceat(rows, panel.starts[:-1])


def _check_forecast_count(forecast_count: int) -> None:
    if forecast_count > MAX_FORECASTS:
        raise InputError(
            f"The backtest has {forecast_count:,} forecasts, past the limit of {MAX_FORECASTS:,}."
        )


def split_before_cutoffs(dataset: Dataset, cutoffs: Int[np.ndarray, " series"]) -> Dataset:
    """Returns `dataset` with every row after the earliest of `cutoffs` in the test split."""
    time_index = dataset.panel.time_index
    return dataset.replace_splits(
        split_history(dataset.panel, time_index <= time_index[cutoffs].min())
    )


def run_backtest(
    fit: Callable[[Dataset], Predictor],
    dataset: Dataset,
    cutoffs: list[np.ndarray],
    levels: Sequence[float],
    *,
    refit: bool,
    quantiles: Sequence[float] = (),
) -> BacktestPredictions:
    """Fits before the first cutoff, or with `refit` before each, and forecasts from all of them."""
    predictions = []
    for group in (
        track_progress(cutoffs, len(cutoffs), "Refitting") if refit else [np.concatenate(cutoffs)]
    ):
        split_dataset = split_before_cutoffs(dataset, group)
        predictions.append(fit(split_dataset).predict(split_dataset, group, levels, quantiles))
    rows = np.concatenate(cutoffs)
    order = np.argsort(rows, kind="stable")

    def concatenate_windows(*arrays: np.ndarray) -> np.ndarray:
        axis = 1 if arrays[0].ndim == 3 else 0
        return np.concatenate(arrays, axis).take(order, axis)

    prediction = jax.tree.map(concatenate_windows, *predictions)
    actual = dataset.panel.get_future_values(rows[order], prediction.mean.shape[1])
    return BacktestPredictions(rows[order], prediction, actual)


def remove_lookahead_adjustments(dataset: Dataset, cutoffs: list[np.ndarray]) -> Dataset:
    """Returns `dataset` with its history cleaned only by adjustments published before `cutoffs`."""
    panel = dataset.panel
    if panel.adjustments is None:
        return dataset
    history_lengths = np.bincount(
        panel.series, panel.time_index <= panel.time_index[np.concatenate(cutoffs)].min()
    )
    first_cutoffs = (panel.starts[:-1] + history_lengths.astype(int) - 1)[panel.series]
    adjusted = panel.attach_adjustments(panel.adjustments.remove_lookahead(first_cutoffs))
    return dataclasses.replace(dataset, panel=adjusted)
