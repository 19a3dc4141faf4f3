"""Infers a series' frequency and its regularly closed slots from its dates."""

import dataclasses

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.time import clock_drift, open_days
from spectf_jax.tables.time.frequency import (
    DAY,
    HOUR,
    MONDAY_TO_FRIDAY,
    Frequency,
    format_mask,
    parse_mask,
)
from spectf_jax.tables.time.zones import localize_times, to_microseconds, to_wall_clock

_MIN_MONTH_DAYS = 28
_HALF_MONTH_DAYS = range(13, 19)
_MAX_CLOSED_FRACTION = 0.1  # Of an open slot's row count, for a slot to count as closed.
# An empty slot is closed after this many cycles: fewer if the other slots are dense.
_MIN_SPARSE_CYCLES, _MIN_DENSE_CYCLES, _MIN_DENSITY = 8, 3, 0.7
_MIN_EVEN_FRACTION = 0.8  # Of gaps that are multiples of the step, for even spacing.
_MIN_SLOT_SECONDS = 60
_MAX_FRACTIONAL_STEP = 10 * clock_drift.MICROSECONDS_PER_SECOND
_MIN_SEASON_DENSITY = 0.5  # Of the steps in the open seasons that have a row.


def infer_frequency(
    times: pd.Series, series: np.ndarray, *, is_step_indexed: bool = False
) -> Frequency:
    """Returns the most common spacing of `times`, which are sorted within each of `series`."""
    is_same_series = series[1:] == series[:-1]

    def infer_step_size(unit: str) -> int:
        gaps = np.diff(Frequency(unit, 1, wall_clock=False).count_units(times))[is_same_series]
        counts = pd.Series(gaps[gaps > 0]).value_counts().sort_index()
        if counts.empty:
            raise InputError(f"One date gives no frequency. Set {format_option('freq')}.")
        # Where many rows are missing, the commonest gap may be a multiple of the step.
        divides = (counts.idxmax() % counts.index == 0) & (counts >= counts.max() / 4)
        return int(counts.index[divides][0])

    if is_step_indexed:
        return Frequency("step", infer_step_size("step"))
    dates = times.drop_duplicates()
    if (to_microseconds(dates) % clock_drift.MICROSECONDS_PER_SECOND).any():
        gaps = compute_gaps(times, series)
        if gaps.size and np.median(gaps) < _MAX_FRACTIONAL_STEP:
            return Frequency.from_microseconds(
                clock_drift.estimate_step(gaps) or round(np.median(gaps))
            )
    at_midnight = (
        (dates.dt.hour == 0).all() and (dates.dt.minute == 0).all() and (dates.dt.second == 0).all()
    )
    if not at_midnight and (seconds := infer_step_size("second")) < DAY - HOUR:
        return Frequency("second", seconds)
    days = infer_step_size("day")
    is_weekly = days % 7 == 0 and dates.dt.day_of_week.nunique() == 1 and dates.dt.day.nunique() > 1
    # Steps of 30 days drift through the month, which month ends and first weekdays never do.
    drifts = days == 30 and dates.dt.day.nunique() > 15
    if days >= _MIN_MONTH_DAYS and not (is_weekly or drifts):
        return Frequency("month", infer_step_size("month"))
    if days in _HALF_MONTH_DAYS and not is_weekly and _infer_month_days(dates):
        return Frequency("half-month", 1)
    return Frequency("day", days)


def compute_gaps(times: pd.Series, series: np.ndarray) -> np.ndarray:
    """Returns the positive differences of `times` within each of `series`, in microseconds."""
    gaps = np.diff(to_microseconds(times))
    return gaps[(gaps > 0) & (series[1:] == series[:-1])]


def refine_uneven_frequency(
    frequency: Frequency, times: pd.Series, series: np.ndarray
) -> Frequency:
    """Returns a finer frequency if `times` use fixed slots of it, such as two days a week."""
    if frequency.unit not in ("second", "day") or frequency.count == 1:
        return frequency
    gaps = np.diff(frequency.count_units(times))[series[1:] == series[:-1]]
    if (gaps[gaps > 0] % frequency.count == 0).mean() > _MIN_EVEN_FRACTION:
        return frequency
    dates = times.drop_duplicates()
    finer_frequency = Frequency(frequency.unit, int(np.gcd.reduce(gaps)))
    slotted_frequency = infer_calendar(finer_frequency, dates, detect_closed_slots=True)
    step_count = np.ptp(slotted_frequency.count_open_units(dates)) / slotted_frequency.count + 1
    return (
        finer_frequency
        if slotted_frequency.open_slots and len(dates) > _MIN_DENSITY * step_count
        else frequency
    )


def infer_calendar(
    frequency: Frequency, dates: pd.Series, *, detect_closed_slots: bool
) -> Frequency:
    """Returns `frequency` with the clock type, month days and closed slots of `dates`."""
    if frequency.unit == "half-month":
        return dataclasses.replace(
            frequency, month_days=_infer_month_days(dates) or frequency.month_days
        )
    if frequency.unit == "second":
        frequency = dataclasses.replace(
            frequency, wall_clock=_is_wall_clock_aligned(frequency, dates)
        )
    if detect_closed_slots and not frequency.open_slots:
        return dataclasses.replace(frequency, open_slots=_infer_open_slots(frequency, dates))
    return frequency


def infer_season(
    frequency: Frequency, times: pd.Series, series: np.ndarray, dates: pd.Series
) -> Frequency:
    """Returns `frequency` with the `open_days` of `times`, whose unique values are `dates`."""
    units_per_week = {"second": 7 * DAY, "day": 7}.get(frequency.unit, 0)
    if not units_per_week or units_per_week % frequency.count:
        return frequency
    slots = frequency.count_slots(frequency.count_units(dates))
    slot_days = frequency.compute_slot_days(slots)
    days = slot_days if frequency.is_subdaily else to_wall_clock(dates).astype("datetime64[D]")
    is_open = open_days.infer_open_days(np.unique(days))
    if is_open.all():
        return frequency
    # Short series that start and end within one season, such as storms, never close.
    is_closure = open_days.has_long_gap(to_wall_clock(times).astype("datetime64[D]"))
    if np.isin(series, series[1:][is_closure & (series[1:] == series[:-1])]).mean() < 0.5:
        return frequency
    slot_indices = open_days.compute_day_of_year(slot_days)
    in_season = is_open[open_days.compute_day_of_year(days)]
    is_open = np.roll(is_open, int(np.median((slot_days - days).view(np.int64))))
    is_open[slot_indices[in_season]] = True
    seasonal = dataclasses.replace(frequency, open_days=format_mask(is_open))
    steps = np.unique(seasonal.count_slots(seasonal.count_open_units(dates[in_season])))
    return seasonal if len(steps) >= _MIN_SEASON_DENSITY * (np.ptp(steps) + 1) else frequency


def apply_season(frequency: Frequency, mask: str, dates: pd.Series) -> Frequency:
    """Returns `frequency` with a fitted model's open days `mask`, extended to contain `dates`."""
    if not mask:
        return frequency
    days = frequency.compute_slot_days(frequency.count_slots(frequency.count_units(dates)))
    is_open, indices = parse_mask(mask), open_days.compute_day_of_year(days)
    if not is_open[indices].all():
        is_open[indices] = True
        is_open = open_days.fill_short_closures(is_open)
    return dataclasses.replace(frequency, open_days=format_mask(is_open))


def is_in_repeated_hour(times: pd.Series) -> np.ndarray:
    """Returns which of `times` are in the second occurrence of an hour, as daylight saving ends."""
    first_pass = localize_times(times.dt.tz_localize(None), times.dt.tz, is_dst=True)
    return to_microseconds(first_pass) != to_microseconds(times)


def _infer_month_days(dates: pd.Series) -> tuple[int, int] | None:
    counts = dates.dt.day.mask(dates.dt.is_month_end, 31).value_counts()
    days = sorted(counts.index[:2].tolist())
    is_regular = counts.iloc[:2].sum() > 0.6 * len(dates)
    return (days[0], days[1]) if is_regular and days[-1] - days[0] in _HALF_MONTH_DAYS else None


def _is_wall_clock_aligned(frequency: Frequency, dates: pd.Series) -> bool:
    if not dates.dt.tz:
        return True
    # Under two days show no daily shape. Inside a repeated hour, the wall clock has no next step.
    if (
        dates.max() - dates.min() < pd.Timedelta(2, "D")
        or is_in_repeated_hour(dates.nlargest(1)).any()
    ):
        return False
    wall_clock_count, elapsed_count = (
        pd.Series(timestamps // 1_000_000 % frequency.count).value_counts().iloc[0]
        for timestamps in (to_wall_clock(dates).view(np.int64), to_microseconds(dates))
    )
    return bool(wall_clock_count >= elapsed_count)


def _infer_open_slots(frequency: Frequency, dates: pd.Series) -> str:
    """Returns `Frequency.open_slots` for `dates`: by weekday, by time of day, then by both."""
    slots = np.sort(frequency.count_slots(frequency.count_units(dates)))
    slots = slots[np.append(True, np.diff(slots) > 0)]  # Faster than np.unique, which hashes.
    unit, count = frequency.unit, frequency.count
    if (unit, count) == ("month", 1):
        is_open = _find_open_cycle_slots(slots, 12)
    elif (unit, count) == ("day", 1):
        is_open = _find_open_weekdays(slots)
    elif unit == "second" and count >= _MIN_SLOT_SECONDS and DAY % count == 0:
        day = DAY // count
        is_open = np.outer(
            _find_open_weekdays(np.unique(slots // day)), _find_open_cycle_slots(slots, day)
        )
        is_open = is_open.ravel() & _find_open_cycle_slots(slots, 7 * day, ignore_outliers=False)
    else:
        return ""
    return "" if is_open.sum() < 2 else format_mask(is_open)


def _find_open_weekdays(days: np.ndarray) -> np.ndarray:
    if np.ptp(days) >= 7 and set(days % 7) == set(range(5)):
        return parse_mask(MONDAY_TO_FRIDAY)
    return _find_open_cycle_slots(days, 7)


def _find_open_cycle_slots(
    slots: np.ndarray, length: int, *, ignore_outliers: bool = True
) -> np.ndarray:
    """Returns which indices in a cycle of `length` regularly occur among the unique `slots`."""
    counts = np.bincount(slots % length, minlength=length)
    median_count = np.median(counts[slots % length])
    is_dense = median_count >= _MIN_DENSITY * len(np.unique(slots // length))
    if median_count < (_MIN_DENSE_CYCLES if is_dense else _MIN_SPARSE_CYCLES):
        return np.ones(length, bool)
    if not (ignore_outliers and is_dense and median_count >= _MIN_SPARSE_CYCLES):
        return counts > 0
    # A slot with rows in both of the last two cycles has just been opened.
    recent_counts = np.bincount(slots[slots > slots[-1] - 2 * length] % length, minlength=length)
    return (counts > max(_MAX_CLOSED_FRACTION * median_count, 1)) | (recent_counts == 2)
