"""Future and past covariates, numeric and categorical."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.future import merge_future_covariates
from spectf_jax.data.reading import read_panel
from spectf_jax.tables.table import read_table
from tests.helpers import build_panel, build_weekly_frame

NAN = np.nan
FRAME = (
    build_weekly_frame([1.0, 2, 3, 4, 5, NAN])
    .assign(
        promo=["tv", None, "TV", "flyer", "tv", "radio"],
        price=["$2", "$3", None, "$4", "$5", "$6"],
        sky=["sun", "rain", None, "sun", "sun", "sun"],
        visits=[7, NAN, 9, 10, 11, 12],
        shelf=pd.Categorical([3, 3, 1, 1, 3, 1]),
    )
    .drop(index=3)
)
COVARIATE_OPTIONS = {"known_cols": ["promo", "price", "shelf"], "past_cols": ["sky", "visits"]}


def test_codes_gaps_and_the_future():
    panel = build_panel(FRAME, **COVARIATE_OPTIONS)
    assert panel.categories == (("tv",), (), ("1", "3"), ("rain", "sun"), ())
    expected = [[0, -1, 0, -1, 0, -1, NAN], [2, 3, 3, 3, 5, 6, NAN], [1, 1, 0, -1, 1, 0, NAN]]
    np.testing.assert_array_equal(panel.future_covariates.T, expected)
    np.testing.assert_array_equal(
        panel.past_covariates.T, [[1, 0, -1, NAN, 1, NAN, NAN], [7, NAN, 9, NAN, 11, NAN, NAN]]
    )
    np.testing.assert_array_equal(
        panel.take(np.arange(1, 3)).past_covariates, panel.past_covariates[1:3]
    )


def test_fitted_levels_encode_new_data_and_the_future_table():
    options = ReadOptions(known_cols="promo", target_cols="sales")
    panel, columns, _ = read_panel(FRAME, False, options, horizon=2, categories=(("radio", "tv"),))
    assert panel.future_covariates[:6, 0].tolist() == [1, -1, 1, -1, 1, 0]
    future = read_table(
        pd.DataFrame({"date": panel.times[5:], "promo": ["new", "Radio"]}), "future"
    )
    merged = merge_future_covariates(panel, future, columns, options)
    assert merged.future_covariates[5:, 0].tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"level {n}" for n in range(1001)], "limit of 1,000"),
        (["1", "2", "3", "oops"], "'oops' is not a number"),
    ],
)
def test_invalid_categorical_column_is_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        build_panel(build_weekly_frame(np.arange(len(cells))).assign(x=cells), known_cols="x")


@pytest.mark.parametrize("name", ["Load %", "Load (%)", "load_percent", "LoadPct"])
def test_percentages_are_marked_by_column_name(name):
    frame = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=5), name: 7, "pct_base": 9})
    panel = read_panel(frame, options=ReadOptions(target_cols=[name, "pct_base"])).panel
    assert panel.is_percentage.tolist() == [True, False]


def test_percentages_are_marked_by_sign_for_each_series():
    dates = pd.date_range("2024-01-01", periods=3)
    values = ["5%", None, "7 %", "50", "60", "70"]
    frame = pd.DataFrame({"id": list("bbbaaa"), "date": [*dates, *dates], "y": values})
    panel = read_panel(frame).panel
    assert panel.is_percentage.tolist() == [False, True]
    assert panel.take(np.arange(3, 6)).is_percentage.tolist() == [True]
