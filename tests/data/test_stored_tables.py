"""Tables that a model stores, applied to newer series. All data is synthetic."""

import json

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.future import merge_future_covariates
from spectf_jax.data.parsed_table import ParsedTable
from spectf_jax.data.reading import read_panel
from spectf_jax.tables.table import read_table


def build_series(day_count):
    dates = pd.date_range("2024-03-01", periods=day_count)
    return pd.concat(pd.DataFrame({"store": store, "date": dates, "y": 1.5}) for store in (1, 2))


def build_events(*events):
    days, stores = zip(*events, strict=True)
    return pd.DataFrame(
        {"date": [f"2024-03-{day:02}" for day in days], "store": stores, "text": "Fair"}
    )


def copy_through_json(table):
    return ParsedTable.from_json(json.loads(json.dumps(table.to_json())), "Stored")


@pytest.mark.parametrize(
    ("new_events", "expected"),
    [
        (None, {1: [3, 13], 2: [3, 6, 13]}),
        ([(22, None)], {1: [3, 13, 22], 2: [3, 6, 13, 22]}),
        ([(3, 1), (22, 2)], {1: [3], 2: [3, 6, 13, 22]}),  # Store 1 cancelled the 13th.
        ([(3, None), (6, 2), (14, None)], {1: [3, 14], 2: [3, 6, 14]}),  # The 13th was moved.
    ],
)
def test_stored_events_supply_only_the_omitted_past(new_events, expected):
    fit_events = build_events((3, None), (6, 2), (13, None), (21, None))
    stored = read_panel(build_series(10), events=fit_events, horizon=2).tables.events
    panel = read_panel(
        build_series(20),
        events=new_events and build_events(*new_events),
        stored_events=[copy_through_json(stored)],
        horizon=2,
    ).panel
    days = panel.times[panel.events.rows].dt.day
    assert days.groupby(panel.series[panel.events.rows] + 1).agg(list).to_dict() == expected


def test_stored_adjustments_apply_to_later_dates_and_other_series():
    rows = pd.DataFrame({"date": ["2024-03-15", "2024-03-16"], "store": [2, 7], "set_to": 0})
    stored = copy_through_json(read_panel(build_series(10), adjustments=rows).tables.adjustments)
    series = build_series(20).replace({"store": {1: 7}}).rename(columns={"store": "Store"})
    panel = read_panel(series, adjustments=stored).panel
    assert np.flatnonzero(np.isnan(panel.values)).tolist() == [14, 20 + 15]
    with pytest.raises(InputError, match="had no time zone"):
        read_panel(series, None, ReadOptions(timezone="Asia/Tokyo"), adjustments=stored)


def test_a_future_table_needs_only_the_changed_column():
    series = build_series(12).assign(price=4.0, channel=np.resize(["tv", None, "web"], 24))
    series["y"] = series["y"].where(series["date"] <= "2024-03-10")
    options = ReadOptions(known_cols=("channel", "price"), id_col=("store",))
    panel, columns, _ = read_panel(series, False, options, horizon=2)
    change = pd.DataFrame({"store": [2], "date": ["2024-03-12"], "price": [5.0]})
    expected = panel.future_covariates.copy()
    expected[-1, 1] = 5
    changed = merge_future_covariates(panel, read_table(change, "future"), columns, options)
    np.testing.assert_array_equal(changed.future_covariates, expected)
