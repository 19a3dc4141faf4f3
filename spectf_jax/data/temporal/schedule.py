"""Resolves the temporal expressions of one clause to intervals."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.grammar import RollingPeriod
from spectf_jax.data.temporal.points import (
    DAY,
    Duration,
    Interval,
    Point,
    Tense,
    add_duration,
    floor_time,
    resolve_point,
)

OPEN_END = datetime.datetime.max
MAX_RECURRENCE_DAYS = 20_000


class Reference(NamedTuple):
    """What relative and open-ended expressions are resolved against.

    Attributes:
        now: When the text was written.
        window: Bounds a schedule with no start, and a recurrence with no end.
        tense: The tense of the clause.
        previous: The intervals that "that day" or "afterwards" refers to.
    """

    now: datetime.datetime
    window: Interval
    tense: Tense = Tense.UNKNOWN
    previous: tuple[Interval, ...] = ()


def resolve_range(expression: Expression, now: datetime.datetime, tense: Tense) -> Interval:
    """Returns the interval of one date, range or rolling period."""
    first, last = expression.value, expression.last
    if isinstance(first, RollingPeriod):
        unit = first.duration.unit if first.duration.unit in ("hour", "minute") else "day"
        if first.direction < 0:
            end = floor_time(now, unit)
            return Interval(
                add_duration(end, first.duration._replace(length=-first.duration.length)), end
            )
        if first.duration.unit in ("month", "quarter") and now.day == 1:
            unit = "month"
        start = add_duration(floor_time(now, unit), Duration(1, unit))
        return Interval(start, add_duration(start, first.duration))
    assert isinstance(first, Point)
    interval = resolve_point(first, now, tense)
    if last is None:
        return interval
    if last.unit or last._replace(time=None) == first._replace(time=None):
        # In "from 6 March until the end of the month", the month is March.
        origin = max(now, interval.start) if last.part and not last.offset else now
        end = resolve_point(last, origin, tense).end
        if first.weekday is not None and end <= interval.start:
            interval = resolve_point(first._replace(unit=None, offset=None), now, tense)
    else:
        end = resolve_point(last._replace(direction=None), interval.start, Tense.FUTURE).end
    if last.time is not None and interval.start - DAY < end <= interval.start:
        end += DAY
    is_reversed = first.month and first.month == last.month and (first.day or 0) > (last.day or 31)
    if end <= interval.start or (is_reversed and first.year == last.year):
        raise ValueError("the range ends before it starts")
    return Interval(interval.start, end)


def resolve_schedule(expressions: Sequence[Expression], reference: Reference) -> list[Interval]:
    """Returns the intervals that `expressions` specify together. An open one ends at `OPEN_END`.

    Raises:
        ValueError: The expressions are vague or contradictory. The message gives the cause.
    """
    windows = [x for x in expressions if _has_only(x, "time") and (x.last or x.role != "on")]
    exceptions = [x for x in expressions if x.role == "except" and x not in windows]
    remaining = [x for x in expressions if x not in windows and x not in exceptions]
    cycles = [x for x in remaining if isinstance(x.value, Point) and x.value.stride]
    weekdays = [x for x in remaining if _has_only(x, "weekday") and x.role == "on"]
    others = [x for x in remaining if x not in cycles and x not in weekdays]
    if weekdays and (cycles or any(_is_long_period(x, reference) for x in others)):
        cycles += weekdays
    durations = [x.value for x in remaining if isinstance(x.value, Duration)]
    if len(set(durations)) > 1:
        raise ValueError("it has several durations")
    bounds = [x for x in remaining if x not in cycles and not isinstance(x.value, Duration)]
    if durations and not cycles and len(windows) == 1 and not windows[0].last:
        bounds, windows = [*bounds, *windows], []
    bounds = _attach_time(bounds, has_cycle=bool(cycles))
    duration = durations[0] if durations else None
    if cycles:
        return _resolve_recurrence(cycles, bounds, duration, windows, exceptions, reference)
    spans = _resolve_spans(bounds, duration, reference, bool(windows or exceptions))
    if not (windows or exceptions):
        return spans
    days = [
        day for day in _list_days(spans, reference) if not _match_day(exceptions, day, reference)
    ]
    if len(days) > 1 and not bounds and any(window.last is None for window in windows):
        raise ValueError("it has a time of day but no start date")
    return _apply_windows(days, windows)


def _has_only(expression: Expression, field: str) -> bool:
    points = [expression.value, *filter(None, [expression.last])]
    return all(isinstance(point, Point) and point.fields.keys() == {field} for point in points)


def _is_long_period(expression: Expression, reference: Reference) -> bool:
    if expression.role != "on" or not isinstance(expression.value, Point | RollingPeriod):
        return False
    start, end = resolve_range(expression, reference.now, reference.tense)
    return end - start >= 7 * DAY


def _attach_time(bounds: list[Expression], has_cycle: bool) -> list[Expression]:
    """Gives a lone time of day to the lone date, as in "on Monday it starts at 9:00"."""
    times = [x.value for x in bounds if _has_only(x, "time")]
    dates = [x for x in bounds if isinstance(x.value, Point) and not _has_only(x, "time")]
    if has_cycle or len(times) != 1 or len(dates) != 1 or dates[0].last:
        return bounds
    assert isinstance(dates[0].value, Point) and isinstance(times[0], Point)
    return [dates[0]._replace(value=dates[0].value._replace(time=times[0].time))]


def _resolve_spans(
    bounds: Sequence[Expression], duration: Duration | None, reference: Reference, is_filtered: bool
) -> list[Interval]:
    spans, starts, ends, is_open = [], [], [], False
    listed_spans: set[Interval] = set()
    previous_end = None
    for expression in bounds:
        role, tense = expression.role, reference.tense
        if role == "open":
            is_open = True
        elif expression.value is None:
            if not any(x.value is not None and x.role != "until" for x in bounds):
                interval_list = _resolve_reference(role, reference)
                if role in ("subsequent", "from_then"):
                    starts.append(interval_list[0].start)
                else:
                    spans += interval_list
        elif role in ("until", "before"):
            origin = (
                starts[0]
                if starts and not getattr(expression.value, "unit", None)
                else reference.now
            )
            interval = resolve_range(expression, origin, Tense.FUTURE if starts else tense)
            ends.append(interval.end if role == "until" else interval.start)
        else:
            interval = resolve_range(
                expression, reference.now, Tense.PAST if role == "since" else tense
            )
            if role != "on":
                starts.append(interval.end if role == "after" else interval.start)
            elif (
                getattr(expression.value, "part", None) in ("start", "end") and not expression.last
            ):
                raise ValueError("the start or end of a period is not an exact date")
            else:
                spans.append(interval)
                listed_spans |= {interval} if expression.start == previous_end else set()
                previous_end = expression.end
    spans = _drop_enclosing_spans(spans, starts)
    if previous_end is not None and len(set(spans) - listed_spans) > 1:
        raise ValueError("it has several dates that do not form a list")
    if len(spans) == 1 and not starts and (ends or is_open):
        starts, spans = [spans[0].start], []
    if (spans and (starts or ends)) or len(starts) > 1 or len(ends) > 1:
        raise ValueError("its dates do not form one period")
    if spans:
        return [_apply_duration(span, duration) for span in spans]
    if not (starts or ends or is_open or is_filtered):
        raise ValueError("it has no start date")
    start = starts[0] if starts else reference.window.start
    if duration and ends and not starts:
        start = add_duration(ends[0], duration._replace(length=-duration.length))
    end = ends[0] if ends else add_duration(start, duration) if duration else OPEN_END
    if end <= start:
        raise ValueError("the period ends before it starts")
    return [Interval(start, end)]


def _drop_enclosing_spans(spans: list[Interval], starts: list[datetime.datetime]) -> list[Interval]:
    """Keeps the more precise period, as in "next week, from 4 to 6 March"."""
    spans = list(dict.fromkeys(spans))
    return [
        span
        for span in spans
        if not any(x != span and span.start <= x.start and x.end <= span.end for x in spans)
        and not any(span.start <= start < span.end for start in starts)
    ]


def _apply_duration(span: Interval, duration: Duration | None) -> Interval:
    if duration is None:
        return span
    end = add_duration(span.start, duration)
    if end < span.end and (duration.unit != "workday" or span.end - end > 2 * DAY):
        raise ValueError("it does not say when in the period the duration starts")
    return span if span.end - span.start > DAY else Interval(span.start, end)


def _resolve_reference(role: str, reference: Reference) -> list[Interval]:
    if not reference.previous:
        raise ValueError("it refers to a period that is not stated")
    if role == "same":
        return list(reference.previous)
    start, end = reference.previous[0].start, reference.previous[-1].end
    if role == "from_then" and end - start <= DAY:
        return [Interval(start, end)]
    if role == "preceding_day":
        return [Interval(start - DAY, start)]
    if end == OPEN_END:
        raise ValueError("it follows a period that has no end")
    if role == "following_week":
        end = floor_time(end + 6 * DAY, "week")
    return [Interval(end, end + (7 if role == "following_week" else 1) * DAY)]


def _resolve_recurrence(
    cycles: list[Expression],
    bounds: list[Expression],
    duration: Duration | None,
    windows: list[Expression],
    exceptions: list[Expression],
    reference: Reference,
) -> list[Interval]:
    points = [x.value for x in cycles if isinstance(x.value, Point)]
    is_selective = [
        x.fields.keys() != {"unit", "stride"} or x.unit in ("weekend", "workday") for x in points
    ]
    stride, unit = points[0].stride or 1, points[0].unit or "week"
    if duration and not any(is_selective) and (stride > 1 or unit != "day"):
        if not bounds:
            raise ValueError("the recurrence has no start date")
        bounds = [x if x.last or x.role != "on" else x._replace(role="from") for x in bounds]
        start, end = _resolve_spans(bounds, None, reference, True)[0]
        starts = (
            add_duration(start, Duration(stride * n, unit)) for n in range(MAX_RECURRENCE_DAYS)
        )
        intervals: list[Interval] = []
        for occurrence in starts:
            if occurrence >= min(end, reference.window.end):
                return intervals
            intervals.append(Interval(occurrence, add_duration(occurrence, duration)))
        raise ValueError(f"it recurs more than {MAX_RECURRENCE_DAYS:,} times")
    times = [x for x in bounds if _has_only(x, "time")]
    if duration and duration.unit in ("hour", "minute"):
        windows, bounds = [*windows, *times], [x for x in bounds if x not in times]
        if len(windows) != 1:
            raise ValueError("it does not say when in the day the duration starts")
        window_length, duration = duration, None
    else:
        window_length = None
    selectors = [x for x, selects in zip(cycles, is_selective, strict=True) if selects]
    if stride > 1 and not any(x.role == "from" or x.last for x in bounds):
        raise ValueError("the recurrence has no start date")
    spans = _resolve_spans(bounds, duration, reference, bool(selectors or windows or exceptions))
    if not (selectors or windows or exceptions or stride > 1):
        return spans
    days = [
        day
        for day in _list_days(spans, reference)
        if (not selectors or _match_day(selectors, day, reference))
        and not _match_day(exceptions, day, reference)
    ]
    period = (7 if selectors or unit == "week" else 1) * DAY
    days = [day for day in days if (day - days[0]) // period % stride == 0]
    return _apply_windows(days, windows, window_length)


def _list_days(spans: list[Interval], reference: Reference) -> list[datetime.datetime]:
    days = []
    for start, end in spans:
        first, end = floor_time(start, "day"), reference.window.end if end == OPEN_END else end
        day_count = -((first - end) // DAY)
        if day_count > MAX_RECURRENCE_DAYS:
            raise ValueError(f"it recurs over more than {MAX_RECURRENCE_DAYS:,} days")
        days += [first + index * DAY for index in range(day_count)]
    return days


def _match_day(selectors: list[Expression], day: datetime.datetime, reference: Reference) -> bool:
    for selector in selectors:
        point = selector.value
        if not isinstance(point, Point):
            raise ValueError("its exception is not a date")
        if point.weekday is not None and not point.fields.keys() - {"weekday", "stride"}:
            last = (selector.last or point).weekday or 0
            is_match = (day.weekday() - point.weekday) % 7 <= (last - point.weekday) % 7
        elif point.unit in ("workday", "weekend") and not point.offset:
            is_match = (day.weekday() < 5) == (point.unit == "workday")
        elif point.stride and point.day:
            is_match = day.day == point.day
        else:
            now = day if point.stride else reference.now
            start, end = resolve_range(selector, now, reference.tense)
            is_match = start <= day < end
        if is_match:
            return True
    return False


def _apply_windows(
    days: list[datetime.datetime], windows: list[Expression], length: Duration | None = None
) -> list[Interval]:
    """Returns the time windows on each of `days`, or the whole days, with adjacent ones merged."""
    intervals: list[Interval] = []
    for day in days:
        parts = [] if windows else [Interval(day, day + DAY)]
        for window in windows:
            start, end = resolve_range(window, day, Tense.FUTURE)
            if length:
                end = add_duration(start, length)
            elif window.role in ("until", "before"):
                start = day
            elif window.role == "except":
                raise ValueError("an exception for a time of day is not supported")
            elif not window.last:
                end = day + DAY
            parts.append(Interval(start, end))
        for part in parts:
            if intervals and intervals[-1].end == part.start:
                part = Interval(intervals.pop().start, part.end)
            intervals.append(part)
    return intervals
