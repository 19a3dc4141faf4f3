"""Converts a table of series to values on a regular time grid."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_count
from spectf_jax.tables import reshaping
from spectf_jax.tables.columns import numbers
from spectf_jax.tables.columns.blanks import BlankRules
from spectf_jax.tables.columns.categories import Levels
from spectf_jax.tables.columns.roles import (
    SeriesColumns,
    find_time_columns,
    infer_series_columns,
    merge_time_columns,
)
from spectf_jax.tables.columns.type_inference import is_date_column
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.parsed_rows import ParsedRows, parse_rows
from spectf_jax.tables.table import Table
from spectf_jax.tables.time import missing_rows
from spectf_jax.tables.time.date_parts import fill_components
from spectf_jax.tables.time.dates import TimeReference
from spectf_jax.tables.time.duplicates import merge_duplicate_rows, reject_ambiguous_duplicates
from spectf_jax.tables.time.frequency import Frequency
from spectf_jax.tables.time.grid import Grid, build_grid, snap_to_steps
from spectf_jax.tables.time.step_resolution import resolve_steps


class GriddedTable(NamedTuple):
    """A table's series on their time grid.

    Attributes:
        table: The table in long format. Its messages describe how it was read.
        columns: The roles of its columns.
        rows: Its parsed rows.
        grid: The time grid, and each row's index in it.
        values: The targets and covariates of each grid row.
        frequency: The grid's frequency.
        time_reference: Parses other tables' dates. Its options include the inferred ones.
    """

    table: Table
    columns: SeriesColumns
    rows: ParsedRows
    grid: Grid
    values: pd.DataFrame
    frequency: Frequency
    time_reference: TimeReference

    @property
    def has_row(self) -> np.ndarray:
        """Whether the table has a row for each row of the grid."""
        mask = np.zeros(len(self.values), bool)
        mask[self.grid.rows] = True
        return mask

    def is_percentage(self, column: str) -> np.ndarray:
        """Returns whether each series holds percentages in `column`."""
        is_marked = numbers.find_percentages(self.table, column)
        if not is_marked.any():
            return np.zeros(len(self.rows.keys), bool)
        return np.bincount(self.rows.series, is_marked[self.rows.times.index]) > 0


def assign_column_roles(
    table: Table, options: ReadOptions, *, has_inline_text: bool
) -> tuple[Table, SeriesColumns]:
    """Returns `table` in long format with one date column, and the roles of its columns."""
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows.")
    table, options = reshaping.melt_date_columns(table, options)
    times = find_time_columns(table, options.time_col, "time_col")
    if len(times) > 1 and not options.time_col and is_date_column(table, times[0]):
        # A time of day is part of the date only where a day has several.
        timestamps = table.frame[list(times)].drop_duplicates()
        times = times if timestamps[times[0]].duplicated().any() else times[:1]
    table, times = fill_components(table, times)
    table = reshaping.drop_summary_rows(table, times[0])
    table, time, components = merge_time_columns(table, times, options)
    table = reshaping.select_period_length(table, time, options.freq)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows.")
    return table, infer_series_columns(
        table, time, components, options, has_inline_text=has_inline_text
    )


def build_gridded_table(
    table: Table,
    columns: SeriesColumns,
    options: ReadOptions,
    *,
    horizon: int,
    frequency: Frequency | None,
    categories: tuple[Levels, ...] | None,
    blank_rules: BlankRules = (),
) -> GriddedTable:
    """Returns `table` on a time grid. The arguments after `horizon` come from a fitted model."""
    is_step_indexed = frequency is not None and frequency.unit == "step"
    rows = parse_rows(table, columns, options, categories, as_steps=is_step_indexed)
    rows = rows.fill_blank_covariates(blank_rules)
    for name in rows.targets:
        if rows.values[name].isna().all():
            raise InputError(f"{table.name}: the column {name!r} has no values.")
    rows, frequency, options, is_log, messages = resolve_steps(rows, options, frequency)
    messages += rows.messages
    messages += [f"Blank cells of {name!r} are read as 0." for name in rows.zero_filled_columns]
    if not options.dates_mark and (rows.kind == "week" or "week" in dict(columns.time_parts)):
        options = dataclasses.replace(options, dates_mark="start")  # ISO weeks parse to Mondays.
    zero_fill_mask = np.full(len(rows.keys), options.missing == "zero")
    if options.duplicates == "consecutive":
        steps, drift = np.arange(len(rows.series)), np.zeros(len(rows.series), int)
        zero_fill_mask[:] = False
    else:
        steps, drift = snap_to_steps(rows, frequency)
    if is_log and options.duplicates == "sum" and not options.missing:
        zero_fill_mask = missing_rows.find_sparse_series(rows, steps)
    grid = build_grid(rows, steps, drift, frequency, horizon=horizon, extend_to_end=zero_fill_mask)
    merged_values = merge_duplicate_rows(rows, grid.rows, table, options.duplicates)
    if not options.duplicates and not columns.text:
        reject_ambiguous_duplicates(rows, table)
    cells = np.full((len(grid.times), merged_values.shape[1]), np.nan, order="F")
    cells[merged_values.index] = merged_values.to_numpy()
    zone = rows.times.dt.tz or ("UTC" if rows.kind == "unix" else None)
    time_reference = TimeReference(options, zone, rows.kind == "step")
    gridded = GriddedTable(
        table,
        columns,
        rows,
        grid,
        pd.DataFrame(cells, columns=merged_values.columns),
        frequency,
        time_reference,
    )
    messages += _resolve_missing_rows(gridded, zero_fill_mask, is_log=is_log)
    messages += [
        message
        for name in rows.targets
        for message in numbers.describe_censored_values(table, name)
    ]
    return gridded._replace(table=dataclasses.replace(table, messages=(*table.messages, *messages)))


def _resolve_missing_rows(
    gridded: GriddedTable, zero_fill_mask: np.ndarray, *, is_log: bool
) -> list[str]:
    """Writes 0 in the missing rows of the series in `zero_fill_mask`, and returns messages.

    Raises `InputError` if the missing rows of other series may be zeros.
    """
    table, grid, targets = gridded.table, gridded.grid, gridded.rows.targets
    series = grid.series
    is_missing = ~gridded.has_row & (np.arange(len(series)) <= grid.last[series])
    if zero_fill_mask.any():
        fill_mask = is_missing & zero_fill_mask[series] & ~grid.skipped_mask
        gridded.values.loc[fill_mask, targets] = 0.0
        count = format_count(fill_mask.sum(), "step with no row is", "steps with no row are")
        return [f"{count} read as 0."] * bool(fill_mask.any())
    if gridded.time_reference.options.missing or is_log:
        return []
    for name in targets:
        is_dash = numbers.find_dashes(table, name)
        gap_mask = is_missing.copy()
        if is_dash.any():
            gap_mask[grid.rows[is_dash[gridded.rows.times.index].to_numpy()]] = True
        values = gridded.values[name].to_numpy()
        missing_rows.reject_implicit_zeros(
            table, name, values, series, gap_mask, int(is_dash.sum())
        )
    return []
