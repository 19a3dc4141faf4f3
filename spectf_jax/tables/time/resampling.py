"""Assigns the rows of a transaction log, such as one of orders, to calendar periods."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.errors import DataWarning
from spectf_jax.tables.parsed_rows import ParsedRows
from spectf_jax.tables.time.dates import MICROSECOND
from spectf_jax.tables.time.duplicates import format_date
from spectf_jax.tables.time.frequency import DAY, Frequency
from spectf_jax.tables.time.zones import localize_times, to_microseconds, to_wall_clock

_MIN_ALIGNED_FRACTION = 0.8  # Of dates with the same phase, for rows to be on a grid.
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


class ResampledRows(NamedTuple):
    """Rows dated by their periods, whether such a date is the `start` or `end`, and messages."""

    rows: ParsedRows
    dates_mark: str
    messages: list[str]


def is_on_grid(rows: ParsedRows, frequency: Frequency) -> bool:
    """Returns whether the dates of `rows` label steps of `frequency`, not instants in them."""
    continuous_frequency = frequency.remove_closures()
    units = continuous_frequency.count_units(rows.times)
    is_unique = ~rows.find_repeats(to_microseconds(rows.times))
    if (
        ~rows.find_repeats(units // continuous_frequency.count)
    ).sum() < _MIN_ALIGNED_FRACTION * is_unique.sum():
        return False
    times = rows.times[is_unique]
    phases = pd.DataFrame(
        {"series": rows.series[is_unique], "unit": units[is_unique] % continuous_frequency.count}
    )
    if continuous_frequency.unit == "month":
        # The first or last days of a month are one phase, as weekends shift them.
        day = times.dt.day.to_numpy()
        phases["day"] = np.where(day <= 4, 1, np.where(day >= 26, 31, day))
    elif continuous_frequency.unit == "half-month":
        return bool(
            times.dt.day.mask(times.dt.is_month_end, 31)
            .isin(continuous_frequency.month_days)
            .mean()
            >= _MIN_ALIGNED_FRACTION
        )
    elif not continuous_frequency.is_subdaily:
        phases["time"] = times.dt.hour.to_numpy()
    return bool(
        phases.value_counts().groupby("series").max().sum() >= _MIN_ALIGNED_FRACTION * len(phases)
    )


def resample_rows(
    rows: ParsedRows, frequency: Frequency, alias: str, dates_mark: str | None
) -> ResampledRows:
    """Returns `rows` dated by calendar period, without incomplete first and last periods.

    Args:
        rows: The transaction log.
        frequency: The length of a period.
        alias: Its pandas-style alias, which may set the label's weekday or side.
        dates_mark: The side of a period that labels it, which overrides `alias`.
    """
    alias, _, weekday = alias.lower().partition("-")
    is_weekly = frequency.unit == "day" and frequency.count > 1
    label_side = dates_mark or ("end" if is_weekly or alias.endswith("e") else "start")
    offset = 0
    if weekday in _WEEKDAYS:
        offset = _WEEKDAYS.index(weekday) + (label_side == "end")
    first, stop = _compute_period_bounds(rows.times, frequency, offset)
    labels = first
    if label_side == "end":
        labels = (
            stop
            if frequency.is_subdaily
            else _localize_like(rows.times, to_wall_clock(stop - MICROSECOND), "D")
        )
    observed = rows.observed_mask
    messages: list[str] = []
    # Times are floored to days, unless the periods are days or shorter.
    is_daily_or_finer = frequency.is_subdaily or frequency == Frequency("day", 1)
    timestamps = to_wall_clock(rows.times).astype(
        "datetime64[us]" if is_daily_or_finer else "datetime64[D]"
    )
    margins = pd.DataFrame(
        {"first": timestamps - to_wall_clock(first), "last": to_wall_clock(stop) - timestamps}
    )
    margins = margins[observed].groupby(to_microseconds(first)[observed]).min()
    rows, mask = rows.replace_times(labels), np.ones(len(labels), bool)
    for side, index in (("first", 0), ("last", -1)):
        other_margins = margins[side].drop(margins.index[index])
        if other_margins.empty or margins[side].iloc[index] <= _estimate_max_margin(other_margins):
            continue
        is_partial = to_microseconds(first) == margins.index[index]
        date = format_date(labels[is_partial].iloc[0], rows.kind)
        messages.append(DataWarning(f"The {side} period, {date}, is incomplete and is dropped."))
        if side == "first":
            mask = to_microseconds(first) > margins.index[0]
        else:
            rows = rows.clear_values(is_partial, rows.targets)  # Keeps the future covariates.
    return ResampledRows(rows.select_rows(mask), label_side, messages)


def _estimate_max_margin(margins: pd.Series) -> pd.Timedelta:
    """Returns the 95th percentile of `margins`, the distances from period edges to rows."""
    return margins.quantile(0.95, interpolation="higher")


def _compute_period_bounds(
    times: pd.Series, frequency: Frequency, offset: int
) -> tuple[pd.Series, pd.Series]:
    """Returns the start of the period of each of `times`, and the start of the next period."""
    count, local_times = frequency.count, to_wall_clock(times)
    if frequency.is_subdaily:
        duration = count * frequency.unit_duration
        elapsed = local_times.view("timedelta64[us]") % duration
        if DAY % count or duration <= np.timedelta64(1, "h") or not times.dt.tz:
            return times - elapsed, times - elapsed + duration
        edges = [local_times - elapsed, local_times - elapsed + duration]
    elif frequency.unit == "day":
        elapsed = (frequency.count_units(times) - offset) % count
        start = local_times.astype("datetime64[D]") - elapsed.astype("timedelta64[D]")
        edges = [start, start + np.timedelta64(count, "D")]
    elif frequency.unit == "month":
        start = (frequency.count_units(times) // count * count).astype("datetime64[M]")
        edges = [start, start + np.timedelta64(count, "M")]
    else:
        month, is_second_half = (
            local_times.astype("datetime64[M]"),
            times.dt.day.to_numpy() >= frequency.month_days[1],
        )
        middle = month.astype("datetime64[D]") + np.timedelta64(frequency.month_days[1] - 1, "D")
        next_month = month + np.timedelta64(1, "M")
        edges = [
            np.where(is_second_half, middle, month),
            np.where(is_second_half, next_month, middle),
        ]
    return _localize_like(times, edges[0]), _localize_like(times, edges[1])


def _localize_like(times: pd.Series, local_times: np.ndarray, unit: str = "us") -> pd.Series:
    floored = local_times.astype(f"datetime64[{unit}]").astype("datetime64[us]")
    return localize_times(pd.Series(floored, times.index), times.dt.tz, is_dst=True)
