"""Events that are listed more than once count once."""

import pandas as pd
import pytest

from tests.helpers import build_panel

DAYS = pd.DataFrame({"date": pd.date_range("2024-03-01", periods=20), "y": 1.5})
STORES = pd.concat([DAYS.assign(store=name) for name in "ab"])
FAIR = {"date": "2024-03-05", "end_date": "2024-03-07", "text": "Farmers' fair"}
EVENTS = [FAIR | {"published": "2024-03-02"}, FAIR | {"date": "2024-03-11", "end_date": None}]


def list_entries(series, records):
    events = build_panel(series, events=pd.DataFrame(records)).events
    texts = [events.texts[index] for index in events.text_index]
    assert set(texts) == set(events.texts)
    return list(zip(events.rows, texts, events.visible, strict=True))


@pytest.mark.parametrize(
    "changes",
    [
        {"text": "FARMERS  FAIR!"},
        {"published": "2024-03-04"},
        {"store": "b"},
        {"date": "2024-03-06 18:00", "end_date": None, "text": "farmers\u2019 fair."},
    ],
)
def test_duplicate_changes_nothing(changes):
    assert list_entries(STORES, [FAIR | changes, *EVENTS]) == list_entries(STORES, EVENTS)


def test_overlapping_duplicate_is_not_visible_early_on_its_extra_days():
    extension = FAIR | {"end_date": "2024-03-08", "published": "2024-03-07"}
    entries = list_entries(DAYS, [EVENTS[0], extension])
    assert [(row, visible) for row, _, visible in entries] == [(4, 1), (5, 1), (6, 1), (7, 6)]


@pytest.mark.parametrize(
    "second", [{"date": "2024-03-06"}, {"text": "Prices +1.5%"}, {"text": "Prices -15%"}]
)
def test_distinct_events_in_one_period_both_count(second):
    weeks = pd.DataFrame({"date": pd.date_range("2024-03-03", periods=6, freq="W"), "y": 1.5})
    first = {"date": "2024-03-05", "text": "Prices -1.5%"}
    assert [row for row, *_ in list_entries(weeks, [first, first | second])] == [1, 1]
