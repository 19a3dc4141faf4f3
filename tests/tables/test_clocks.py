"""Steps under a second, and timestamps that drift or jitter."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError
from tests.helpers import build_panel

START = pd.Timestamp("2024-05-06 09:00")


def make_frame(seconds):
    times = START + pd.to_timedelta(np.round(np.asarray(seconds) * 1e6).astype(int), "us")
    return pd.DataFrame({"time": times, "y": np.arange(len(times)) + 100.5})


def get_future_gaps(panel):
    return set(panel.times[panel.last_rows[0] :].diff().dropna().dt.total_seconds())


@pytest.mark.parametrize("step", [0.25, 0.02, 0.0005, 1.5])
@pytest.mark.parametrize("timezone", [None, "Europe/Paris"])
def test_fractional_step_is_inferred(step, timezone):
    frame = make_frame(step * np.arange(60)).drop(7)
    panel = build_panel(frame, timezone=timezone)
    assert np.flatnonzero(np.isnan(panel.values)).tolist() == [7, 60, 61]
    assert get_future_gaps(panel) == {step}


def test_fractional_unix_times_have_an_exact_step():
    frame = pd.DataFrame({"time": 1714986000 + np.arange(50) / 10, "y": 1.5})
    panel = build_panel(frame)
    assert str(panel.frequency) == "100 milliseconds"
    assert panel.times.iloc[-1] == START + pd.Timedelta(5100, "ms")


def test_log_is_resampled_to_milliseconds():
    panel = build_panel(make_frame(np.arange(50) / 10), freq="500ms", duplicates="mean")
    assert panel.values[:10].tolist() == [102.5 + 5 * index for index in range(10)]
    assert get_future_gaps(panel) == {0.5}


def test_event_covers_its_fractional_step():
    events = pd.DataFrame({"date": ["2024-05-06 09:00:01.300"], "text": "Valve opens"})
    assert build_panel(make_frame(np.arange(20) / 4), events=events).events.rows.tolist() == [5]


NOISE = np.random.default_rng(0).uniform(-1, 1, 400)


@pytest.mark.parametrize(
    ("seconds", "step"),
    [
        (np.floor(60.7 * np.arange(400)), 60),
        (np.floor(299.8 * np.arange(400)), 300),
        (10.03 * np.arange(400) + 0.01 * NOISE, 10),
        (np.round(3600 * np.arange(400) + 200 * NOISE), 3600),
        (np.arange(400) + 0.05 * NOISE, 1),
        (0.2 * np.arange(400) + 0.01 * NOISE, 0.2),
    ],
    ids=["slow", "fast", "fractional", "hourly_jitter", "second_jitter", "subsecond_jitter"],
)
def test_each_row_of_an_inexact_clock_is_one_step(seconds, step):
    frame = make_frame(seconds)
    panel = build_panel(frame.drop([50, 51]))
    np.testing.assert_array_equal(panel.values[:-2], frame["y"].mask(frame.index.isin([50, 51])))
    assert get_future_gaps(panel) == {step}


@pytest.mark.parametrize("mean_gap", [0.1, 40])
def test_random_arrivals_are_refused_with_subdaily_advice(mean_gap):
    frame = make_frame(np.random.default_rng(0).exponential(mean_gap, 300).cumsum())
    with pytest.raises(InputError, match=r"not regular.*5min"):
        build_panel(frame)


def test_averaging_duplicates_keeps_the_step_of_a_drifting_clock():
    panel = build_panel(make_frame(np.floor(30.04 * np.arange(900))), duplicates="mean")
    assert str(panel.frequency) == "30 seconds"
