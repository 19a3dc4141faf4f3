"""Parsing of date, period and time zone formats."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError
from tests.helpers import build_panel, get_future_dates

HOURS = pd.DataFrame(
    {"ds": pd.date_range("2024-02-28", "2024-03-12", freq="h", tz="UTC"), "y": 1.0}
)


def make_labelled_series(start, periods, freq, date_format):
    dates = pd.date_range(start, periods=periods + 1, freq=freq)
    labels = [
        date_format(date) if callable(date_format) else date.strftime(date_format)
        for date in dates[:-1]
    ]
    return pd.DataFrame({"date": labels, "y": np.arange(periods)}), dates


@pytest.mark.parametrize(
    ("start", "periods", "freq", "date_format"),
    [
        ("1948-01-01", 900, "MS", "%b-%y"),
        ("1995-01-01", 100, "MS", "%y-%b"),
        ("1948-01-13", 9000, "3D", "%d/%m/%y"),
        ("1948-01-13", 900, "30D", "%d-%b-%y"),
        ("2019-01-01", 40, "MS", "%Y %b"),
        ("2019-01-01", 40, "MS", "%YM%m"),
        ("2019-01-01", 40, "MS", "%Y%m"),
        ("2019-01-01", 40, "MS", "%B %Y"),
        ("2021-01-04", 40, "D", "%d.%m.%y"),
        ("2021-01-04", 400, "D", "%d-%m-%y"),
        ("2021-01-04", 400, "D", "%y/%m/%d"),
        ("2021-01-04", 60, "W-MON", "%y-%m-%d"),
        ("2020-01-01", 300, "D", "%y%m%d"),
        ("2021-01-04", 40, "D", "%Y%m%d"),
        ("2021-01-04", 40, "D", "%a %d/%m/%Y"),
        ("2021-01-04", 40, "D", "%d%b%Y"),
        ("2019-06-03", 120, "W-MON", "%G%V"),
        ("2019-06-03", 120, "W-MON", "%G-%V"),
        ("2019-06-03", 120, "W-MON", "Week %V %G"),
        ("2021-01-04", 60, "h", "%Y%m%d%H"),
        ("2021-01-04", 60, "15min", "%Y%m%d%H%M"),
        ("2021-01-14", 60, "h", "%m/%d/%Y %I:%M %p"),
        ("1990-01-01", 30, "YS", lambda d: f"{d.year}-{(d.year + 1) % 100:02}"),
        ("2000-01-01", 11, "YS", lambda d: f"{d.year}-{(d.year + 1) % 100:02}"),
        ("1990-01-01", 30, "YS", lambda d: f"{d.year}/{d.year + 1}"),
        ("1990-01-01", 30, "YS", "FY%y"),
        ("1990-01-01", 60, "QS", lambda d: f"Q{d.quarter} {d:%y}"),
        ("1990-01-01", 30, "6MS", lambda d: f"{d.year} H{1 + d.month // 7}"),
        ("2021-01-15", 30, "SME", "%F"),
        ("2021-01-01", 30, "SMS-16", "%F"),
        (
            "2021-01-04 01:00",
            60,
            "h",
            lambda d: f"{d - pd.Timedelta(1, 'h'):%F} {d.hour or 24:02}:00",
        ),
        (
            "2021-01-04 01:00",
            60,
            "h",
            lambda d: f"{d - pd.Timedelta(1, 'h'):%Y%m%d}{d.hour or 24:02}",
        ),
    ],
)
def test_date_formats_parse(start, periods, freq, date_format):
    frame, dates = make_labelled_series(start, periods, freq, date_format)
    assert build_panel(frame, horizon=1).times.tolist() == dates.tolist()


def test_ambiguous_order_or_missing_year_raises():
    frame, dates = make_labelled_series("2023-01-01", 20, "D", "%y-%m-%d")
    with pytest.raises(InputError, match="--date-order"):
        build_panel(frame)
    assert build_panel(frame, horizon=1, date_order="year-first").times.tolist() == dates.tolist()
    with pytest.raises(InputError, match="is not a date"):
        build_panel(make_labelled_series("2023-01-01", 90, "D", "%d-%b")[0])
    with pytest.raises(InputError, match="'ns' is not like 100ms"):
        build_panel(frame, date_order="year-first", freq="ns")


@pytest.mark.parametrize(
    ("freq", "component_formats", "time_col"),
    [
        ("MS", {"Year": "%Y", "Month": "%B"}, ()),
        ("MS", {"Year": "%Y", "Period": "M%m"}, ()),
        ("MS", {"Jahr": "%Y", "Monat": "%m"}, ("Jahr", "Monat")),
        ("W-MON", {"year": "%G", "week": "%V"}, ()),
        ("D", {"day": "%d", "month": "%m", "year": "%Y"}, ()),
        ("h", {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}, ()),
        ("h", {"Date": "%F", "Hour": "%H"}, ()),
        ("30min", {"Date": "%d/%m/%Y", "Time": "%H:%M"}, ()),
        ("30min", {"Tag": "%F", "Uhrzeit": "%H:%M:%S"}, ("Tag", "Uhrzeit")),
    ],
)
def test_date_components_are_joined(freq, component_formats, time_col):
    dates = pd.date_range("2019-12-30", periods=101, freq=freq)
    frame = pd.DataFrame(
        {name: dates[:-1].strftime(date_format) for name, date_format in component_formats.items()}
    )
    panel = build_panel(frame.assign(sales=range(100)), horizon=1, time_col=time_col)
    assert panel.times.tolist() == dates.tolist()


def test_hour_column_is_ignored_with_one_row_per_day():
    frame = make_labelled_series("2023-01-01", 20, "D", "%F")[0].assign(hour=np.arange(20) % 7)
    assert get_future_dates(build_panel(frame))[0] == "2023-01-21"


def test_year_and_quarter_are_joined():
    frame = pd.DataFrame({"year": np.repeat([2020, 2021], 4), "quarter": [1, 2, 3, 4] * 2, "v": 5})
    assert get_future_dates(build_panel(frame)) == ["2022-01-01", "2022-04-01"]


@pytest.mark.parametrize(
    ("timestamp", "instant"),
    [
        ("2024-03-08 16:00 UTC-05:00", "2024-03-08 21:00"),
        ("Thu Feb 29 2024 22:00:00 GMT-0500", "2024-03-01 03:00"),
        ("Thu Feb 29 2024 22:00:00 GMT+0530 (India Standard Time)", "2024-02-29 16:30"),
        ("Thu Feb 29 22:00:00 -0500 2024", "2024-03-01 03:00"),
        ("Thu, 29 Feb 2024 22:00:00 EST", "2024-03-01 03:00"),
        ("March 8, 2024 4:00 PM GMT-5", "2024-03-08 21:00"),
        ("2024-03-08T16:00:00.1234567+01:00[Europe/Paris]", "2024-03-08 15:00:00.123456"),
        ("20240308T160000-0500", "2024-03-08 21:00"),
        (1709931600, "2024-03-08 21:00"),
        (1709931600000, "2024-03-08 21:00"),
    ],
)
@pytest.mark.parametrize("timezone", [None, "Asia/Tokyo"])
def test_timestamp_with_zone_parses_to_instant(timestamp, instant, timezone):
    notes = pd.DataFrame({"date": [timestamp], "text": "x"})
    assert build_panel(HOURS, notes, timezone=timezone).notes.times[0] == pd.Timestamp(
        instant, tz="UTC"
    )


@pytest.mark.parametrize(
    "timestamp", ["2024-03-08 16:00 IST", 1709931600, "2024-03-08T16:00-05:00"]
)
def test_zoned_note_with_naive_series_raises(timestamp):
    series = HOURS.assign(ds=HOURS["ds"].dt.tz_localize(None))
    with pytest.raises(InputError, match="--timezone"):
        build_panel(series, pd.DataFrame({"date": [timestamp], "text": "x"}))


def test_notes_whose_offset_changes_keep_their_instants():
    timestamps = pd.date_range("2024-03-08 16:00", periods=4, freq="D", tz="America/New_York")
    notes = pd.DataFrame(
        {"published": timestamps.map(pd.Timestamp.isoformat), "text": list("abcd")}
    )
    assert build_panel(HOURS, notes).notes.times.hour.tolist() == [21, 21, 20, 20]


@pytest.mark.parametrize("start", ["2023-03-20", "2023-10-25"])
@pytest.mark.parametrize("freq", ["h", "15min"])
def test_rows_per_day_are_constant_across_daylight_saving(start, freq):
    dates = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(9, "D"), freq=freq, tz="CET")
    panel = build_panel(pd.DataFrame({"ds": dates.astype(str), "y": dates.hour}), horizon=0)
    days = panel.values[:-1].reshape(9, -1)
    assert (np.nanmin(days, axis=0) == np.nanmax(days, axis=0)).all()


def test_notes_align_with_integer_steps():
    series = pd.DataFrame({"step": range(0, 50, 5), "y": 1.0})
    panel = build_panel(series, pd.DataFrame({"time": [12], "text": "x"}))
    assert get_future_dates(panel) == ["50", "55"]
    assert [row for row in range(10) if panel.notes.get_indices(row)] == [3]


@pytest.mark.parametrize(
    ("unit", "date_format"),
    [
        ("Y", "%Y"),
        ("M", "%Y-%m"),
        ("M", "%b %Y"),
        ("D", "%Y-%m-%d"),
        ("D", "%d/%m/%Y"),
        ("D", "%d %B %Y"),
    ],
)
def test_dates_before_the_nanosecond_range(unit, date_format):
    dates = (np.datetime64("1610", unit) + np.arange(91)).astype("datetime64[us]")
    labels = [date.strftime(date_format) for date in dates[:-1].tolist()]
    events = pd.DataFrame({"date": labels[19:20], "text": "Comet"}) if unit == "D" else None
    notes = pd.DataFrame({"date": ["1610-01-20"], "text": "Frost"})
    panel = build_panel(pd.DataFrame({"date": labels, "y": 1.5}), notes, events=events, horizon=1)
    np.testing.assert_array_equal(panel.times[:91], dates)


@pytest.mark.parametrize("end_date", ["9999-12-31", "31/12/9999", "2999-12-31 23:59:59"])
@pytest.mark.parametrize("timezone", [None, "UTC", "America/Chicago"])
def test_distant_end_date_covers_all_later_rows(end_date, timezone):
    series = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=9), "y": 1.5})
    events = pd.DataFrame({"date": ["2024-01-07"], "end_date": end_date, "text": "Road works"})
    panel = build_panel(series, events=events, horizon=0, timezone=timezone)
    assert panel.events.rows.tolist() == [6, 7, 8]


@pytest.mark.parametrize(
    "columns",
    [{"week": [f"2024-W{week:02}" for week in range(1, 9)]}, {"year": 2024, "week": range(1, 9)}],
)
def test_event_falls_in_its_iso_week(columns):
    events = pd.DataFrame({"date": ["2024-01-17"], "text": "Fair"})
    panel = build_panel(pd.DataFrame(columns | {"y": 1.5}), events=events)
    assert panel.events.rows.tolist() == [2]


@pytest.mark.parametrize(
    ("header", "freq", "date_format"),
    [
        (",", "MS", "%Y,%b"),
        (",", "MS", "%B,%Y"),
        ("Jahr,Monat", "MS", "%Y,%m"),
        (",", "QS", lambda date: f"{date.year},Q{date.quarter}"),
        (",", "QS", lambda date: f"{date.year},{date.quarter}"),
        (",", "MS", lambda date: f"{date.year if date.month == 1 else ''},{date:%B}"),
        (",,", "D", "%Y,%m,%d"),
    ],
)
def test_date_components_are_found_by_their_cells(header, freq, date_format, tmp_path):
    frame, dates = make_labelled_series("2019-01-01", 40, freq, date_format)
    rows = "".join(f"{date},{100 + y},{y / 7:.1f}\n" for date, y in frame.to_numpy())
    (tmp_path / "a.csv").write_text(f"{header},index,change on a year earlier\n{rows}")
    panel = build_panel(tmp_path / "a.csv", horizon=1, target_cols="index")
    assert panel.times.tolist() == dates.tolist()


def test_fractions_named_after_a_year_are_not_dates():
    frame = pd.DataFrame({"growth over last year": [2.5, 2.4, 2.1], "y": [1, 2, 3]})
    with pytest.raises(InputError, match="seems to hold the dates"):
        build_panel(frame)


@pytest.mark.parametrize("month_count", [9, 30])
def test_only_the_values_need_a_name(month_count, tmp_path):
    frame, dates = make_labelled_series("2019-01-01", month_count, "MS", "%Y,%b")
    rows = "".join(f"{store},{date},{y}.5\n" for store in "ab" for date, y in frame.to_numpy())
    (tmp_path / "a.csv").write_text(f",,,index\n{rows}")
    assert build_panel(tmp_path / "a.csv", horizon=1).times.tolist() == dates.tolist() * 2


@pytest.mark.parametrize("months", ["Februar März April Mai", "Février Mars Avril Mai"])
def test_month_column_may_be_in_another_language(months):
    frame = pd.DataFrame({"a": 2024, "b": months.split(), "y": 1.5})
    assert get_future_dates(build_panel(frame)) == ["2024-06-01", "2024-07-01"]
