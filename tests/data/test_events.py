"""The rows that events, holidays and date mentions cover, and their visibility."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError
from spectf_jax.data import events as events_lib
from spectf_jax.data.panel import EVENT_LEAD, EventKind
from tests.helpers import build_panel, build_weekly_frame

# Row n of a series is the day n + 1 of March 2024, which began on a Friday.
MARCH = pd.DataFrame({"date": pd.date_range("2024-03-01", periods=20), "y": np.arange(20.0)})
STORES = pd.concat([MARCH.assign(store=name) for name in "ab"])
ROW_COUNT = 20 + 2 + EVENT_LEAD


def build_table(*rows):
    return pd.DataFrame([{"text": "x"} | row for row in rows])


def list_entries(panel):
    events = panel.events
    return list(zip(events.rows.tolist(), events.visible.tolist(), strict=True)) if events else []


@pytest.mark.parametrize(
    ("event", "as_of", "expected"),
    [
        ({"date": "2024-03-10"}, None, [(9, 7)]),
        ({"date": "2024-03-01"}, None, [(0, 0)]),
        ({"date": "2024-03-10 21:00", "published": "2024-03-03"}, None, [(9, 2)]),
        ({"date": "2024-03-10", "published": "2024-03-12"}, None, [(9, 11)]),
        ({"date": "2024-03-10", "published": "2023-01-01"}, None, [(9, 0)]),
        ({"date": "2024-03-10", "end_date": "2024-03-12"}, None, [(9, 7), (10, 7), (11, 7)]),
        ({"date": "2024-03-25"}, None, [(24, 22)]),
        ({"date": "2024-03-26"}, None, []),
        ({"date": "2024-03-22", "published": "2024-03-21"}, None, [(21, 19)]),
        ({"date": "2024-03-22", "published": "2024-03-21"}, "2024-03-21", [(21, 19)]),
    ],
)
def test_event_rows_and_visibility(event, as_of, expected):
    panel = build_panel(MARCH, events=build_table(event), as_of=as_of)
    assert list_entries(panel) == expected
    assert len(panel.values) == (ROW_COUNT if expected else 22)


@pytest.mark.parametrize(
    ("dates", "date", "rows"),
    [
        (pd.date_range("2024-03-01", periods=72, freq="h"), "2024-03-02", range(24, 48)),
        (pd.date_range("2024-03-01", periods=72, freq="h"), "2024-03-01 10:30", [10]),
        (pd.date_range("2024-01-01", periods=6, freq="MS"), "2024-03-31", [2]),
        (pd.date_range("2024-01-31", periods=6, freq="ME"), "2024-03-30", [2]),
        (pd.date_range("2024-01-31", periods=6, freq="ME"), "2024-05-01", [4]),
        (pd.date_range("2024-01-31", periods=6, freq="ME"), "2024-03-31", [2]),
        (pd.date_range("2024-03-03", periods=6, freq="W"), "2024-03-04", [1]),
        (pd.bdate_range("2024-03-04", periods=20), "2024-03-09", []),
    ],
)
def test_an_event_covers_the_periods_that_contain_it(dates, date, rows):
    panel = build_panel(pd.DataFrame({"ds": dates, "y": 1.5}), events=build_table({"date": date}))
    assert [row for row, _ in list_entries(panel)] == list(rows)


def test_events_apply_to_matching_series_and_every_target():
    events = build_table({"date": "2024-03-05"}, {"date": "2024-03-07", "store": "b", "text": "y"})
    panel = build_panel(STORES.assign(z=1), events=events, target_cols=["y", "z"])
    assert panel.series[panel.events.rows].tolist() == [0, 1, 1, 2, 3, 3]
    assert [panel.events.texts[n] for n in panel.events.text_index] == list("xxyxxy")
    assert (panel.events.rows - panel.events.visible == 2).all()


def test_a_note_that_is_published_before_its_date_is_an_event_too():
    notes = build_table(
        {"date": "2024-03-10", "published": "2024-03-03"},
        {"date": "2024-03-04", "published": "2024-03-04"},
    )
    panel = build_panel(MARCH, notes, text_delay="1D")
    assert list_entries(panel) == [(9, 3)]
    assert panel.events.kind.tolist() == [EventKind.LISTED]
    assert [row for row in range(20) if panel.notes.get_indices(row)] == [3, 4]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("A fair on 14 March.", [14]),
        ("Closed March 14th, 2024 and 2024-03-16.", [14, 16]),
        ("From 14 to 16 March", [14, 15, 16]),
        ("Fermé le 14 mars", [14]),
        ("Am 14. März und am 16.03.2024", [14, 16]),
        ("A strike next Friday", [8]),
        ("It will rain on Monday, and tomorrow.", [6, 11]),
        ("Opening in two weeks", [19]),
        ("He said on Friday that 14 markets and 15 may close.", []),
        ("It rained on 2 March and on 14 March 2023.", []),
    ],
)
def test_dates_inside_a_note(text, days):
    panel = build_panel(MARCH, build_table({"date": "2024-03-05", "text": text}))
    assert list_entries(panel) == [(day - 1, 4) for day in days]
    if days:
        assert (panel.events.texts, set(panel.events.kind)) == ([text], {EventKind.MENTIONED})


def get_holiday_names(panel):
    events = panel.events
    days = panel.times[events.rows].dt.strftime("%m-%d")
    return {
        (int(panel.series[r]), d): events.texts[n]
        for r, d, n in zip(events.rows, days, events.text_index, strict=True)
    }


def test_holidays_by_code_and_by_column():
    spring = pd.DataFrame({"date": pd.date_range("2024-04-20", "2024-05-01"), "y": 1.5})
    madrid = build_panel(spring, holidays="ES-MD")
    assert get_holiday_names(madrid) == {(0, "05-01"): "Labor Day", (0, "05-02"): "Madrid Day"}
    two_countries = pd.concat(
        [spring.assign(store=1, land="IT"), spring.assign(store=2, land="US")]
    )
    panel = build_panel(two_countries, holidays="land")
    assert list(get_holiday_names(panel)) == [(0, "04-25"), (0, "05-01")]
    assert panel.events.visible.tolist() == [0, 0]
    with pytest.raises(InputError, match="neither a column nor a known code"):
        build_panel(spring, holidays="ES-XX")


@pytest.fixture
def event_panel():
    events = build_table({"date": "2024-03-10"}, {"date": "2024-03-15", "published": "2024-04-01"})
    later_series = MARCH.assign(store="c", date=pd.date_range("2024-03-02", periods=20))
    # Stores a and b end first, so an event published after their end is never visible to them.
    return build_panel(pd.concat([STORES, later_series]), events=events, holidays="IE")


def test_a_late_event_is_visible_only_from_the_last_row_and_a_late_note_from_none():
    events = build_table({"date": "2024-03-18", "published": "2024-03-25"})
    assert list_entries(build_panel(MARCH, events=events)) == [(17, 19)]
    notes = build_table({"date": "2024-03-21", "text": "A fair on 22 March."})
    assert all(visible == ROW_COUNT for _, visible in list_entries(build_panel(MARCH, notes)))


def test_take_reindexes_events(event_panel):
    sliced_panel = event_panel.take(np.arange(ROW_COUNT + 8, ROW_COUNT + 16))
    assert list_entries(sliced_panel) == [(1, 0), (6, 8)]


def test_drop_delay_and_shuffle_preserve_holidays(event_panel):
    def select_kind(panel, kind):
        return [
            entry
            for entry, entry_kind in zip(list_entries(panel), panel.events.kind, strict=True)
            if entry_kind == kind
        ]

    holidays = select_kind(event_panel, EventKind.HOLIDAY)
    assert list_entries(event_panel.drop_notes()) == holidays != []
    delayed = event_panel.delay_notes()
    assert select_kind(delayed, EventKind.LISTED)[:2] == [(9, 8), (14, ROW_COUNT)]
    shuffled = event_panel.shuffle_notes((event_panel.steps >= 12).astype(int), seed=1)
    assert (
        select_kind(shuffled, EventKind.HOLIDAY)
        == select_kind(delayed, EventKind.HOLIDAY)
        == holidays
    )
    (early, early_visible), (late, late_visible) = select_kind(shuffled, EventKind.LISTED)[:2]
    assert (early, late) != (9, 14)
    assert early < 12 <= late < 20
    assert (early_visible, late_visible) == (max(early - 2, 0), ROW_COUNT)


def test_too_many_events_are_refused(monkeypatch):
    monkeypatch.setattr(events_lib, "MAX_EVENT_ENTRIES", 30)
    with pytest.raises(InputError, match="past the limit of 30"):
        build_panel(STORES, events=build_table({"date": "2024-03-01", "end_date": "2024-03-20"}))


def test_as_of_puts_later_notes_on_their_own_rows():
    notes = build_table(
        *({"date": date, "text": date} for date in ("2015-01-19", "2015-01-28", "2015-01-31"))
    )
    for as_of, counts in ((None, [0, 0, 1, 0, 0]), ("2015-01-29", [0, 0, 1, 0, 1])):
        panel = build_panel(build_weekly_frame([1.0, 2, 3]), notes, as_of=as_of)
        assert [len(panel.notes.get_indices(row)) for row in range(5)] == counts
