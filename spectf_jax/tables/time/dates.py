"""Parses a column of dates in common text and spreadsheet formats."""

import contextlib
import dataclasses
import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table
from spectf_jax.tables.time import periods
from spectf_jax.tables.time.date_order import measure_regularity, rewrite_year_first
from spectf_jax.tables.time.zones import (
    infer_time_zone,
    localize_times,
    split_offset,
    to_microseconds,
)

MICROSECOND = pd.Timedelta(1, "us").as_unit("us")
_ONE_DAY = pd.DateOffset(days=1)
_ISO_PATTERN = r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?)?"
_COMPACT_PATTERN = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)([01]\d|2[0-4])([0-5]\d)?([0-5]\d)?"
_UNIX_PATTERNS = {
    "s": r"\d{9,10}(?:\.\d+)?",
    "ms": r"-?\d{11,13}",
    "us": r"\d{15,16}",
    "ns": r"\d{18,19}",
}
_DISTANT_YEAR = re.compile(r"\b(?:1[0-6]|2[2-9]|[3-9]\d)\d\d(?:\d{4})?\b")
_MAX_LOCAL_TIME = pd.Timestamp("9999-12-28")  # Zone rules overflow near the year 10000.
_FIRST_EXCEL_DAY = 10_000  # Smaller numbers are steps.
_STEP_NAME = re.compile(r"(?i)^t$|step|idx")


class DateIntervals(NamedTuple):
    """The first and last instant of each cell. A date without a time spans its whole day.

    `kind` is `date`, a period kind, `step` for plain integers, which are stored as seconds from
    1970, or `unix` for Unix times without a time zone, which are shown in UTC.
    """

    first: pd.Series
    last: pd.Series
    kind: str = "date"


@dataclasses.dataclass(frozen=True)
class TimeReference:
    """A series' time zone and date options, for parsing the dates of other tables."""

    options: ReadOptions
    zone: object = None
    is_step_indexed: bool = False

    def parse_intervals(self, table: Table, column: str) -> pd.DataFrame:
        """Returns the `first` and `last` microsecond of each nonempty cell of `column`."""
        nonempty_table = table.replace_frame(table.frame[[column]].dropna())
        dates = parse_dates(
            nonempty_table, column, self.options, self.zone, as_steps=self.is_step_indexed
        )
        is_date_only = (dates.first != dates.last).all()
        if self.zone is None and (dates.first.dt.tz or (dates.kind == "unix" and not is_date_only)):
            raise InputError(
                f"{table.name} states time zones or Unix times but the series does not, so their "
                f"order is unknown. Give the series' zone with {format_option('timezone')}."
            )
        if (dates.kind == "step") != self.is_step_indexed and len(dates.first):
            expected = "a step, as the series has" if self.is_step_indexed else "a date"
            raise nonempty_table.build_cell_error(
                column, dates.first.notna(), f"is not {expected}."
            )
        bounds = {
            "first": self.to_microseconds(dates.first),
            "last": self.to_microseconds(dates.last),
        }
        return pd.DataFrame(bounds, nonempty_table.frame.index)

    def to_microseconds(self, times: pd.Series) -> np.ndarray:
        """Returns `times` in epoch microseconds. Naive times are in the series' time zone."""
        if self.zone and not times.dt.tz:
            times = localize_times(times.mask(times > _MAX_LOCAL_TIME, _MAX_LOCAL_TIME), self.zone)
        return to_microseconds(times)


def parse_dates(
    table: Table, column: str, options: ReadOptions, zone: object = None, *, as_steps: bool = False
) -> DateIntervals:
    """Returns each cell's interval: NaT if it is empty, and zone-aware if it has a UTC offset.

    Args:
        table: The source table.
        column: The column to parse.
        options: The date order, frequency and time zone.
        zone: The output time zone, by default that of `options` or of the cells' offsets.
        as_steps: Whether integers are step numbers, even if they could be years.
    """
    cells, zone = table.frame[column], zone or options.timezone
    codes, unique_cells = cells.factorize()
    if isinstance(cells.dtype, pd.PeriodDtype):
        intervals = DateIntervals(
            pd.Series(unique_cells.start_time), pd.Series(unique_cells.end_time)
        )
    elif cells.dtype.kind == "M" or not len(unique_cells):
        timestamps = pd.Series(pd.DatetimeIndex(unique_cells))
        local_times = timestamps.dt.tz_localize(None)
        last = _compute_interval_ends(local_times, _ONE_DAY, True)
        intervals = DateIntervals(
            timestamps,
            timestamps.where(last == local_times, localize_times(last, timestamps.dt.tz)),
        )
    else:
        first_rows = cells.index[np.unique(codes, return_index=True)[1][-len(unique_cells) :]]
        text = pd.Series(unique_cells.astype(str), first_rows).str.replace(
            r"^(\d+)\.0$", r"\1", regex=True
        )
        intervals = _parse_date_strings(table, column, text, options, zone, as_steps)
        if intervals.first.isna().any():
            raise table.build_cell_error(column, intervals.first.isna(), "is not a date.")

    def expand_to_rows(times: pd.Series) -> pd.Series:
        times = times.dt.tz_convert(zone) if zone and times.dt.tz else times
        return pd.Series(times.dt.as_unit("us").array.take(codes, allow_fill=True), cells.index)

    return DateIntervals(
        expand_to_rows(intervals.first), expand_to_rows(intervals.last), intervals.kind
    )


def _compute_interval_ends(
    local_times: pd.Series, length: pd.DateOffset, has_time: pd.Series | bool
) -> pd.Series:
    """Returns the end of the period of `length` for date-only cells, or if all are midnights."""
    local_times = local_times.dt.as_unit("us")
    at_midnight = local_times == local_times.dt.normalize()
    is_date_only = at_midnight & (at_midnight[local_times.notna()].all() | np.logical_not(has_time))
    return local_times.mask(is_date_only, local_times + length - MICROSECOND)


def _parse_date_strings(
    table: Table, column: str, text: pd.Series, options: ReadOptions, zone: object, as_steps: bool
) -> DateIntervals:
    """Returns the intervals of the unique strings `text`, with NaT for invalid ones."""
    if text.str.fullmatch(_ISO_PATTERN).all():
        local_times = _parse_timestamps(text, "ISO8601")
        return DateIntervals(
            local_times, _compute_interval_ends(local_times, _ONE_DAY, text.str.contains(":"))
        )
    is_integer = text.str.fullmatch(r"-?\d{1,9}").all()
    as_steps = is_integer and (as_steps or bool(_STEP_NAME.search(column)))
    candidates = [] if as_steps else _rank_period_candidates(text, options)
    if candidates:
        return DateIntervals(
            candidates[0].starts,
            _compute_interval_ends(candidates[0].starts, candidates[0].length, False),
            candidates[0].kind,
        )
    if is_integer and (as_steps or text.astype(int).min() < _FIRST_EXCEL_DAY):
        times = pd.to_datetime(text.astype("int64"), unit="s")
        return DateIntervals(times, times, "step")
    if text.str.fullmatch(r"\d{5}(\.\d+)?").all():
        local_times = pd.to_datetime(text.astype(float), unit="D", origin="1899-12-30").dt.round(
            "s"
        )
        return DateIntervals(local_times, _compute_interval_ends(local_times, _ONE_DAY, True))
    if text.str.fullmatch(_COMPACT_PATTERN).all():
        year, month, day, *time = (
            field for _, field in text.str.extract(_COMPACT_PATTERN).fillna("00").items()
        )
        text = year + "-" + month + "-" + day + " " + time[0].str.cat(time[1:], sep=":")
    for unit, pattern in _UNIX_PATTERNS.items():
        if text.str.fullmatch(pattern).all():
            local_times = pd.to_datetime(pd.to_numeric(text), unit=unit)
            if unit == "s":  # Fractions of a second carry the rounding error of a float.
                local_times = local_times.dt.round("us")
            bounds = local_times, _compute_interval_ends(local_times, _ONE_DAY, True)
            if zone:
                return DateIntervals(
                    bounds[0].dt.tz_localize("UTC"), bounds[1].dt.tz_localize("UTC")
                )
            return DateIntervals(*bounds, "unix")
    return _parse_zoned_timestamps(table, column, text, options, zone)


def _rank_period_candidates(text: pd.Series, options: ReadOptions) -> list[periods.Periods]:
    """Returns the interpretations of `text` as periods, the most regular first."""
    candidates = periods.parse_period_candidates(text)
    if text.str.fullmatch(r"\d{6}").all():
        days = pd.to_datetime(text, format="%y%m%d", errors="coerce")
        if days.notna().all() and all(
            measure_regularity(days) > measure_regularity(candidate.starts)
            for candidate in candidates
        ):
            return []
    is_weekly = (options.freq or "").upper().startswith("W")
    return sorted(
        candidates,
        key=lambda candidate: (
            is_weekly and candidate.kind != "week",
            -measure_regularity(candidate.starts),
        ),
    )


def _parse_zoned_timestamps(
    table: Table, column: str, text: pd.Series, options: ReadOptions, zone: object
) -> DateIntervals:
    """Returns the intervals of `text`, whose dates may have a time and a UTC offset."""
    split_timestamps = pd.DataFrame(
        map(split_offset, text.tolist()), text.index, ["wall", "minutes"]
    )
    is_ambiguous_zone = np.isinf(split_timestamps["minutes"])
    if is_ambiguous_zone.any() and not options.timezone:
        raise table.build_cell_error(
            column, is_ambiguous_zone, f"has an unclear zone. Set {format_option('timezone')}."
        )
    text, minutes = split_timestamps["wall"], split_timestamps["minutes"].mask(is_ambiguous_zone)
    text = text.str.replace(r"^(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    ends_day = text.str.contains(r"[T ]24:00(?::00)?$")
    text = text.str.replace(r"([T ])24:00(?::00)?$", r"\g<1>00:00", regex=True)
    local_times = _parse_complete_dates(rewrite_year_first(table, column, text, options.date_order))
    local_times = local_times + pd.to_timedelta(ends_day.astype(int), "D").dt.as_unit("us")
    bounds = (
        local_times,
        _compute_interval_ends(local_times, _ONE_DAY, text.str.contains(":")).mask(
            ends_day, local_times
        ),
    )
    if minutes.isna().all() or local_times.isna().any():
        return DateIntervals(*bounds)
    offsets = pd.to_timedelta(minutes, "min").dt.as_unit("us")
    first, last = ((bound - offsets).dt.tz_localize("UTC") for bound in bounds)
    zone = zone or infer_time_zone(first.dropna(), minutes.dropna())
    if zone is None and (local_times == local_times.dt.normalize()).all():
        return DateIntervals(*bounds)  # Days from several zones keep their own dates.
    first, last = (
        utc_times.dt.tz_convert(zone or "UTC").where(
            minutes.notna(), localize_times(bound, zone or "UTC")
        )
        for utc_times, bound in zip((first, last), bounds, strict=True)
    )
    return DateIntervals(first, last)


def _parse_complete_dates(text: pd.Series) -> pd.Series:
    # The lenient parser fills in missing fields, so a year, month and day are required.
    is_complete = text.str.contains(r"\d{8}|\w+\W+\w+\W+\w+|\d[A-Za-z]{3}\d") & text.str.contains(
        r"\d{4}"
    )
    # It would also swap an impossible month with the day, and reverse the sign of GMT-5.
    is_complete &= ~text.str.match(r"\d{4}\W(1[3-9]|[2-9]\d)") & ~text.str.contains(
        r":.*(?:[-+]\d|Z$)"
    )
    with warnings.catch_warnings(action="ignore"):
        for date_format in ("ISO8601", "mixed"):
            parsed = _parse_timestamps(text.where(is_complete), date_format)
            if parsed.notna().all():
                break
    return parsed


def _parse_timestamps(text: pd.Series, date_format: str) -> pd.Series:
    """Returns naive timestamps in microsecond resolution, with NaT for invalid `text`."""
    parsed = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    parsed = parsed.dt.tz_localize(None).dt.as_unit("us").copy()
    # pandas 2 parses a column in nanoseconds, which span 1678 to 2261, but a scalar in any year.
    for row, cell in text[parsed.isna()].dropna().items():
        if _DISTANT_YEAR.search(cell):
            with contextlib.suppress(ValueError):
                parsed[row] = pd.Timestamp(cell).tz_localize(None).as_unit("us")
    return parsed
