"""Merges the rows that fall on one step."""

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.parsed_rows import ParsedRows
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.zones import to_microseconds

_MIN_COINCIDENCE_PROBABILITY = 0.05  # Above this, identical rows may be separate transactions.


def merge_duplicate_rows(
    rows: ParsedRows, steps: np.ndarray, table: Table, aggregation: str | None
) -> pd.DataFrame:
    """Returns one row of values per step. Rows that differ need `aggregation`: sum or mean."""
    if (np.diff(steps) > 0).all():
        return rows.values.set_axis(steps)
    by_step = rows.values.groupby(steps)
    if aggregation in ("sum", "mean"):
        values = by_step.mean()
        if aggregation == "sum":
            values[rows.targets] = by_step[rows.targets].sum(min_count=1)
        categories = [name for name, levels in rows.levels.items() if levels]
        values[categories] = by_step[categories].last()
        return values
    conflicts = (by_step.max() > by_step.min()).any(axis=1)
    if conflicts.any():
        conflicting_times = rows.times[steps == conflicts.idxmax()]
        first_row, last_row = map(table.get_row_number, conflicting_times.index[[0, -1]])
        raise InputError(
            f"{table.name}: rows {first_row} and {last_row} "
            f"give different values for {format_date(conflicting_times.iloc[0], rows.kind)}. Set "
            f"{format_option('duplicates')} to sum or mean to merge them, or to consecutive to "
            "keep them as successive steps. If they are different series, set "
            f"{format_option('id_col')}; if the clocks changed, set {format_option('timezone')}."
        )
    return by_step.first()


def is_count_log(rows: ParsedRows) -> bool:
    """Returns whether all targets of `rows` are 1 and the row count varies between dates."""
    if not (rows.values[rows.targets].iloc[0] == 1).all():
        return False
    values = rows.values[rows.targets].to_numpy()[rows.observed_mask]
    return bool((values == 1).all()) and np.ptp(_count_rows_per_date(rows)) > 0


def reject_ambiguous_duplicates(rows: ParsedRows, table: Table) -> None:
    """Raises `InputError` if identical `rows` may be either separate transactions or copies."""
    is_duplicate = rows.find_repeats(to_microseconds(rows.times))
    if not is_duplicate.any() or np.ptp(_count_rows_per_date(rows)) == 0:
        return
    values = rows.values[rows.targets[0]].to_numpy()
    is_duplicate &= np.append(False, values[1:] == values[:-1])
    if not is_duplicate.any() or (values[is_duplicate] == 0).any():
        return
    # How often a series' other rows have the value that a repeated row has.
    frame = pd.DataFrame({"series": rows.series, "value": values, "single": ~is_duplicate})
    equal_value_counts, row_counts = (
        frame.groupby(keys)["single"].transform("sum")[is_duplicate] - 1
        for keys in (["series", "value"], ["series"])
    )
    if (
        np.prod((equal_value_counts / row_counts.clip(lower=1)).to_numpy())
        > _MIN_COINCIDENCE_PROBABILITY
    ):
        row = table.get_row_number(rows.times.index[is_duplicate][0])
        raise InputError(
            f"{table.name}: row {row} repeats another. Set {format_option('duplicates')} to sum if "
            "such rows are separate orders, or to mean if they are copies."
        )


def format_date(time: pd.Timestamp, kind: str = "date") -> str:
    """Returns `time` for a message: as a date, or as a step number if `kind` is `step`."""
    return f"step {time.timestamp():.0f}" if kind == "step" else str(time).removesuffix(" 00:00:00")


def _count_rows_per_date(rows: ParsedRows) -> np.ndarray:
    return np.bincount(np.cumsum(~rows.find_repeats(to_microseconds(rows.times))) - 1)
