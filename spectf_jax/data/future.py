"""Merges future covariates into a panel, and checks that each series has them."""

import dataclasses

import numpy as np
import pandas as pd

from spectf_jax.data.panel import Panel
from spectf_jax.errors import DataWarning, InputError, format_count, format_option
from spectf_jax.tables.columns.categories import NO_LEVEL
from spectf_jax.tables.columns.ids import match_series
from spectf_jax.tables.columns.roles import SeriesColumns, merge_time_columns
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.parsed_rows import parse_rows
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.dates import TimeReference
from spectf_jax.tables.time.duplicates import merge_duplicate_rows

_MAX_LISTED_SERIES = 10


def merge_future_covariates(
    panel: Panel, table: Table, columns: SeriesColumns, options: ReadOptions
) -> Panel:
    """Returns `panel` with the future covariates after each series' last value from `table`."""
    if not columns.known:
        raise InputError(f"A future table needs {format_option('known_cols')} to name its columns.")
    time_columns = (columns.time,) if table.find_column([columns.time]) else columns.time_columns
    time_columns = tuple(table.require_column(name, "time_col") for name in time_columns)
    table, time_column, time_components = merge_time_columns(table, time_columns, options)
    ids = {name: table.require_column(name, "id_col") for name in columns.ids}
    # The table may have a subset of the covariates, but `require_column` rejects an empty one.
    indices = [index for index, name in enumerate(columns.known) if table.find_column([name])]
    indices = indices or [0]
    names = tuple(table.require_column(columns.known[index], "known_cols") for index in indices)
    table_columns = SeriesColumns(
        tuple(ids.values()), time_column, time_components, None, (), names, (), None, None
    )
    time_reference = TimeReference(options, panel.times.dt.tz, panel.frequency.unit == "step")
    levels = tuple(panel.categories[index] for index in indices)
    rows = parse_rows(
        table, table_columns, options, levels, as_steps=time_reference.is_step_indexed
    )
    if rows.times.dt.tz and not time_reference.zone:
        time_reference.parse_intervals(table, time_column)  # Raises, naming `timezone`.
    instants = time_reference.to_microseconds(rows.times)
    covariates = merge_duplicate_rows(rows, np.cumsum(~rows.find_repeats(instants)), table, None)
    for index, name in zip(indices, names, strict=True):
        # If empty cells are `NO_LEVEL` in the history, they are in the horizon too.
        if panel.categories[index] and (panel.future_covariates[:, index] == NO_LEVEL).any():
            covariates[name] = covariates[name].fillna(NO_LEVEL)
        elif columns.known[index] in panel.zero_filled_columns:
            covariates[name] = covariates[name].fillna(0)
    is_first = ~rows.find_repeats(instants)
    covariates = covariates.set_axis(
        pd.MultiIndex.from_arrays([rows.series[is_first], instants[is_first]])
    )

    table_series = np.zeros(len(panel.keys), int)
    if ids:
        panel_series = match_series(table.replace_frame(rows.keys), ids, panel.keys)
        table_series[:] = -1
        table_series[panel_series[panel_series >= 0]] = panel_series.index[panel_series >= 0]
    future_rows = np.flatnonzero(np.arange(len(panel.values)) > panel.last_rows[panel.series])
    lookup_keys = [
        table_series[panel.series[future_rows]],
        time_reference.to_microseconds(panel.times[future_rows]),
    ]
    new_values = covariates.reindex(pd.MultiIndex.from_arrays(lookup_keys)).to_numpy()
    values = panel.future_covariates.copy()
    cells = np.ix_(future_rows, np.array(indices))
    values[cells] = np.where(np.isnan(new_values), values[cells], new_values)
    return dataclasses.replace(panel, future_covariates=values)


def mask_forecastable_series(
    panel: Panel, columns: SeriesColumns, horizon: int
) -> tuple[np.ndarray, list[str]]:
    """Returns the mask of the series that can be forecast, and warnings on those that ended.

    Raises:
        InputError: If a series that has not ended lacks a future covariate within `horizon`.
    """
    rows = panel.last_rows[:, None] + np.arange(1, horizon + 1)
    is_missing = np.isnan(panel.future_covariates[rows])
    latest_time = panel.times.iloc[panel.last_rows].max()
    has_ended = (panel.times.iloc[panel.last_rows + 1] <= latest_time).to_numpy()
    has_ended = has_ended & (panel.times.iloc[panel.last_rows] < latest_time).to_numpy()
    for series, step, column in np.argwhere(is_missing & ~has_ended[:, None, None])[:1]:
        raise InputError(
            f"The future covariate {columns.known[column]!r} has no value for the series "
            f"{panel.format_name(series)} on {_format_row_date(panel, rows[series, step])}. "
            f"Give all {horizon} future steps, as rows with an empty target or as a table in "
            f"{format_option('future')}."
        )
    mask = ~is_missing.any(axis=(1, 2))
    outcomes = {
        "cannot be forecast without future covariates": has_ended & ~mask,
        f"will be forecast from a last date that is past; if the absent rows are "
        f"zeros, set {format_option('missing')}": has_ended & mask,
    }
    warnings: list[str] = []
    for outcome, outcome_mask in outcomes.items():
        series = np.flatnonzero(outcome_mask)
        names = ", ".join(
            f"{panel.format_name(n)} ({_format_row_date(panel, panel.last_rows[n])})"
            for n in series[:_MAX_LISTED_SERIES]
        )
        if series.size:
            count = format_count(series.size, "series ends", "series end")
            warnings.append(DataWarning(f"{count} before the others and {outcome}: {names}."))
    return mask, warnings


def _format_row_date(panel: Panel, row: int) -> str:
    return str(panel.get_labels(np.array([row]))[0]).removesuffix(" 00:00:00")
