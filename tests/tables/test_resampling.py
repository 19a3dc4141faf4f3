"""Resampling of transaction logs, missing rows and closed slots."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError
from tests.helpers import build_panel, get_future_dates

DAYS = pd.date_range("2024-01-01", "2024-06-30")


def make_orders(count=3000, days=182, seed=0):
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(0, days * 86_400, count))
    times = DAYS[0] + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"date": times, "units": rng.integers(1, 5, count)})


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
@pytest.mark.parametrize(
    ("freq", "rule"),
    [(None, "D"), ("6h", "6h"), ("D", "D"), ("W", "W"), ("M", "MS"), ("ME", "ME"), ("Q", "QS")],
)
def test_resampling_matches_pandas(freq, rule, aggregation):
    log = make_orders(20_000)
    expected = log.set_index("date")["units"].resample(rule).agg(aggregation)
    panel = build_panel(
        log.sample(frac=1, random_state=0), horizon=0, freq=freq, duplicates=aggregation
    )
    assert panel.times.tolist() == expected.index.tolist()
    np.testing.assert_allclose(panel.values, expected)


def test_transaction_log_requires_duplicates_option():
    with pytest.raises(InputError, match=r"--duplicates.*--freq"):
        build_panel(make_orders())


def test_incomplete_last_day_is_dropped():
    log = make_orders()
    log = log[log["date"] < "2024-06-30 09:00"]
    assert get_future_dates(build_panel(log, duplicates="sum"))[0] == "2024-06-30"


def test_business_day_month_is_complete_on_last_friday():
    frame = pd.DataFrame({"date": pd.bdate_range(DAYS[0], DAYS[-1]), "y": 2})
    assert get_future_dates(build_panel(frame, freq="M", duplicates="sum"))[0] == "2024-07-01"


def test_sparse_series_are_zero_filled_to_end_of_log():
    rare = make_orders(30, days=100, seed=1).assign(store="rare")
    panel = build_panel(
        pd.concat([make_orders().assign(store="busy"), rare]), horizon=0, duplicates="sum"
    )
    values = panel.values[panel.series == 1]
    assert panel.times[panel.last_rows].tolist() == [DAYS[-1]] * 2
    assert values.sum() == rare["units"].sum()


def test_day_without_readings_is_missing():
    hours = pd.date_range(DAYS[0], periods=24 * 30, freq="h")
    frame = pd.DataFrame({"date": hours[hours.day != 10], "y": 2.5})
    values = build_panel(frame, freq="D", duplicates="sum").values
    np.testing.assert_array_equal(values[8:11], [60, np.nan, 60])


def test_identical_rows_are_deduplicated_unless_ambiguous():
    measured = pd.DataFrame({"date": DAYS, "y": np.arange(182.0) + 50})
    assert build_panel(pd.concat([measured, measured[:9]])).values[:2].tolist() == [50, 51]
    priced = measured.assign(y=9.99)
    with pytest.raises(InputError, match="--duplicates"):
        build_panel(pd.concat([priced, priced[:90]]))


@pytest.mark.parametrize("gap_fraction", [0.1, 0.4])
def test_gaps_among_large_values_are_unknown(gap_fraction):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"date": DAYS, "y": rng.poisson(200, 182)})[rng.random(182) > gap_fraction]
    assert np.nanmin(build_panel(frame).values) > 100


def test_open_slots_vary_by_weekday():
    hours = pd.date_range("2024-01-01", "2024-03-02 12:00", freq="h")
    closing = np.array([17] * 5 + [13, 0])[hours.day_of_week]
    hours = hours[(hours.hour >= 9) & (hours.hour < closing)]
    panel = build_panel(pd.DataFrame({"date": hours, "y": 5.0}))
    assert get_future_dates(panel) == ["2024-03-04 09:00:00", "2024-03-04 10:00:00"]
    assert panel.frequency.seasons[0] == 44
    assert panel.times[:-2].tolist() == hours.tolist()


@pytest.mark.parametrize(
    ("dates", "expected_dates"),
    [
        (DAYS[DAYS.day_of_week.isin([0, 2, 4])], ["2024-07-01", "2024-07-03"]),
        (DAYS[DAYS.day_of_week.isin([1, 3])], ["2024-07-02", "2024-07-04"]),
        (
            [day + pd.Timedelta(hour, "h") for day in DAYS for hour in (8, 12, 18)],
            ["2024-07-01 08:00:00", "2024-07-01 12:00:00"],
        ),
    ],
)
def test_uneven_slots_are_inferred(dates, expected_dates):
    panel = build_panel(pd.DataFrame({"date": dates, "y": 55.5}))
    assert get_future_dates(panel) == expected_dates
    assert len(panel.values) == len(dates) + 2


def test_nonexistent_local_hour_is_not_zero_filled():
    hours = pd.date_range("2023-03-20", "2023-03-30", freq="h", tz="Europe/Paris")
    assert np.nanmin(build_panel(pd.DataFrame({"date": hours, "y": 2}), missing="zero").values) == 2


def test_closed_months_are_skipped():
    months = pd.date_range("2015-01-01", "2023-12-01", freq="MS")
    frame = pd.DataFrame({"date": months[months.month.isin(range(4, 11))], "y": 5.0})
    assert get_future_dates(build_panel(frame)) == ["2024-04-01", "2024-05-01"]


def test_recently_opened_weekday_is_forecast():
    days = DAYS[(DAYS.day_of_week < 6) | (DAYS >= "2024-06-23")]
    assert build_panel(pd.DataFrame({"date": days, "y": 50.5})).frequency.seasons[0] == 7


@pytest.mark.parametrize("name", ["television", "rohlik", "canteen", "hurricanes", "taxi"])
def test_real_gaps_stay_unknown(name, data_dir):
    path = data_dir / f"texts/{name}/series.csv"
    values = build_panel(path).values
    assert (~np.isnan(values)).sum() == pd.read_csv(path)["y"].count()
