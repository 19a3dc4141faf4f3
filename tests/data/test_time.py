"""The time grid, and the step on which each note becomes visible."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.reading import read_panel
from spectf_jax.data.step_text import pool_embeddings
from tests.helpers import build_dataset, build_weekly_frame

FREQUENCIES = [
    "15min",
    "h",
    "D",
    "B",
    "W-MON",
    "W-THU",
    "2W-SUN",
    "MS",
    "ME",
    "BME",
    "QS",
    "QE",
    "YS",
]


@pytest.mark.parametrize("freq", FREQUENCIES)
@settings(derandomize=True, deadline=None, max_examples=5)
@given(st.sets(st.integers(1, 58), max_size=6), st.sampled_from([None, "Europe/Paris"]))
def test_the_grid_keeps_its_anchor_over_gaps_and_clock_changes(freq, gaps, zone):
    dates = pd.date_range("2021-03-27", periods=64, freq=freq, tz=zone)
    frame = pd.DataFrame({"ds": dates[:60], "y": np.arange(60.0)}).drop(index=gaps)
    panel = read_panel(frame.sample(frac=1, random_state=0), horizon=4).panel
    real = ~panel.times.duplicated()  # An hour that DST skips repeats a timestamp.
    assert panel.times[real].tolist() == dates.tolist()
    np.testing.assert_array_equal(panel.values[real], frame["y"].reindex(range(64)))


@pytest.mark.parametrize(
    ("labels", "expected_next"),
    [
        (["2021", "2022", "2023"], "2024-01-01"),
        (["2023-01", "2023-02", "2023-03"], "2023-04-01"),
        (["Jan 2023", "Feb 2023", "Mar 2023"], "2023-04-01"),
        (["Q2 2023", "Q3 2023", "Q4 2023"], "2024-01-01"),
        (["2020-W51", "2020-W52", "2020-W53"], "2021-01-04"),
        (["1700000000", "1700000060", "1700000120"], "2023-11-14 22:16:20"),
        (
            ["2023-10-29T01:00+02:00", "2023-10-29T02:00+02:00", "2023-10-29T02:00+01:00"],
            "2023-10-29T02:00Z",
        ),
    ],
)
def test_period_formats(labels, expected_next):
    panel = read_panel(pd.DataFrame({"date": labels, "y": [1, 2, 3]}), horizon=1).panel
    assert panel.times.iloc[-1] == pd.Timestamp(expected_next)


def test_oversized_input_is_rejected_before_allocation():
    ends = pd.Timestamp("2000-01-01") + pd.to_timedelta([*range(7), 999], "D")
    sparse = pd.DataFrame({"id": np.arange(21_000).repeat(8), "ds": np.tile(ends, 21_000), "y": 1})
    tracemalloc.start()
    with pytest.raises(InputError, match="past the limit of 20,000,000"):
        read_panel(sparse)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # One array over the grid would take 168 MB.
    with pytest.raises(InputError, match="over 1,000,000 characters"):
        read_panel(build_weekly_frame([1, 2]).assign(text=["short", "x" * 1_000_001]))


def test_a_repeated_hour_needs_its_zone():
    hours = pd.date_range("2023-10-29", periods=6, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"ds": hours.tz_localize(None), "y": range(6)})
    with pytest.raises(InputError, match="--timezone"):
        read_panel(frame)
    assert read_panel(
        frame, None, ReadOptions(timezone="Europe/Paris")
    ).panel.times.tolist() == list(hours)


@pytest.mark.parametrize(
    ("duplicates", "values"),
    [("sum", [1, 6, 5]), ("mean", [1, 3, 5]), ("consecutive", [1, 2, 4, 5])],
)
def test_conflicting_rows(duplicates, values):
    frame = build_weekly_frame([1.0, 2, 5]).iloc[[0, 1, 1, 2]].assign(sales=[1, 2, 4, 5])
    assert (
        read_panel(frame, None, ReadOptions(duplicates=duplicates)).panel.values.tolist() == values
    )


def find_note_row(series, note, **options):
    panel = read_panel(series, pd.DataFrame([note | {"text": "x"}]), ReadOptions(**options)).panel
    return next(
        (row for row in range(len(panel.values)) if panel.notes and panel.notes.get_indices(row)),
        None,
    )


WEEKS = build_weekly_frame([1.0, 2, 3])  # Mondays, from 5 January 2015.
MONTHS = WEEKS.assign(date=pd.date_range("2015-01-01", periods=3, freq="MS"))
HOURS = pd.DataFrame({"date": pd.date_range("2015-01-05 22:00", periods=4, freq="h"), "y": 1})


@pytest.mark.parametrize(
    ("series", "note", "options", "row"),
    [
        (WEEKS, {"date": "2015-01-12"}, {}, 1),
        (WEEKS, {"date": "2015-01-12 23:30"}, {}, 1),
        (WEEKS, {"date": "2015-01-13"}, {}, 2),
        (WEEKS, {"date": "2015-01-13"}, {"dates_mark": "start"}, 1),
        (WEEKS, {"date": "2015-01-12"}, {"text_delay": "1D"}, 2),
        (WEEKS, {"date": "2015-01-20"}, {}, None),
        (WEEKS, {"date": "2015-01-05", "end_date": "2015-01-11"}, {}, 1),
        (WEEKS, {"end_date": "2015-01-11", "published": "2015-01-15"}, {}, 2),
        (
            WEEKS.assign(end_date=WEEKS["date"] + pd.Timedelta(days=6)),
            {"date": "2015-01-18"},
            {},
            1,
        ),
        (MONTHS, {"date": "2015-01-31"}, {}, 0),
        (MONTHS, {"date": "2015-01-31"}, {"dates_mark": "end"}, 1),
        (HOURS, {"date": "2015-01-05"}, {}, 2),
        (HOURS, {"date": "2015-01-05T21:30Z"}, {"timezone": "Europe/Paris"}, 1),
    ],
)
def test_when_a_note_becomes_visible(series, note, options, row):
    assert find_note_row(series, note, **options) == row


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.tuples(st.integers(-20, 90), st.sampled_from(["a", "b", "c", None])), min_size=1)
)
def test_each_note_is_on_its_first_visible_row_or_is_reported(offsets_and_stores):
    series = pd.concat([build_weekly_frame(np.arange(10.0)).assign(store=name) for name in "ab"])
    days, stores = zip(*offsets_and_stores, strict=True)
    dates = series["date"].iloc[0] + pd.to_timedelta(days, "D")
    notes = pd.DataFrame(
        {"date": dates, "store": stores, "text": [f"n{n}" for n in range(len(days))]}
    )
    panel, _, messages = read_panel(series, notes)
    expected = {
        (10 * series_index + -(-day // 7), f"n{n}")
        for n, (day, store) in enumerate(offsets_and_stores)
        for series_index, name in enumerate("ab")
        if store in (name, None) and -7 < day <= 63
    }
    aligned = panel.notes
    actual = (
        {
            (r, aligned.texts[aligned.text_index[n]])
            for r in range(20)
            for n in aligned.get_indices(r)
        }
        if aligned
        else set()
    )
    assert actual == expected
    assert sum(int(r.split()[0]) for r in messages if r[0].isdigit()) == len(offsets_and_stores)


def test_a_step_pools_series_notes_and_shared_notes():
    series = pd.concat([WEEKS.assign(store=name) for name in "ab"])
    notes = pd.DataFrame(
        {"date": WEEKS["date"][1], "store": ["a", "a", None], "text": ["p", "q", "r"]}
    )
    text = pool_embeddings(read_panel(series, notes).panel, np.float32([[1], [2], [6], [-1]]))
    assert text.vectors[text.slots, 0].tolist() == [-1, 3, -1, -1, 6, -1]
    assert text.counts[text.slots].tolist() == [0, 3, 0, 0, 1, 0]


def test_several_targets_become_series_that_share_the_notes():
    frame = WEEKS.assign(
        returns=[7, 8, 9], note=[None, "The shop opens a day late.", None], colour="red"
    )
    panel, _, messages = read_panel(frame, None, ReadOptions(target_cols=("sales", "returns")))
    assert panel.keys["unique_id"].tolist() == ["sales", "returns"]
    assert [len(panel.notes.get_indices(row)) for row in range(6)] == [0, 1, 0, 0, 1, 0]
    assert "ignored 'colour'" in messages[1]


def test_shuffling_keeps_notes_within_their_split(synthetic_dataset):
    dataset = build_dataset(*synthetic_dataset)
    before, after = (d.text.vectors[d.text.slots, 0] for d in (dataset, dataset.shuffle_text(0)))
    assert (before != after).mean() > 0.5
    for split in range(3):
        assert sorted(before[dataset.splits == split]) == sorted(after[dataset.splits == split])
