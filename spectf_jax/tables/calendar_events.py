"""Expands an iCalendar file to a table with a row for each occurrence of an event."""

import collections
import datetime
import itertools
import zoneinfo
from typing import Any

import pandas as pd
from dateutil import rrule

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.formats.readers import CALENDAR_COLUMN
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.dates import TimeReference

MAX_OCCURRENCES = 100_000
_DAY = datetime.timedelta(days=1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def expand_calendar(table: Table, time_reference: TimeReference, first: int, last: int) -> Table:
    """Returns the events of the calendar `table` as `date`, `end_date` and `text`.

    Args:
        table: A table of events. It is returned as it is unless it was read from iCalendar.
        time_reference: Has the series' time zone, in which the dates are returned.
        first: The first microsecond of the series. Earlier occurrences are omitted.
        last: The last microsecond of the forecast. Later occurrences are omitted.
    """
    if list(table.frame) != [CALENDAR_COLUMN]:
        return table
    import icalendar  # Few runs need these two packages.
    import recurring_ical_events

    epoch = datetime.datetime(1970, 1, 1)
    start, stop = (epoch + int(instant) * _MICROSECOND for instant in (first, last))
    start, stop = start - _DAY, stop + _DAY  # The bounds may be in another zone.
    try:
        occurrences, occurrence_count = [], 0
        calendars = icalendar.Calendar.from_ical(table.frame.iloc[0, 0].encode(), multiple=True)
        if not calendars:
            raise ValueError("it has no END:VCALENDAR. Export it again.")
        for calendar in calendars:
            for component in calendar.walk():
                occurrence_count += _count_occurrences(component, stop)
                if occurrence_count > MAX_OCCURRENCES:
                    raise ValueError(
                        f"{_format_component(component)} takes it past the limit of "
                        f"{MAX_OCCURRENCES:,} occurrences. Export fewer events or a shorter period."
                    )
            _separate_reused_ids(calendar.walk("VEVENT"))
            occurrences += recurring_ical_events.of(calendar).between(start, stop)
        events = [
            event
            for event in occurrences
            if str(event.get("STATUS")).upper() != "CANCELLED" and _get_text(event)
        ]
        zone = time_reference.zone or _find_local_zone(events)
        rows = [[*_format_interval(event, zone), _get_text(event)] for event in events]
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f"{table.name} cannot be read as iCalendar: {error}") from error
    frame = pd.DataFrame(sorted(rows), range(1, len(rows) + 1), ["date", "end_date", "text"])
    return table.replace_frame(frame)


def _get_text(event: Any) -> str:
    return str(event.get("SUMMARY") or event.get("DESCRIPTION") or "").strip()


def _format_component(component: Any) -> str:
    name = _get_text(component) or str(component.get("UID", component.name))
    return f"the event {name[:60]!r}"


def _count_occurrences(component: Any, stop: datetime.datetime) -> int:
    """Returns the occurrences of `component` before `stop`, counting only just past the limit."""
    if component.name not in ("VEVENT", "STANDARD", "DAYLIGHT"):
        return 0
    for name, reason in component.errors:
        if name in (None, "DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE"):
            raise ValueError(
                f"{_format_component(component)} has an invalid {name or 'line'}: {reason}"
            )
    if "DTSTART" not in component:
        raise ValueError(f"{_format_component(component)} has no DTSTART.")
    for name in ("DTSTART", "DTEND", "DURATION", "UID", "SEQUENCE", "RECURRENCE-ID"):
        if isinstance(component.get(name), list):
            raise ValueError(f"{_format_component(component)} has more than one {name}.")
    start, count = _to_naive_time(component["DTSTART"].dt), 1
    for rule in component.rrules:
        frequency = rule.get("FREQ", [""])[0]
        is_unsupported = frequency in ("", "SECONDLY", "MINUTELY") or (
            frequency == "HOURLY" and "BYSETPOS" in rule
        )
        if is_unsupported or rule.get("INTERVAL", [1])[0] < 1:
            raise ValueError(
                f"{_format_component(component)} has the unsupported RRULE "
                f"{rule.to_ical().decode()!r}. List its dates, or repeat it at most hourly."
            )
        end = min([stop, *map(_to_naive_time, rule.get("UNTIL", []))])
        # The search for a date that never comes, such as 30 February, ends only in the year 9999.
        # Calendars repeat every 400 years, so the rule is moved near that year.
        shift = max(9900 - max(start.year, end.year), 0) // 400 * 400
        text = type(rule)({key: rule[key] for key in rule if key != "UNTIL"}).to_ical().decode()
        dates = rrule.rrulestr(text, dtstart=start.replace(year=start.year + shift))
        if next(iter(dates), None) is None:
            raise ValueError(f"{_format_component(component)} has an RRULE that no date matches.")
        first_dates = itertools.islice(dates, MAX_OCCURRENCES)
        is_before_end = end.replace(year=end.year + shift).__ge__
        count += len(list(itertools.takewhile(is_before_end, first_dates)))
    return count


def _to_naive_time(time: datetime.date) -> datetime.datetime:
    return datetime.datetime(*time.timetuple()[:6])


def _separate_reused_ids(events: list[Any]) -> None:
    """Gives a new UID to `events` that share one but are no revision, as only one would be read."""
    counts: collections.Counter[tuple[str, int]] = collections.Counter()
    for event in events:
        if "RECURRENCE-ID" not in event:
            key = (str(event.get("UID")), int(event.get("SEQUENCE", 0)))
            if counts[key]:
                event["UID"] = f"{key[0]}/{counts[key]}"
            counts[key] += 1


def _find_local_zone(events: list[Any]) -> datetime.tzinfo | None:
    """Returns the zone of `events` for a series that has none: their only one other than UTC."""
    zoned_events = [event for event in events if getattr(event["DTSTART"].dt, "tzinfo", None)]
    zones = {str(event["DTSTART"].dt.tzinfo): event["DTSTART"].dt.tzinfo for event in zoned_events}
    local_zones = [zone for name, zone in zones.items() if name not in ("UTC", "Etc/UTC")]
    if zones and len(local_zones) != 1:
        raise ValueError(
            f"it has times in {' and '.join(sorted(zones))}, but the series has no time zone. Give "
            f"the series' zone with {format_option('timezone')}."
        )
    return local_zones[0] if zones else None


def _format_interval(event: Any, zone: Any) -> list[str]:
    """Returns the inclusive bounds of `event` as local times in `zone`, or as whole days."""
    start, stop = event["DTSTART"].dt, event["DTEND"].dt
    if not isinstance(start, datetime.datetime):
        return [start.isoformat(), max(start, stop - _DAY).isoformat()]
    if start.tzinfo:
        zone = zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else zone
        start, stop = start.astimezone(zone), stop.astimezone(zone)
    start, stop = _to_naive_time(start), _to_naive_time(stop)
    return [start.isoformat(), max(start, stop - _MICROSECOND).isoformat()]
