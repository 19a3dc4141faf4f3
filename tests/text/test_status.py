"""The status of an event's text, and the events that a cancellation names."""

import pandas as pd
import pytest

from spectf_jax.text.status import Status, classify_texts, find_cancellations
from tests.helpers import build_daily_frame, build_panel

TEXTS_BY_STATUS = {
    Status(0): [
        "",
        "No Country for Old Men",
        "FILM: NO COUNTRY FOR OLD MEN",
        "Concert at the arena, no parking",
        "Concert (rescheduled from March)",
        "Concert moved to the main hall",
        "Concert not cancelled",
        "Rescheduled concert",
        "Strike: trains cancelled",
        "Dance competition",
        "Match against a rival",
        "The plant is open all day",
        "Plant reopens after closure",
        "Grippeimpfung ohne Termin",
        "No major change is expected in the pattern. " * 5,
    ],
    Status.CANCELLED: [
        "POSTPONED: Concert",
        "Macbeth. Postponed until June.",
        "Concert. It has been cancelled.",
        "Concert at the arena - will not take place",
        "Concert moved to 5 May",
        "No Concert Tonight",
        "Der Markt fällt heute aus",
        "Le concert n'aura pas lieu",
        "No habrá feria",
        "Concert cancelled. " + "Tickets are refunded at the box office. " * 9,
    ],
    Status.CLOSURE: [
        "OUTAGE BEGINS TOMORROW",
        "Outage over the weekend",
        "The plant is not open",
        "Website down",
        "Plant shut because a delivery was cancelled",
        "Plant closed due to a supplier strike",
        "No. 3 line stopped",
        "La planta está cerrada",
    ],
    Status.CLOSURE | Status.CANCELLED: [
        "OUTAGE CANCELLED",
        "OUTAGE ENDED",
        "The plant is NOT shut",
        "Shutdown for maintenance postponed",
    ],
    Status.THIRD_PARTY: ["Competitor's promotion", "Rabattaktion der Konkurrenz"],
    Status.THIRD_PARTY | Status.CLOSURE: ["Acme's plant is shut", "Le musée voisin est fermé"],
}


@pytest.mark.parametrize("expected", TEXTS_BY_STATUS)
def test_statuses(expected):
    texts = TEXTS_BY_STATUS[expected]
    actual = dict(zip(texts, classify_texts(texts) & ~int(Status.SITE), strict=True))
    assert actual == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("text", "cancellation", "changes", "pair_count"),
    [
        ("Concert at the arena", "Concert cancelled", {}, 1),
        ("OUTAGE BEGINS TOMORROW", "No outage", {}, 1),
        ("Concert at the arena", "Concert cancelled", {"date": "2022-01-09"}, 0),
        ("Concert at the arena", "Concert cancelled", {"published": "2022-01-04"}, 0),
        ("Concert at the arena", "Parade cancelled", {}, 0),
        ("Competitor's promotion", "Promotion cancelled", {}, 0),
        ("Strike on the trains", "Trains cancelled", {}, 0),
    ],
)
def test_cancellation_applies_to_the_named_event_on_its_row(
    text, cancellation, changes, pair_count
):
    record = {"date": "2022-01-08", "published": "2022-01-05", "text": text}
    table = pd.DataFrame([record, record | {"text": cancellation} | changes])
    events = build_panel(build_daily_frame(range(20)), events=table).events
    pairs = events.text_index[find_cancellations(events)].T
    assert [[events.texts[x] for x in pair] for pair in pairs] == [
        [cancellation, text]
    ] * pair_count
