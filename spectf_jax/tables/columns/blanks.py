"""Decides whether a numeric covariate's blank cells are zeros or missing measurements."""

import re

import numpy as np
import pandas as pd

_ACTIVITY_NAME = re.compile(r"(?i)discount|promo|mark_?down|rebate|coupon|campaign|spend")
_MEASUREMENT_NAME = re.compile(r"(?i)price|cost|temp|humid|pressure|index|(?<![a-z])rate")
_MIN_BLANK_FRACTION = 0.5
# A measurement's minimum is many ranges away from zero, or it changes little across its gaps.
_MAX_RANGES_FROM_ZERO = 5
_MIN_CHANGE_IN_DEVIATIONS = 0.5

# For each covariate, whether a blank cell is 0, or None if it had no blank cell to decide by.
BlankRules = tuple[bool | None, ...]


def is_blank_zero(name: str, values: np.ndarray, series_indices: np.ndarray) -> bool | None:
    """Returns whether a covariate is left blank when nothing is on, as a flag or a discount is.

    The result is None if `values` has no blank.

    Args:
        name: The column's name.
        values: Its values on the rows that have a target, sorted by series and date. NaN is blank.
        series_indices: The series of each value.
    """
    is_blank = np.isnan(values)
    if not is_blank.any():
        return None
    filled = values[~is_blank]
    blank_count, zero_count = is_blank.sum(), (filled == 0).sum()
    if filled.size and np.isin(filled, (0, 1)).all():
        # A flag that is usually 1, and whose zeros are written out, has real gaps.
        return not blank_count < zero_count < filled.sum()
    if _ACTIVITY_NAME.search(name):
        return True
    if _MEASUREMENT_NAME.search(name) or is_blank.mean() < _MIN_BLANK_FRACTION:
        return False
    is_active = ~is_blank & (values != 0)
    if np.unique(values[is_active]).size <= 1:
        return True
    return not _is_measurement(values[is_active], np.flatnonzero(is_active), series_indices)


def _is_measurement(values: np.ndarray, rows: np.ndarray, series_indices: np.ndarray) -> bool:
    """Returns whether the nonzero `values` on `rows` sample a quantity that persists in between."""
    has_both_signs = values.min() < 0 < values.max()
    if has_both_signs or np.abs(values).min() > _MAX_RANGES_FROM_ZERO * np.ptp(values):
        return True
    series_indices = series_indices[rows]
    crosses_gap = (np.diff(rows) > 1) & (np.diff(series_indices) == 0)
    deviations = values - pd.Series(values).groupby(series_indices).transform("mean").to_numpy()
    if not crosses_gap.any():  # A single run: recording began late, or one constant offer.
        return not np.allclose(deviations, 0)
    compute_mean_difference = np.abs(np.diff(values)[crosses_gap]).mean()
    return bool(compute_mean_difference < _MIN_CHANGE_IN_DEVIATIONS * deviations.std() - 1e-9)
