"""Masks of the days of the year on which a seasonal series has rows."""

import numpy as np

YEAR_DAYS = 365
CYCLE_DAYS = 146_097  # Dates and weekdays repeat every 400 years.
FEBRUARY_28 = 58
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_MIN_CLOSED_DAYS = 28
_MAX_EDGE_DISTANCE_DAYS = 7
_MAX_OUTLIER_FRACTION = 0.05  # Of the days that have rows.


def compute_day_of_year(days: np.ndarray) -> np.ndarray:
    """Returns the index of each of `days` in a year of 365 days. 29 February counts as the 28th."""
    months = days.astype("datetime64[M]")
    month_indices = months.view(np.int64) % 12
    indices = _MONTH_STARTS[month_indices] + (days - months).view(np.int64)
    return np.minimum(indices, _MONTH_STARTS[month_indices + 1] - 1)


def has_long_gap(days: np.ndarray) -> np.ndarray:
    """Returns which differences between consecutive `days` are long enough for a closed season."""
    return np.diff(days).view(np.int64) > _MIN_CLOSED_DAYS


def infer_open_days(days: np.ndarray) -> np.ndarray:
    """Returns the mask of the open days of the year, from the sorted unique `days` with rows.

    All days are open unless a closure recurs. One gap alone may be an outage, so it counts only if
    the history also starts on the date of its reopening and ends on the date of its closing.
    """
    all_open = np.ones(YEAR_DAYS, bool)
    gap_indices = np.flatnonzero(has_long_gap(days))
    if not gap_indices.size:
        return all_open
    indices = compute_day_of_year(days)
    earlier_indices = indices[: gap_indices[-1] + 1]
    if _measure_distance(earlier_indices, indices[-1]).min() > _MIN_CLOSED_DAYS:
        return all_open  # The series now runs in what was the closed season.
    is_open = fill_short_closures(np.bincount(indices, minlength=YEAR_DAYS) > 0)
    for run in _find_runs(is_open):
        run_days = days[np.isin(indices, run)]
        is_outlier = len(run_days) < _MAX_OUTLIER_FRACTION * len(days)
        if is_outlier and not has_long_gap(run_days).any():
            is_open[run] = False
    in_season = is_open[indices]
    days, indices = days[in_season], indices[in_season]
    if not len(days):
        return all_open
    spanned_counts = np.bincount(
        compute_day_of_year(np.arange(days[0], days[-1])), minlength=YEAR_DAYS
    )
    gaps = np.diff(days).view(np.int64)
    # Rows for weekdays or weeks miss the first and last days of their months.
    max_padding = int(np.quantile(gaps.clip(max=7), 0.85, method="lower")) - 1
    for run in _find_runs(~is_open):
        edge_distances = _measure_distance(indices[[0, -1]], run[[-1, 0]])
        min_count = 1 if edge_distances.max() <= _MAX_EDGE_DISTANCE_DAYS else 2
        if spanned_counts[run].min() < min_count:
            is_open[run] = True
            continue
        leading_count = _MONTH_STARTS[np.searchsorted(_MONTH_STARTS, run[0])] - run[0]
        trailing_count = run[-1] + 1 - _MONTH_STARTS[run[-1] + 1 >= _MONTH_STARTS][-1]
        is_open[run[:leading_count]] |= leading_count <= max_padding
        is_open[run[::-1][:trailing_count]] |= trailing_count <= max_padding
    return is_open


def fill_short_closures(is_open: np.ndarray) -> np.ndarray:
    """Returns the mask `is_open` without the closures that are too short for a season."""
    is_open = is_open.copy()
    for run in _find_runs(~is_open):
        is_open[run] = len(run) < _MIN_CLOSED_DAYS
    return is_open


def _find_runs(mask: np.ndarray) -> list[np.ndarray]:
    """Returns the indices of each run of true values in the circular `mask`."""
    indices = np.roll(np.arange(len(mask)), -int(mask.argmin()))
    runs = np.split(indices, np.flatnonzero(np.diff(mask[indices])) + 1)
    return [run for run in runs if mask[run[0]]]


def _measure_distance(indices: np.ndarray, other_indices: np.ndarray) -> np.ndarray:
    differences = np.abs(indices - other_indices)
    return np.minimum(differences, YEAR_DAYS - differences)
