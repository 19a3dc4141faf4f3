"""Resolves the frequency of a table's rows, and the step of each row."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.errors import DataWarning, InputError, format_count, format_option
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.parsed_rows import ParsedRows
from spectf_jax.tables.table import format_names
from spectf_jax.tables.time import clock_drift, frequency_inference, resampling
from spectf_jax.tables.time.duplicates import format_date, is_count_log
from spectf_jax.tables.time.frequency import HOUR, Frequency
from spectf_jax.tables.time.grid import build_irregular_dates_error
from spectf_jax.tables.time.zones import localize_times, to_microseconds

_MIN_LOG_DUPLICATE_FRACTION = 0.05  # Of rows that repeat a date, in a transaction log.
_MIN_REGULAR_FRACTION = 0.1  # Of gaps that equal the step, for timestamps to be regular.
_MIN_EXACT_FRACTION = 0.8  # Of gaps that are multiples of the step, for a clock without jitter.
_MAX_STEP_ERROR = 0.02  # Between an inexact clock's step and that of a fitted model.
_MAX_CLOSED_ROW_FRACTION = 0.1  # Of new dates that may fall in a fitted model's closed slots.


class ResolvedSteps(NamedTuple):
    """Rows that can be mapped to a time grid.

    Attributes:
        rows: The rows in open slots, dated by their periods.
        frequency: The resolved frequency.
        options: The options, including the inferred ones.
        is_log: Whether the rows are transactions or readings, several per step.
        messages: Descriptions of the changes to the rows.
    """

    rows: ParsedRows
    frequency: Frequency
    options: ReadOptions
    is_log: bool
    messages: list[str]


def resolve_steps(
    rows: ParsedRows, options: ReadOptions, expected: Frequency | None
) -> ResolvedSteps:
    """Returns `rows` with their frequency, which must match a fitted model's `expected`."""
    messages: list[str] = []
    if options.duplicates is None and is_count_log(rows):
        options = dataclasses.replace(options, duplicates="sum")
        messages.append("Every value is 1 and dates repeat, so the rows are counted.")
    if rows.kind == "fiscal year" and not options.dates_mark:
        options = dataclasses.replace(options, dates_mark="end")  # It may end before December.
    is_aggregated = options.duplicates in ("sum", "mean")
    frequency = _select_frequency(rows, options, expected, is_aggregated=is_aggregated)
    is_log = (
        is_aggregated
        and rows.find_repeats(to_microseconds(rows.times)).mean() >= _MIN_LOG_DUPLICATE_FRACTION
    )
    if is_aggregated and not resampling.is_on_grid(rows, frequency):
        rows, dates_mark, resampling_messages = resampling.resample_rows(
            rows, frequency, options.freq or "", options.dates_mark
        )
        options, is_log = dataclasses.replace(options, dates_mark=dates_mark), True
        messages += resampling_messages
    dates = rows.times.drop_duplicates()
    frequency = frequency_inference.infer_calendar(
        frequency, dates, detect_closed_slots=options.missing != "zero"
    )
    if is_log and options.freq != "B" and not frequency.is_open(dates).all():
        frequency = dataclasses.replace(frequency, open_slots="")  # Rare orders are still orders.
    if expected:
        frequency = _match_model_frequency(frequency, expected, dates, options)
        frequency = frequency_inference.apply_season(frequency, expected.open_days, dates)
    elif options.missing != "zero":
        seasonal = frequency_inference.infer_season(frequency, rows.times, rows.series, dates)
        if not is_log or seasonal.is_open(dates).all():
            frequency = seasonal
    if frequency.unit == "second" and frequency.wall_clock and frequency.count <= HOUR:
        rows = _clear_repeated_hours(rows, messages)
    is_closed = ~frequency.is_open(rows.times)
    if (is_closed & rows.observed_mask).any():
        closed_times = rows.times[is_closed & rows.observed_mask]
        row_list = ", ".join(
            f"row {row} ({format_date(time)})" for row, time in closed_times.head(5).items()
        )
        messages.append(
            DataWarning(
                f"The step is {frequency}. Left out {format_count(len(closed_times), 'row')} in "
                f"closed slots: {row_list}."
            )
        )
    return ResolvedSteps(
        _drop_empty_series(rows.select_rows(~is_closed), messages),
        frequency,
        options,
        is_log,
        messages,
    )


def _select_frequency(
    rows: ParsedRows, options: ReadOptions, expected: Frequency | None, *, is_aggregated: bool
) -> Frequency:
    if options.freq and rows.kind != "step":
        requested = Frequency.parse(options.freq)
        return frequency_inference.infer_calendar(
            requested, rows.times.drop_duplicates(), detect_closed_slots=False
        )
    if expected and len(rows.times) < 3 * len(rows.keys):
        return expected.remove_closures()
    inferred = frequency_inference.infer_frequency(
        rows.times, rows.series, is_step_indexed=rows.kind == "step"
    )
    if (
        slotted_frequency := frequency_inference.refine_uneven_frequency(
            inferred, rows.times, rows.series
        )
    ) != inferred:
        return slotted_frequency
    if inferred.unit in ("second", "microsecond"):
        gaps = frequency_inference.compute_gaps(rows.times, rows.series)
        step = int(inferred.count * inferred.unit_duration / np.timedelta64(1, "us"))
        if (gaps % step == 0).mean() < _MIN_EXACT_FRACTION and (
            nominal_step := clock_drift.estimate_step(gaps)
        ):
            inferred = Frequency.from_microseconds(nominal_step)
            if (
                expected
                and expected.unit == inferred.unit
                and np.isclose(expected.count, inferred.count, rtol=_MAX_STEP_ERROR)
            ):
                return expected.remove_closures()
            return inferred
        single_step_fraction = np.isclose(gaps, step, rtol=0.1).mean()
        if single_step_fraction >= _MIN_EXACT_FRACTION:
            return inferred
        if single_step_fraction < _MIN_REGULAR_FRACTION:
            if not is_aggregated:
                raise build_irregular_dates_error("the times between rows keep changing", inferred)
            return Frequency("day", 1)
    # An irregular or sparse transaction log is resampled to days.
    by_day = is_aggregated or options.missing == "zero"
    if by_day and inferred.unit != "step" and not resampling.is_on_grid(rows, inferred):
        return Frequency("day", 1)
    return inferred


def _match_model_frequency(
    inferred: Frequency, expected: Frequency, dates: pd.Series, options: ReadOptions
) -> Frequency:
    """Returns `inferred` with the open slots of `expected`, or raises if they conflict."""
    mismatch = f"The model has a step of {expected}, but the series has one of {inferred}."
    if (inferred.unit, inferred.count) != (expected.unit, expected.count):
        raise InputError(f"{mismatch} Fit a new model, or give data at the model's step.")
    with_model_slots = dataclasses.replace(inferred, open_slots=expected.open_slots)
    if (
        inferred.open_slots
        and inferred.seasons == dataclasses.replace(expected, open_days="").seasons
    ):
        return inferred
    if (~with_model_slots.is_open(dates)).mean() > _MAX_CLOSED_ROW_FRACTION:
        raise InputError(f"{mismatch} Fit a new model.")
    if inferred.open_slots and not options.missing:
        raise InputError(
            f"{mismatch} Fit a new model, or set {format_option('missing')} to say what absent "
            "rows are."
        )
    return with_model_slots


def _clear_repeated_hours(rows: ParsedRows, messages: list[str]) -> ParsedRows:
    """Returns `rows` with the second occurrence of a repeated hour cleared and shifted.

    Every day then has the same number of rows.
    """
    if (
        not rows.times.dt.tz
        or not (is_repeated := frequency_inference.is_in_repeated_hour(rows.times)).any()
    ):
        return rows
    local_times = rows.times[is_repeated].dt.tz_localize(None).dt.floor("h") + pd.Timedelta(1, "h")
    times = rows.times.copy()
    times[is_repeated] = localize_times(local_times, times.dt.tz)
    messages.append(
        f"Left out {format_count(is_repeated.sum(), 'row')} in an hour that repeats when the "
        "clocks go back."
    )
    return rows.clear_values(is_repeated, list(rows.values)).replace_times(times)


def _drop_empty_series(rows: ParsedRows, messages: list[str]) -> ParsedRows:
    """Returns `rows` without the series that have no target value."""
    has_values = np.bincount(rows.series, rows.observed_mask) > 0
    if not has_values.any():
        raise InputError("No value is left to forecast from.")
    if not has_values.all():
        names = [" / ".join(map(str, key)) for key in rows.keys[~has_values].to_numpy()]
        messages.append(
            DataWarning(f"These series have no values and are left out: {format_names(names, 10)}.")
        )
    return rows.select_rows(has_values[rows.series])
