"""Every route to a forecast equals `fit(...).predict()`, on seeded synthetic panels."""

from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.distributed import partitioning

# All cases have one shape, so they share compiled programs.
SERIES_COUNT, STEP_COUNT, HORIZON = 8, 120, 7
DATES = pd.date_range("2023-11-27", periods=STEP_COUNT + HORIZON)  # Good Friday is forecast.
LEVEL = 80


class Case(NamedTuple):
    series: pd.DataFrame
    tables: dict
    options: dict
    model: Forecaster
    expected: pd.DataFrame


def generate_tables(seed, id_type):
    """Returns shuffled series, and events and adjustments that lie in the past and the future."""
    rng = np.random.default_rng(seed)
    ids = [id_type(number) for number in rng.choice(10_000, SERIES_COUNT, replace=False)]
    frame = pd.MultiIndex.from_product([ids, DATES], names=["store", "date"]).to_frame(index=False)
    has_event = rng.random(len(frame)) < 0.15
    is_holiday = frame["date"].isin(pd.to_datetime(["2023-12-25", "2023-12-26", "2024-01-01"]))
    levels = rng.uniform(50, 500, SERIES_COUNT).repeat(len(DATES))
    frame["sales"] = levels * (1 + has_event) * (1 - 0.6 * is_holiday)
    frame["sales"] *= rng.lognormal(0, 0.03, len(frame))
    events = frame.loc[has_event, ["store", "date"]].assign(text="A street festival")
    closed_id, raised_id, capped_id = (ids[index] for index in rng.permutation(SERIES_COUNT)[:3])
    closure = DATES[STEP_COUNT - rng.integers(5, 15) : STEP_COUNT]
    frame.loc[(frame["store"] == closed_id) & frame["date"].isin(closure), "sales"] = 0
    adjustments = pd.DataFrame(
        [
            {"store": closed_id, "date": closure[0], "end_date": closure[-1], "set_to": 0},
            {"store": raised_id, "date": DATES[-5], "end_date": DATES[-3], "percent": 40},
            {"store": capped_id, "date": DATES[-4], "end_date": DATES[-1], "at_most": 30},
        ]
    )
    series = frame[frame["date"] < DATES[STEP_COUNT]].sample(frac=1, random_state=seed)
    return series.reset_index(drop=True), {"events": events, "adjustments": adjustments}


@pytest.fixture(scope="module", params=[(0, "Store {}".format), (1, int)], ids=["text", "integer"])
def case(request, encoder):
    series, tables = generate_tables(*request.param)
    options = {"encoder": encoder, "holidays": "DE-BE", "id_col": "store"}
    model = Forecaster(HORIZON, **options).fit(series, **tables)
    return Case(series, tables, options, model, model.predict(level=LEVEL))


@pytest.fixture(params=["directory", "dask"])
def chunked_series(request, case, tmp_path):
    """The series in three chunks, each of which has rows of every series."""
    frame = dd.from_pandas(case.series, npartitions=3)
    if request.param == "dask":
        return frame
    frame.to_parquet(tmp_path / "series", write_index=False)
    return tmp_path / "series"


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(partitioning, "PARTITION_ROWS", 4 * (STEP_COUNT + HORIZON))


def assert_forecasts_equal(actual, expected):
    if isinstance(actual, dd.DataFrame):
        actual = actual.compute()
    actual, expected = (
        frame.sort_values(["store", "date"], ignore_index=True) for frame in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4)


def save_and_load(model, directory):
    model.save(directory / "model")
    return Forecaster.load(directory / "model")


def select_upcoming_events(case):
    return case.tables["events"][case.tables["events"]["date"] >= DATES[STEP_COUNT]]


@pytest.mark.parametrize("name", ["events", "adjustments"])
def test_each_table_changes_the_forecast(case, name):
    forecast = case.model.predict(case.series, **case.tables | {name: False})
    assert (forecast["SpecTF"] / case.expected["SpecTF"] - 1).abs().max() > 0.2


def test_same_tables_and_saved_model(case, tmp_path):
    for model in (case.model, save_and_load(case.model, tmp_path)):
        for tables in (case.tables, {"events": select_upcoming_events(case)}):
            assert_forecasts_equal(model.predict(case.series, **tables, level=LEVEL), case.expected)


def test_predict_in_several_partitions(case, chunked_series, small_partitions):
    for tables in (case.tables, {"events": select_upcoming_events(case)}):
        actual = case.model.predict(chunked_series, **tables, level=LEVEL)
        assert_forecasts_equal(actual, case.expected)


def test_fit_on_one_partition(case, chunked_series):
    model = Forecaster(HORIZON, **case.options).fit(chunked_series, **case.tables)
    assert_forecasts_equal(model.predict(level=LEVEL), case.expected)


def test_fit_on_a_sample_keeps_the_tables_of_all_series(case, small_partitions, tmp_path):
    case.series.to_parquet(tmp_path / "series", partition_cols=["store"])
    model = Forecaster(HORIZON, **case.options).fit(tmp_path / "series", **case.tables)
    expected = model.predict(case.series, **case.tables, level=LEVEL)
    assert_forecasts_equal(model.predict(level=LEVEL), expected)
    loaded, events = save_and_load(model, tmp_path), select_upcoming_events(case)
    assert_forecasts_equal(loaded.predict(case.series, events=events, level=LEVEL), expected)
