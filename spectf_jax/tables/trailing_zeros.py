"""Detects final zeros that may be placeholders for values that are not yet known."""

from collections.abc import Callable

import numpy as np

from spectf_jax.errors import DataWarning, format_count, format_option

_MIN_EARLIER_VALUES = 10
_MAX_ZERO_FRACTION = 0.01  # Of the earlier values.
_MAX_NAMED_SERIES = 5


def describe_trailing_zeros(
    values: np.ndarray,
    starts: np.ndarray,
    format_series: Callable[[int], str],
    format_row: Callable[[int], str],
) -> list[str]:
    """Returns a warning if any series ends in zeros, but hardly has one before.

    Args:
        values: The concatenated series, with NaN where the table has no value.
        starts: The first index of each series in `values`, and then their length.
        format_series: Returns the name of a series index.
        format_row: Returns the date of an index in `values`.
    """
    zero_rows = np.flatnonzero(values == 0)
    if not zero_rows.size:
        return []
    nonzero_rows = np.append(-1, np.flatnonzero(np.abs(values) > 0))
    nonzero_bounds, zero_bounds = (
        np.searchsorted(rows, starts) for rows in (nonzero_rows, zero_rows)
    )
    run_starts = np.searchsorted(zero_rows, nonzero_rows[nonzero_bounds[1:] - 1])
    run_lengths, earlier_zero_counts = zero_bounds[1:] - run_starts, run_starts - zero_bounds[:-1]
    nonzero_counts = np.diff(nonzero_bounds)
    series_indices = np.flatnonzero(
        (nonzero_counts >= _MIN_EARLIER_VALUES)
        & (earlier_zero_counts <= _MAX_ZERO_FRACTION * nonzero_counts)
        & (run_lengths > earlier_zero_counts)
    )
    if not series_indices.size:
        return []
    runs = "; ".join(
        f"{format_series(index)} has {format_count(run_lengths[index], 'zero')} from "
        f"{format_row(zero_rows[run_starts[index]])}"
        for index in series_indices[:_MAX_NAMED_SERIES]
    )
    count = format_count(len(series_indices), "series ends", "series end")
    return [
        DataWarning(
            f"{count} in zeros after hardly ever being 0, and the forecast follows them: {runs}. "
            "If they are placeholders for missing values, delete those rows, empty their cells, or "
            f"list their dates with 'exclude' in {format_option('adjustments')}."
        )
    ]
