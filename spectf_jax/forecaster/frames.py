"""Builds long-format forecast frames with the input's column names."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.evaluation.scores import MODEL_NAME as MODEL_NAME
from spectf_jax.forecaster.request import Request
from spectf_jax.inference.predictor import Prediction
from spectf_jax.inference.totals import ALL
from spectf_jax.tables.columns.categories import decode_levels
from spectf_jax.tables.columns.ids import format_ids
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.time.date_parts import split_components
from spectf_jax.tables.time.frequency import DAY, HOUR


class Block(NamedTuple):
    """Forecasts of series or of totals, with each window's ids, cutoff and any actual values."""

    keys: pd.DataFrame
    cutoffs: Int[np.ndarray, " windows"]
    prediction: Prediction
    actual: Float[np.ndarray, "windows steps"] | None = None


def build_label_frame(panel: Panel, columns: SeriesColumns, rows: np.ndarray) -> pd.DataFrame:
    """Returns the ids and the date of each row."""
    frame = panel.keys.iloc[panel.series[rows]].reset_index(drop=True)
    return frame.assign(**{columns.time: panel.get_labels(rows)})


def insert_date_components(frame: pd.DataFrame, columns: SeriesColumns) -> pd.DataFrame:
    """Returns `frame` with the input's date components, such as year and month, before the date."""
    if not columns.time_parts:
        return frame
    frame = frame.copy()
    for name, cells in split_components(frame[columns.time], columns.time_parts).items():
        frame.insert(frame.columns.get_loc(columns.time), name, cells)
    return frame


def build_future_template(panel: Panel, columns: SeriesColumns, horizon: int) -> pd.DataFrame:
    """Returns the rows to forecast, with the future covariates that `panel` already has."""
    rows = (panel.last_rows[:, None] + np.arange(1, horizon + 1)).ravel()
    frame = build_label_frame(panel, columns, rows)[[*columns.ids, columns.time]]
    for index, name in enumerate(columns.known):
        frame[name] = decode_levels(panel.future_covariates[rows, index], panel.categories[index])
    frame = frame.drop_duplicates([*columns.ids, columns.time], ignore_index=True)
    return insert_date_components(frame, columns)


def build_live_frame(
    panel: Panel, columns: SeriesColumns, blocks: list[Block], request: Request, horizon: int
) -> pd.DataFrame:
    """Returns a row for each step after each series' last row, or one for their sum."""
    frames = [_build_block_frame(panel, columns, block, request, horizon) for block in blocks]
    if not request.over_horizon:
        frames = [
            _convert_to_elapsed_time(frame, panel, block.cutoffs, columns.time)
            for frame, block in zip(frames, blocks, strict=True)
        ]
    return _concatenate_frames(frames, panel, columns)


def build_backtest_frame(
    panel: Panel, columns: SeriesColumns, blocks: list[Block], request: Request, horizon: int
) -> pd.DataFrame:
    """Returns the forecasts with cutoffs and actual values, omitting unobserved steps."""
    frames = [_build_block_frame(panel, columns, block, request, horizon) for block in blocks]
    return _concatenate_frames(
        [x.dropna(subset=get_target_name(columns)) for x in frames], panel, columns
    )


def list_fallback_ids(
    panel: Panel, columns: SeriesColumns, cutoffs: np.ndarray, prediction: Prediction
) -> list[Any]:
    """Returns the ids of the series that were too short for the model."""
    series_indices = np.unique(panel.series[cutoffs[prediction.fallback]])
    keys = panel.keys.iloc[series_indices, : max(len(columns.ids), 1)].to_numpy().tolist()
    return [tuple(key) if len(key) > 1 else key[0] for key in keys]


def _build_block_frame(
    panel: Panel, columns: SeriesColumns, block: Block, request: Request, horizon: int
) -> pd.DataFrame:
    keys, cutoffs, prediction, actual = block
    steps = prediction.mean.shape[1]
    frame = keys.iloc[np.arange(len(keys)).repeat(steps)].reset_index(drop=True)
    frame[columns.time] = panel.get_labels((cutoffs[:, None] + np.arange(1, steps + 1)).ravel())
    if request.over_horizon:
        frame["through"] = panel.get_labels(cutoffs + horizon)
    if actual is not None:
        frame["cutoff"] = panel.get_labels(cutoffs.repeat(steps))
        frame[get_target_name(columns)] = actual.ravel()
    values = {MODEL_NAME: prediction.mean}
    values |= {f"{MODEL_NAME}-lo-{k:g}": prediction.bounds[k][0] for k in reversed(request.levels)}
    values |= {f"{MODEL_NAME}-hi-{k:g}": prediction.bounds[k][1] for k in request.levels}
    values |= {
        f"{MODEL_NAME}_ql{level:g}": prediction.quantiles[level] for level in request.quantiles
    }
    return frame.assign(**{name: array.ravel() for name, array in values.items()})


def _concatenate_frames(
    frames: list[pd.DataFrame], panel: Panel, columns: SeriesColumns
) -> pd.DataFrame:
    """Concatenates `frames`. An id column that contains `ALL` is cast to text, to have one type."""
    frame = pd.concat(frames, ignore_index=True)
    for name in panel.keys:
        if frame[name].dtype != panel.keys[name].dtype and (is_all := frame[name] == ALL).any():
            frame[name] = format_ids(frame[name][~is_all].infer_objects()).reindex(
                frame.index, fill_value=ALL
            )
    return insert_date_components(frame, columns)


def _convert_to_elapsed_time(
    frame: pd.DataFrame, panel: Panel, last_rows: np.ndarray, time_column: str
) -> pd.DataFrame:
    """Drops the hour that a daylight saving change skips, and duplicates the one it repeats.

    The grid follows the wall clock. Each real instant takes the step with its time of day.
    """
    step, horizon = panel.frequency, len(frame) // len(last_rows)
    is_wall_clock = step.unit == "second" and step.wall_clock and step.count <= HOUR
    if not (is_wall_clock and panel.times.dt.tz):
        return frame
    if step.has_closures:
        return frame.drop_duplicates([*panel.keys, time_column], ignore_index=True)
    first_indices = frame.index // horizon * horizon
    cutoffs = panel.get_labels(last_rows.repeat(horizon))
    elapsed = (frame.index - first_indices + 1).to_numpy() * np.timedelta64(step.count, "s")
    lead_times = np.round(
        (step.count_units(cutoffs + elapsed) - step.count_units(cutoffs)) / step.count
    ).astype(int)
    if (lead_times == frame.index - first_indices + 1).all():
        return frame
    previous_day_lead_times = lead_times - DAY // step.count
    lead_times = np.where(
        (lead_times > horizon) & (previous_day_lead_times > 0), previous_day_lead_times, lead_times
    ).clip(1, horizon)
    return (
        frame.iloc[first_indices + lead_times - 1]
        .reset_index(drop=True)
        .assign(**{time_column: cutoffs + elapsed})
    )


def get_target_name(columns: SeriesColumns) -> str:
    """Returns the name of the column of actual values."""
    return columns.targets[0] if len(columns.targets) == 1 else "y"
