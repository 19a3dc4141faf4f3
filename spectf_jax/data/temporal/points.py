"""Partly specified dates and times, and their resolution against a reference time."""

import datetime
import enum
from typing import Any, NamedTuple

from dateutil.easter import easter
from dateutil.relativedelta import relativedelta

DAY = datetime.timedelta(days=1)
# With no year and no tense, a date that passed at most this long ago is not next year's.
_MAX_LOOKBACK = 90 * DAY
_UNIT_LENGTHS: dict[str, Any] = {
    "second": datetime.timedelta(seconds=1),
    "minute": datetime.timedelta(minutes=1),
    "hour": datetime.timedelta(hours=1),
    "day": DAY,
    "workday": DAY,
    "weekend": 2 * DAY,
    "week": 7 * DAY,
    "fortnight": 14 * DAY,
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "year": relativedelta(years=1),
}


class Tense(enum.IntEnum):
    """The direction in which a date with no year is resolved."""

    PAST = -1
    UNKNOWN = 0
    FUTURE = 1


class Interval(NamedTuple):
    """The half-open interval from `start` to `end`. They are equal for an instant."""

    start: datetime.datetime
    end: datetime.datetime


class Duration(NamedTuple):
    """A `length` in units such as `day` or `month`."""

    length: float
    unit: str


class Point(NamedTuple):
    """The fields that a phrase such as "Tuesday next week at 9:00" specifies.

    Attributes:
        year: The calendar year.
        month: The month, from 1.
        day: The day of the month.
        weekday: The day of the week, with Monday as 0.
        time: Seconds since midnight.
        week: The ISO week.
        quarter: The quarter, from 1.
        easter_offset: Days after Easter Sunday.
        unit: The calendar unit that `offset` or `stride` counts.
        offset: Units after the one that contains the reference time.
        direction: 1 for "next", -1 for "last" and 0 for "this", with a weekday or a month.
        stride: The number of units between recurrences.
        part: `start`, `end`, `middle`, `rest`, `half`, `weekday` or a unit, within the period.
        part_index: Which such part, from 1. -1 is the last, and 0 the one containing the date.
        part_length: The number of units in the part.
        is_ambiguous: Whether `day` and `month` may be in the opposite order.
    """

    year: int | None = None
    month: int | None = None
    day: int | None = None
    weekday: int | None = None
    time: int | None = None
    week: int | None = None
    quarter: int | None = None
    easter_offset: int | None = None
    unit: str | None = None
    offset: int | None = None
    direction: int | None = None
    stride: int | None = None
    part: str | None = None
    part_index: int | None = None
    part_length: int | None = None
    is_ambiguous: bool | None = None

    @property
    def fields(self) -> dict[str, Any]:
        """The fields that are specified."""
        return {name: x for name, x in zip(self._fields, self, strict=True) if x is not None}


def add_duration(start: datetime.datetime, duration: Duration) -> datetime.datetime:
    """Returns the time `duration` after `start`."""
    length, unit = duration
    if unit == "workday":
        weeks, remainder = divmod(int(length) - 1, 5)
        days = [start + index * DAY for index in range(7)]
        return [day for day in days if day.weekday() < 5][remainder] + (7 * weeks + 1) * DAY
    if unit in ("month", "quarter", "year") and length != int(length):
        raise ValueError(f"{length} {unit}s is not an exact duration")
    return start + _UNIT_LENGTHS[unit] * length


def floor_time(time: datetime.datetime, unit: str) -> datetime.datetime:
    """Returns the start of the calendar `unit` that contains `time`."""
    midnight = datetime.datetime(time.year, time.month, time.day)
    if unit in ("second", "minute", "hour"):
        return time - (time - midnight) % _UNIT_LENGTHS[unit]
    if unit in ("week", "weekend"):
        return midnight - time.weekday() * DAY
    if month_count := {"month": 1, "quarter": 3, "year": 12}.get(unit):
        return midnight.replace(month=time.month - (time.month - 1) % month_count, day=1)
    return midnight


def resolve_point(point: Point, now: datetime.datetime, tense: Tense) -> Interval:
    """Returns the interval that `point` denotes in a text written at `now`.

    Raises:
        ValueError: The date does not exist, or is vague.
    """
    interval = _resolve_period(point, now, tense)
    if (
        point.part
        and not point.stride
        and point.fields.keys() <= {"part", "part_index", "part_length", "weekday"}
    ):
        raise ValueError("it names a part of a period that is not stated")
    if point.part:
        interval = _select_part(point, interval, now)
    elif point.weekday is not None and interval.end - interval.start > DAY:
        if interval.end - interval.start > 7 * DAY:
            raise ValueError("the weekday occurs more than once in the period")
        start = interval.start + (point.weekday - interval.start.weekday()) % 7 * DAY
        interval = Interval(start, start + DAY)
    if point.time is None:
        return interval
    instant = interval.start + datetime.timedelta(seconds=point.time)
    return Interval(instant, instant)


def _resolve_period(point: Point, now: datetime.datetime, tense: Tense) -> Interval:
    today = floor_time(now, "day")
    if point.direction:
        tense = Tense(point.direction)
    if point.month or point.week or point.quarter or point.year or point.easter_offset is not None:
        if point.year or point.unit == "year":
            return _resolve_in_year(point, point.year or now.year + (point.offset or 0))
        return _select_year(point, today, tense)
    if point.unit and not (point.day and point.unit != "month"):
        start = floor_time(now, point.unit)
        if point.unit == "weekend":
            start += (7 * (point.offset or 0) + 5) * DAY
        else:
            start += _UNIT_LENGTHS[point.unit] * (point.offset or 0)
        if not point.day:
            return Interval(start, start + _UNIT_LENGTHS[point.unit])
        start = start.replace(day=point.day)
    elif point.day or point.weekday is not None:
        step = -DAY if tense == Tense.PAST else DAY
        first_index = 0 if point.day or point.direction == 0 else 1
        days = (today + index * step for index in range(first_index, 63))
        start = next(
            day
            for day in days
            if day.day == point.day or (not point.day and day.weekday() == point.weekday)
        )
    else:
        start = today
    return Interval(start, start + DAY)


def _select_year(point: Point, today: datetime.datetime, tense: Tense) -> Interval:
    candidates = []
    for year in range(today.year - 1, today.year + 2):
        try:
            candidates.append(_resolve_in_year(point, year))
        except ValueError:
            continue
    if tense == Tense.PAST:
        candidates = [
            x for x in reversed(candidates) if (x.end if point.direction else x.start) <= today
        ]
    elif point.direction:
        candidates = [x for x in candidates if x.start > today]
    else:
        earliest = today - _MAX_LOOKBACK * (tense == Tense.UNKNOWN and bool(point.day))
        candidates = [x for x in candidates if x.end > earliest]
    if not candidates:
        raise ValueError("the date does not exist")
    return candidates[0]


def _resolve_in_year(point: Point, year: int) -> Interval:
    if point.easter_offset is not None:
        sunday = easter(year)
        start, unit = datetime.datetime(year, sunday.month, sunday.day), "day"
        start += point.easter_offset * DAY
    elif point.month is not None:
        start = datetime.datetime(year, point.month, 1 if point.day is None else point.day)
        unit = "day" if point.day else "month"
    elif point.week:
        start, unit = datetime.datetime.fromisocalendar(year, point.week, 1), "week"
    elif point.quarter:
        start, unit = datetime.datetime(year, 3 * point.quarter - 2, 1), "quarter"
    else:
        start, unit = datetime.datetime(year, 1, 1), "year"
    return Interval(start, start + _UNIT_LENGTHS[unit])


def _select_part(point: Point, period: Interval, now: datetime.datetime) -> Interval:
    part, index = str(point.part), point.part_index or 0
    if part == "middle":
        raise ValueError("the middle of a period is not an exact date")
    if part == "rest":
        return Interval(max(period.start, floor_time(now, "day") + DAY), period.end)
    if part in ("start", "end"):
        start = period.start if part == "start" else period.end - DAY
        return Interval(start, start + DAY)
    if part == "half":
        days = (period.end - period.start).days
        middle = period.start + (relativedelta(months=6) if days > 360 else max(days // 2, 1) * DAY)
        return Interval(period.start, middle) if index == 1 else Interval(middle, period.end)
    if part in ("weekday", "weekend"):
        weekday = 5 if part == "weekend" else point.weekday or 0
        if index == 0:
            start = floor_time(period.start, "week") + weekday * DAY
        else:
            origin = period.end - 7 * DAY if index < 0 else period.start + 7 * (index - 1) * DAY
            start = origin + (weekday - origin.weekday()) % 7 * DAY
        return Interval(start, start + (2 if part == "weekend" else 1) * DAY)
    length = _UNIT_LENGTHS[part] * (point.part_length or 1)
    start = period.end - length if index < 0 else period.start + length * max(index - 1, 0)
    return Interval(start, start + length)
