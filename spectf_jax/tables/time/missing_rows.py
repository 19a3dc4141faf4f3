"""Decides whether missing rows are omitted zeros or unknown values."""

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.parsed_rows import ParsedRows
from spectf_jax.tables.table import Table

_MAX_SPARSE_ROW_COUNT = 3  # Rows per step, at the low quantile, of a sparse series.
_LOW_QUANTILE_LEVEL = 0.1
_MIN_GAP_COUNT = 10
_MIN_COUNT_GAP_FRACTION, _MIN_GAP_FRACTION = 0.02, 0.25  # Of a series' steps.
_MAX_SMALL_COUNT = 2
_MAX_ZERO_FRACTION = 0.01
_MIN_SERIES_FRACTION = 0.1


def find_sparse_series(rows: ParsedRows, steps: np.ndarray) -> np.ndarray:
    """Returns which series have so few `rows` per step that a step with no row means 0."""
    is_first_row = ~rows.find_repeats(steps)
    row_counts = pd.Series(np.bincount(np.cumsum(is_first_row) - 1))
    return (
        row_counts.groupby(rows.series[is_first_row]).quantile(_LOW_QUANTILE_LEVEL)
        <= _MAX_SPARSE_ROW_COUNT
    ).to_numpy()


def reject_implicit_zeros(
    table: Table,
    column: str,
    values: np.ndarray,
    series_indices: np.ndarray,
    gap_mask: np.ndarray,
    dash_count: int,
) -> None:
    """Raises `InputError` if a target has gaps where zeros are expected, but almost no zeros.

    Args:
        table: The source table.
        column: The target's name.
        values: The target on the grid.
        series_indices: The series of each grid row.
        gap_mask: Which grid rows of the history are missing or a dash.
        dash_count: The number of cells that are a dash.
    """
    observed_mask = ~np.isnan(values)
    if gap_mask.sum() < _MIN_GAP_COUNT or (values[observed_mask] <= 0).mean() > _MAX_ZERO_FRACTION:
        return
    grouped_values = pd.Series(values[observed_mask]).groupby(series_indices[observed_mask])
    row_counts, low_quantiles = grouped_values.size(), grouped_values.quantile(_LOW_QUANTILE_LEVEL)
    gap_counts = np.bincount(series_indices, gap_mask)[row_counts.index]
    gap_fractions = gap_counts / (gap_counts + row_counts)
    is_count = (values[observed_mask] % 1 == 0).all() & (low_quantiles <= _MAX_SMALL_COUNT)
    mean_absolute_difference = (
        grouped_values.diff().abs().groupby(series_indices[observed_mask]).mean()
    )
    # Near zero means within three mean absolute differences of it, or constant, or with dashes.
    is_near_zero = (
        (low_quantiles <= 3 * mean_absolute_difference)
        | (grouped_values.nunique() == 1)
        | (dash_count >= gap_mask.sum() / 2)
    )
    is_ambiguous = ((gap_fractions >= _MIN_COUNT_GAP_FRACTION) & is_count) | (
        (gap_fractions >= _MIN_GAP_FRACTION) & is_near_zero
    )
    if is_ambiguous.mean() >= _MIN_SERIES_FRACTION:
        description = "are a dash" if dash_count >= gap_mask.sum() / 2 else "have no row"
        raise InputError(
            f"{table.name}: {gap_mask.sum():,} steps of {column!r} {description}, and almost none "
            "is 0. "
            f"Set {format_option('missing')} to zero if they are zeros, or to unknown if not."
        )
