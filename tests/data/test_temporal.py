import datetime

import pandas as pd
import pytest

from spectf_jax.data.mentions import find_mentioned_days
from spectf_jax.data.temporal.expressions import extract_expressions
from spectf_jax.data.temporal.points import Interval
from spectf_jax.data.temporal.schedule import OPEN_END, Reference, resolve_schedule

FRIDAY = datetime.datetime(2025, 2, 28)
REFERENCE = Reference(
    FRIDAY, Interval(datetime.datetime(2025, 3, 1), datetime.datetime(2025, 3, 15))
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("martes 14 de octubre", ["10-14"]),
        ("Cerrado el mar 7 de octubre", ["10-07"]),
        ("Grève mardi 21 octobre", ["10-21"]),
        ("martedì 4 novembre", ["11-04"]),
        ("Chiuso il 14 set", ["09-14"]),
        ("Fechado no dia 3 de out", ["10-03"]),
        ("Winkel dicht op 12 mrt", ["03-12"]),
        ("Inventur 12. Mrz", ["03-12"]),
        ("Ab 9. Jänner 2026", ["01-09"]),
        ("Stocktaking on 12 März", ["03-12"]),
        ("Messe vom 30. März bis 2. April", ["03-30/04-02"]),
        ("Fair on 3, 5 and 7 May", ["05-03", "05-05", "05-07"]),
        ("Livraison demain", ["03-01"]),
        ("Streik nächsten Dienstag", ["03-04"]),
        ("Huelga dentro de dos semanas", ["03-14"]),
        ("Due 25/03/2025", ["03-25"]),
        ("Due 04/03/2025", []),
        ("sold out 3 days", []),
        ("4 out of 5", []),
        ("We sold 14 set menus", []),
        ("Replaced 2 gen 3 boards, 5 decks, 12 marbles and 3 novels", []),
        ("The sun will shine", []),
        ("Support will be open 24/7", []),
        ("It will be 1/3 of the usual", []),
        ("Firmware 1.4.12 is out", []),
        ("On 31 April", []),
    ],
)
def test_note_mentions_the_written_day_or_none(text, expected):
    days = find_mentioned_days(pd.Series(["No date", text]), pd.Series([pd.Timestamp(FRIDAY)] * 2))
    actual = [
        "/".join(dict.fromkeys([f"{first:%m-%d}", f"{last:%m-%d}"]))
        for first, last in days.itertuples(index=False)
    ]
    assert actual == expected
    assert set(days.index) <= {1}


def format_interval(interval):
    start, end = (f"{time:%m-%d %H:%M}".removesuffix(" 00:00") for time in interval)
    return f"{start}/{'' if interval.end == OPEN_END else end}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from 3 to 7 March", ["03-03/03-08"]),
        ("March 3-7", ["03-03/03-08"]),
        ("between the 10th and the 12th", ["03-10/03-13"]),
        ("for five days from 11 March", ["03-11/03-16"]),
        ("for 3 working days from Thursday", ["03-06/03-11"]),
        ("from 10 March onwards", ["03-10/"]),
        ("until the end of March", ["03-01/04-01"]),
        ("next week", ["03-03/03-10"]),
        ("Mon-Wed next week", ["03-03/03-06"]),
        ("the next three days", ["03-01/03-04"]),
        ("the first Monday of April", ["04-07/04-08"]),
        ("next week except Wednesday", ["03-03/03-05", "03-06/03-10"]),
        ("every Sunday", ["03-02/03-03", "03-09/03-10"]),
        ("on Good Friday", ["04-18/04-19"]),
        ("tomorrow 2-5pm", ["03-01 14:00/03-01 17:00"]),
        ("from 22:00 to 02:00 on 4 March", ["03-04 22:00/03-05 02:00"]),
        ("from 2025-03-04 12:00:00 for 2 hours", ["03-04 12:00/03-04 14:00"]),
        ("for 2 days every 10 days from 1 March", ["03-01/03-03", "03-11/03-13"]),
        ("vom 3. bis 5.3.", ["03-03/03-06"]),
        ("in KW 11", ["03-10/03-17"]),
        ("morgen von 8 bis 12 Uhr", ["03-01 08:00/03-01 12:00"]),
        ("du 1er au 4 mars", ["03-01/03-05"]),
        ("le 4 mars de 9h à 11h30", ["03-04 09:00/03-04 11:30"]),
        ("la semana que viene", ["03-03/03-10"]),
        ("del 3 al 5 de marzo de 2025", ["03-03/03-06"]),
    ],
)
def test_schedule_has_the_stated_intervals(text, expected):
    intervals = resolve_schedule(extract_expressions(text), REFERENCE)
    assert [format_interval(interval) for interval in intervals] == expected


@pytest.mark.parametrize(
    "text",
    [
        "for three days",
        "from 14:00",
        "two days in March",
        "in mid-March",
        "from 9 to 3 March",
        "30 February",
    ],
)
def test_vague_or_impossible_schedule_raises(text):
    with pytest.raises(ValueError, match=r"start|exact|exist"):
        resolve_schedule(extract_expressions(text), REFERENCE)
