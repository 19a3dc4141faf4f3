"""Nothing that was unknown at a cutoff may reach a forecast from it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from spectf_jax import Forecaster
from tests.helpers import HORIZON, build_panel

BANDS = ["SpecTF-lo-95", "SpecTF-lo-80", "SpecTF", "SpecTF-hi-80", "SpecTF-hi-95"]
ZONES = st.sampled_from(
    ["UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata", "Australia/Sydney"]
)
FORMATTERS = st.sampled_from(
    [
        lambda times: times,
        lambda times: times.map(pd.Timestamp.isoformat),
        lambda times: times.strftime("%Y-%m-%d %H:%M UTC%z"),
        lambda times: times.strftime("%a %b %d %Y %H:%M:%S GMT%z"),
        lambda times: times.strftime("%a, %d %b %Y %H:%M:%S %z"),
        lambda times: times.as_unit("s").asi8,
        lambda times: times.as_unit("ms").asi8,
    ]
)


def generate_announcements(dates, rng):
    """Returns events with spans, notes that name a future day, and their effect on each row."""
    table, effects = [], np.zeros(len(dates) + 2)
    for row in np.flatnonzero(rng.random(len(dates)) < 0.2):
        listed, weeks, lead = rng.random() < 0.5, rng.integers(2), rng.integers(-3, 70)
        published, text = dates[row] - pd.Timedelta(days=lead), f"A fair on {dates[row]:%d %B}."
        end = dates[row] + pd.Timedelta(weeks=weeks * listed)
        table.append((dates[row], end, published, "A flood" if listed else text, listed))
        effects[row : row + 1 + weeks * listed] += -250 if listed else 250
    table = pd.DataFrame(table, columns=["date", "end_date", "published", "text", "listed"])
    listed = table.pop("listed")
    mentions = table.loc[~listed, ["published", "text"]].rename(columns={"published": "date"})
    return table[listed], mentions, effects[:-2]


# Each example takes two fits or more, so shrinking a failure would take minutes.
@pytest.mark.parametrize(("windows", "refit"), [(30, False), (2, True)])
@settings(derandomize=True, deadline=None, max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 2**16))
def test_data_after_a_cutoff_does_not_change_its_forecast(
    synthetic_dataset, encoder, windows, refit, seed
):
    rng, model = np.random.default_rng(seed), Forecaster(HORIZON, encoder=encoder)
    events, mentions, effects = generate_announcements(synthetic_dataset[0]["date"], rng)
    series = synthetic_dataset[0].assign(sales=synthetic_dataset[0]["sales"] + effects)
    notes = pd.concat([synthetic_dataset[1], mentions], ignore_index=True)
    options = {"n_windows": windows, "refit": refit, "level": [80, 95]}
    original = model.cross_validation(series, notes, events=events, **options)

    cutoff = pd.Timestamp(rng.choice(original["cutoff"].unique()[:-1]))
    outliers, day = rng.normal(0, 1e5, len(series)), pd.Timedelta(days=1)
    series = series.assign(sales=series["sales"].where(series["date"] <= cutoff, outliers))
    notes = notes.assign(text=notes["text"].where(notes["date"] <= cutoff, "The mills will pause."))
    notes.loc[len(notes)] = [cutoff + day, f"A fair on {cutoff + 14 * day:%d %B}."]
    events = events[events["published"] <= cutoff].reset_index(drop=True)
    events.loc[len(events)] = [cutoff - 14 * day, cutoff + 21 * day, cutoff + day, "A flood"]
    altered = model.cross_validation(series, notes, events=events, **options)
    is_before_change = original["cutoff"] <= cutoff
    np.testing.assert_allclose(
        altered[is_before_change][BANDS], original[is_before_change][BANDS], rtol=1e-6
    )
    assert not np.allclose(altered[~is_before_change][BANDS], original[~is_before_change][BANDS])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["2024-03-08", "2024-03-29", "2024-10-25"]),
    ZONES,
    ZONES,
    FORMATTERS,
    FORMATTERS,
)
def test_text_is_first_visible_at_the_next_row_in_any_zone_and_format(
    start, zone, text_zone, format_times, format_text_times
):
    hours = pd.date_range(start, periods=120, freq="h", tz="UTC")
    stamps = hours[3:100:5] + pd.Timedelta(minutes=20)
    series = pd.DataFrame({"ds": format_times(hours.tz_convert(zone)), "y": np.arange(120.0)})
    text = pd.DataFrame(
        {
            "published": format_text_times(stamps.tz_convert(text_zone)),
            "text": stamps.asi8.astype(str),
        }
    )
    panel = build_panel(series, text, events=text.assign(date=hours[-1]))
    rows = [row for row in range(len(panel.values)) for _ in panel.notes.get_indices(row)]
    for visible_rows in (rows, np.sort(panel.events.visible)):
        delays = hours[panel.values[visible_rows].astype(int)] - stamps
        # The delay is an hour longer where the row of a repeated hour is dropped.
        assert set(delays) <= {pd.Timedelta(minutes=40), pd.Timedelta(minutes=100)}


def test_as_of_does_not_change_what_a_fit_learns(fitted_forecaster, synthetic_dataset, encoder):
    series, notes = synthetic_dataset
    late_date = series["date"].iloc[-1] + pd.Timedelta(days=2)
    extended_notes = pd.concat([notes, pd.DataFrame({"date": [late_date], "text": "A new word."})])
    model = Forecaster(HORIZON, encoder=encoder).fit(series, extended_notes, as_of=late_date)
    pd.testing.assert_frame_equal(model.predict(series, notes), fitted_forecaster.predict())
