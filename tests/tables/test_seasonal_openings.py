"""Series that have rows in only a part of each year."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax.data.reading import read_panel
from tests.helpers import build_panel, get_future_dates


def make_seasonal_frame(start, end, freq, months):
    dates = pd.date_range(start, end, freq=freq)
    dates = dates[dates.month.isin(months)]
    return pd.DataFrame({"date": dates, "y": 50.5 + dates.day_of_week})


@pytest.mark.parametrize(
    ("start", "end", "freq", "months", "expected"),
    [
        ("2020-06-01", "2023-08-31", "D", [6, 7, 8], ["2024-06-01", "2024-06-02"]),
        ("2022-06-01", "2023-08-31", "D", [6, 7, 8], ["2024-06-01", "2024-06-02"]),
        ("2020-11-01", "2024-02-28", "D", [11, 12, 1, 2], ["2024-02-29", "2024-11-01"]),
        ("2019-11-01", "2023-02-27", "D", [11, 12, 1, 2], ["2023-02-28", "2023-11-01"]),
        ("2021-03-01", "2024-01-31", "D", [1, *range(3, 13)], ["2024-03-01", "2024-03-02"]),
        ("2020-04-01", "2023-04-30", "D", [4, 10], ["2023-10-01", "2023-10-02"]),
        ("2021-05-01", "2023-09-30", "B", [5, 6, 7, 8, 9], ["2024-05-01", "2024-05-02"]),
        ("2020-06-01", "2023-08-31", "W", [6, 7, 8], ["2024-06-02", "2024-06-09"]),
        ("2020-06-01", "2023-08-31", "W-FRI", [6, 7, 8], ["2024-06-07", "2024-06-14"]),
        ("2021-07-01", "2023-07-31 23:00", "h", [7], ["2024-07-01", "2024-07-01 01:00:00"]),
    ],
)
def test_grid_skips_the_closed_season(start, end, freq, months, expected):
    frame = make_seasonal_frame(start, end, freq, months)
    panel = build_panel(frame)
    assert panel.times[: len(frame)].tolist() == frame["date"].tolist()
    assert get_future_dates(panel) == expected


def test_season_may_start_within_a_month():
    dates = pd.date_range("2020-01-01", "2023-12-31")
    dates = dates[pd.Series(dates.strftime("%m-%d")).between("05-15", "09-10")]
    panel = build_panel(pd.DataFrame({"date": dates, "y": 50.5}))
    assert get_future_dates(panel) == ["2024-05-15", "2024-05-16"]
    assert panel.frequency.seasons[-1] == len(dates) / 4


def test_single_row_out_of_season_is_dropped_with_a_warning():
    frame = make_seasonal_frame("2020-06-01", "2023-08-31", "D", [6, 7, 8])
    frame.loc[len(frame)] = [pd.Timestamp("2021-12-24"), 3.0]
    panel, _, messages = read_panel(frame, horizon=1)
    assert get_future_dates(panel) == ["2024-06-01"]
    assert "(2021-12-24)" in messages[-1]


def test_single_outage_is_not_a_closed_season():
    dates = pd.date_range("2022-03-01", "2023-07-31")
    frame = pd.DataFrame({"date": dates[dates.month != 8], "y": 50.5})
    assert get_future_dates(build_panel(frame))[0] == "2023-08-01"


def test_series_that_stopped_closing_continues():
    frame = make_seasonal_frame("2020-06-01", "2023-08-31", "D", [6, 7, 8])
    autumn = make_seasonal_frame("2023-09-01", "2023-11-10", "D", [9, 10, 11])
    assert get_future_dates(build_panel(pd.concat([frame, autumn])))[0] == "2023-11-11"


def test_series_of_one_season_each_have_no_closure():
    frame = make_seasonal_frame("2020-06-01", "2023-08-31", "D", [6, 7, 8])
    assert not build_panel(frame.assign(id=frame["date"].dt.year)).frequency.has_closures


def test_missing_zero_fills_the_closed_season():
    frame = make_seasonal_frame("2020-06-01", "2023-08-31", "D", [6, 7, 8])
    assert get_future_dates(build_panel(frame, missing="zero"))[0] == "2023-09-01"


def test_new_data_keeps_and_extends_the_season_of_the_fit():
    frame = make_seasonal_frame("2020-06-01", "2023-08-31", "D", [6, 7, 8])
    frequency = build_panel(frame).frequency
    assert get_future_dates(read_panel(frame[-20:], horizon=1, frequency=frequency).panel) == [
        "2024-06-01"
    ]
    longer = make_seasonal_frame("2024-08-01", "2024-09-05", "D", [8, 9])
    panel = read_panel(longer, horizon=1, frequency=frequency).panel
    assert (np.isfinite(panel.values).sum(), get_future_dates(panel)) == (
        len(longer),
        ["2025-06-01"],
    )
