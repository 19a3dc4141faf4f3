"""Formats durations, dates, amounts and lists for the page."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from spectf_jax.data.dated_text import UNDATED
from spectf_jax.data.panel import Panel
from spectf_jax.tables.time.clock_drift import MICROSECONDS_PER_SECOND
from spectf_jax.tables.time.frequency import MONDAY_TO_FRIDAY, Frequency

_SIGNIFICANT_DIGITS = 3
_MAX_TEXT_LENGTH = 200
_OPEN_END = np.datetime64("9999-01-01", "us").astype(np.int64)
_WEEK_PREFIXES = {"start": "week starting ", "end": "week ending ", None: ""}


def format_duration(frequency: Frequency, step_count: int) -> str:
    """Returns the duration of `step_count` steps, such as `8 weeks`, or `week` for one."""
    count, unit = step_count, "step"
    if frequency.unit == "day" and frequency.open_slots:
        unit = "working day" if frequency.open_slots == MONDAY_TO_FRIDAY else "open day"
    elif frequency.unit != "step":
        size, unit = str(frequency).partition(",")[0].split()
        count *= int(size)
        unit = "open " * bool(frequency.open_slots) + unit.rstrip("s")
    return unit if count == 1 else f"{count:,} {unit}s"


def format_horizon(frequency: Frequency, step_count: int) -> str:
    """Returns a phrase such as `the next 8 weeks` or `the next day`."""
    return f"the next {format_duration(frequency, step_count)}"


def format_step(panel: Panel, label: Any) -> str:
    """Returns the period that `label` stands for, at the resolution of `panel.frequency`."""
    frequency = panel.frequency
    if frequency.unit == "step":
        return f"step {label}"
    if frequency.unit == "month":
        return f"{label:%b %Y}"
    if frequency.is_subdaily:
        return _format_time(label)
    if (frequency.unit, frequency.count) == ("day", 7):
        return _WEEK_PREFIXES[panel.dates_mark] + _format_day(label)
    return f"{label:%a} " * ((frequency.unit, frequency.count) == ("day", 1)) + _format_day(label)


def format_interval(panel: Panel, first: int, last: int) -> str:
    """Returns the dates of an event or an adjustment, from its inclusive bounds in microseconds."""
    has_start, has_end = first != UNDATED, last < _OPEN_END
    bounds = np.array([first * has_start, last * has_end])
    if panel.frequency.unit == "step":
        start, end = (f"step {step}" for step in bounds // MICROSECONDS_PER_SECOND)
    else:
        times = pd.DatetimeIndex(bounds.astype("datetime64[us]"))
        if zone := panel.times.dt.tz:
            times = times.tz_localize("UTC").tz_convert(zone)
        ends_day = times[1].time() == datetime.time.max or (
            times[1].time() == datetime.time.min and not panel.frequency.is_subdaily
        )
        if (not has_start or times[0].time() == datetime.time.min) and (not has_end or ends_day):
            start, end = map(_format_day, times)
        else:  # An exclusive end time is stored as the microsecond before it.
            tick = pd.Timedelta(microseconds=int(times[1].microsecond % 1000 == 999))
            start, end = _format_time(times[0]), _format_time(times[1] + tick)
    if not has_end:
        return f"from {start}" if has_start else "at all times"
    if not has_start:
        return f"until {end}"
    return start if start == end else f"{start} to {end}"


def format_intervals(panel: Panel, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Returns `format_interval` of each pair of `first` and `last`."""
    pairs, indices = np.unique(np.stack([first, last], axis=1), axis=0, return_inverse=True)
    texts = [format_interval(panel, *pair) for pair in pairs.tolist()]
    return np.array(texts, object)[indices.ravel()]


def format_amount(value: float, *, signed: bool = False) -> str:
    """Returns `value` with three significant digits, or with all its integer digits."""
    if not value:
        return "0"
    exponent = math.floor(math.log10(abs(value))) if math.isfinite(value) else 0
    return f"{value:{'+' * signed},.{max(_SIGNIFICANT_DIGITS - 1 - exponent, 0)}f}"


def format_percent(fraction: float) -> str:
    """Returns `fraction` as a percentage, with one decimal if it is under 10%."""
    return f"{fraction:.1%}" if abs(fraction) < 0.0995 else f"{fraction:.0%}"


def format_list(names: Sequence[str], max_count: int) -> str:
    """Returns up to `max_count` of `names`, and the number of the others."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix


def truncate_text(text: str) -> str:
    """Returns `text`, cut to `_MAX_TEXT_LENGTH` characters with an ellipsis."""
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[: _MAX_TEXT_LENGTH - 1]}…"


def _format_day(time: pd.Timestamp) -> str:
    return f"{time.day} {time:%b %Y}"


def _format_time(time: pd.Timestamp) -> str:
    text = f"{time:%H:%M:%S.%f}".removesuffix("000").removesuffix(".000").removesuffix(":00")
    return f"{_format_day(time)} {text}"
