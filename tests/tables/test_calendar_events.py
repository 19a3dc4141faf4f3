"""iCalendar files as events."""

import pandas as pd
import pytest

from spectf_jax import InputError
from spectf_jax.distributed.auxiliary_tables import AuxiliaryTable
from spectf_jax.tables import calendar_events
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import read_table
from tests.helpers import build_panel

DAYS = pd.DataFrame({"date": pd.date_range("2024-03-01", "2024-03-31"), "y": 1.5})
HOURS = pd.DataFrame({"date": pd.date_range("2024-03-01", "2024-03-15", freq="h"), "y": 1.5})


@pytest.fixture
def write_calendar(tmp_path):
    def write(*events, header=""):
        blocks = [f"BEGIN:VEVENT UID:1 SUMMARY:Market {event} END:VEVENT" for event in events]
        lines = f"BEGIN:VCALENDAR VERSION:2.0 {header} {' '.join(blocks)} END:VCALENDAR".split()
        (tmp_path / "a.ics").write_text("\r\n".join(lines), newline="")
        return tmp_path / "a.ics"

    return write


def list_event_times(series, path, date_format, **options):
    panel = build_panel(series, events=path, horizon=7, **options)
    return panel.times[panel.events.rows].dt.strftime(date_format).tolist()


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (["DTSTART;VALUE=DATE:20240305 DTEND;VALUE=DATE:20240307"], ["03-05", "03-06"]),
        (["DTSTART;VALUE=DATE:20240305", "DTSTART;VALUE=DATE:20240402"], ["03-05", "04-02"]),
        (["DTSTART:20240305T200000 DURATION:PT4H"], ["03-05"]),
        (["DTSTART;TZID=America/Chicago:20240305T220000"], ["03-05"]),
        (["DTSTART;VALUE=DATE:19990101 RRULE:FREQ=MONTHLY;BYDAY=1SA"], ["03-02", "04-06"]),
        (
            [
                "DTSTART:20240304T100000 RRULE:FREQ=WEEKLY;COUNT=5 EXDATE:20240311T100000",
                "RECURRENCE-ID:20240318T100000 DTSTART:20240320T100000",
                "RECURRENCE-ID:20240325T100000 DTSTART:20240325T100000 STATUS:CANCELLED",
            ],
            ["03-04", "03-20", "04-01"],
        ),
    ],
    ids=["exclusive_end", "reused_uid", "duration", "local_zone", "endless", "exceptions"],
)
def test_occurrences_cover_their_days(events, expected, write_calendar):
    assert list_event_times(DAYS, write_calendar(*events), "%m-%d") == expected


def test_recurrence_follows_daylight_saving_in_its_own_zone(write_calendar):
    path = write_calendar(
        "DTSTART;TZID=America/New_York:20240305T090000 DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=2"
    )
    assert list_event_times(HOURS, path, "%d %H", timezone="Europe/London") == ["05 14", "12 13"]


def test_zone_defined_in_the_file_is_used(write_calendar):
    header = (
        "BEGIN:VTIMEZONE TZID:Office BEGIN:STANDARD DTSTART:16010101T000000 TZOFFSETFROM:-0300 "
        "TZOFFSETTO:-0300 END:STANDARD END:VTIMEZONE"
    )
    path = write_calendar("DTSTART;TZID=Office:20240305T223000", header=header)
    assert list_event_times(HOURS, path, "%d %H") == ["05 22"]
    assert list_event_times(HOURS, path, "%d %H", timezone="UTC") == ["06 01"]


def test_utc_times_need_a_zone(write_calendar):
    event = "DTSTART:20240305T230000Z"
    with pytest.raises(InputError, match="--timezone"):
        build_panel(DAYS, events=write_calendar(event))
    assert list_event_times(DAYS, write_calendar(event), "%d", timezone="Asia/Tokyo") == ["06"]
    path = write_calendar(event, header="X-WR-TIMEZONE:Asia/Tokyo")
    assert list_event_times(DAYS, path, "%d") == ["06"]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("DTSTART:20240101T000000 RRULE:FREQ=HOURLY", "past the limit of 500"),
        ("DTSTART:20240101T000000 RRULE:FREQ=SECONDLY", "unsupported RRULE"),
        ("DTSTART:20240101T000000 RRULE:FREQ=DAILY;INTERVAL=0", "RRULE"),
        ("DTSTART:20240101T000000 RRULE:FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "no date matches"),
        ("DTSTART:tomorrow", "invalid DTSTART"),
        ("DTSTART:20240101 DTSTART:20240102", "more than one DTSTART"),
        ("LOCATION:Square", "no DTSTART"),
    ],
)
def test_invalid_event_is_named(event, message, write_calendar, monkeypatch):
    monkeypatch.setattr(calendar_events, "MAX_OCCURRENCES", 500)
    with pytest.raises(InputError, match=f"'Market'.*{message}"):
        build_panel(DAYS, events=write_calendar(event))


def test_truncated_calendar_is_refused(write_calendar):
    path = write_calendar("DTSTART:20240305T100000")
    path.write_text(path.read_text().removesuffix("END:VCALENDAR"))
    with pytest.raises(InputError, match="END:VCALENDAR"):
        build_panel(DAYS, events=path)


def test_calendar_is_refused_as_notes(write_calendar):
    with pytest.raises(InputError, match="--events"):
        build_panel(DAYS, write_calendar("DTSTART:20240305T100000"))


def test_every_partition_gets_the_calendar(write_calendar):
    table = read_table(write_calendar("DTSTART:20240305T100000"), "events")
    series_ids = pd.DataFrame({"store": ["a", "b"]})
    indexed = AuxiliaryTable.from_table(
        table, series_ids, series_ids.index.to_numpy(), ReadOptions()
    )
    assert list_event_times(DAYS, indexed.select_rows(1), "%d") == ["05"]
