"""Blank covariate cells: zeros in flags and discounts, gaps in measurements. Data is synthetic."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, ReadOptions
from spectf_jax.data.future import merge_future_covariates
from spectf_jax.data.reading import read_panel
from spectf_jax.tables.table import read_table
from tests.helpers import build_panel, build_weekly_frame

RNG = np.random.default_rng(0)
ROW_COUNT = 120
IS_ACTIVE = np.isin(np.arange(ROW_COUNT) % 17, (3, 4, 11))
SALES = build_weekly_frame(np.append(50.5 + 20 * IS_ACTIVE[:-2], [np.nan] * 2))
TEMPERATURES = 15 + 9 * np.sin(np.arange(ROW_COUNT) / 15)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("feature", 1, 1),
        ("price_cut", "Yes", 1),
        ("display", True, 1),
        ("Aktion", "20%", 20),
        ("Rabatt", *[RNG.choice([10, 15, 30], ROW_COUNT)] * 2),
        ("x1", *[-RNG.uniform(0.05, 0.4, ROW_COUNT)] * 2),
        ("price discount", *[TEMPERATURES] * 2),
    ],
)
@pytest.mark.parametrize(
    ("option", "field"), [("known_cols", "future_covariates"), ("past_cols", "past_covariates")]
)
def test_blank_activity_is_zero(name, cells, values, option, field):
    column = pd.Series(cells, SALES.index, object).where(IS_ACTIVE, None)
    options = {option: name, "target_cols": "sales"}
    actual = build_panel(SALES.assign(**{name: column}), **options)
    expected = build_panel(SALES.assign(**{name: IS_ACTIVE * values}), **options)
    np.testing.assert_allclose(getattr(actual, field), getattr(expected, field))


@pytest.mark.parametrize("mark", ["x", "\u2713", "*", "flyer"])
def test_blank_category_is_no_level(mark):
    panel = build_panel(SALES.assign(offer=np.where(IS_ACTIVE, mark, None)), known_cols="offer")
    np.testing.assert_array_equal(panel.future_covariates[:, 0], np.where(IS_ACTIVE, 0, -1))


@pytest.mark.parametrize(
    ("name", "values", "is_recorded"),
    [
        ("Preis", RNG.choice([1.99, 2.99], ROW_COUNT), ~IS_ACTIVE),
        ("Preis", RNG.choice([4.99, 5.29], ROW_COUNT), IS_ACTIVE),
        ("unit price", RNG.choice([1.99, 2.99], ROW_COUNT), IS_ACTIVE),
        ("Grad", TEMPERATURES, np.arange(ROW_COUNT) % 4 == 0),
        ("Grad", TEMPERATURES, np.arange(ROW_COUNT) > 80),
        ("Grad", RNG.normal(0, 5, ROW_COUNT), IS_ACTIVE),
        ("open", np.arange(ROW_COUNT) % 7 > 0, np.arange(ROW_COUNT) != 30),
    ],
)
def test_gaps_in_measurements_are_forward_filled(name, values, is_recorded):
    column = pd.Series(values, dtype=float).where(is_recorded)
    panel = build_panel(SALES.assign(**{name: column}), known_cols=name, target_cols="sales")
    np.testing.assert_array_equal(panel.future_covariates[:-2, 0], column.ffill().bfill()[:-2])


def test_blank_flag_in_future_table_is_zero():
    options = ReadOptions(known_cols="feature")
    history = SALES.assign(feature=np.where(IS_ACTIVE, 1, np.nan))[:-2]
    panel, columns, messages = read_panel(history, False, options, horizon=2)
    future = read_table(SALES[-2:].assign(feature=[np.nan, 1]), "future")
    merged = merge_future_covariates(panel, future, columns, options)
    assert merged.future_covariates[-2:, 0].tolist() == [0, 1]
    assert "Blank cells of 'feature' are read as 0." in messages


def test_saved_model_keeps_the_blank_rules_of_its_fit(tmp_path):
    # In the last rows alone, 'Rabatt' is rarely blank and 'Grad' is mostly blank.
    rows = np.arange(ROW_COUNT)
    discounts = pd.Series(RNG.choice([10.0, 15, 30], ROW_COUNT)).where(IS_ACTIVE | (rows > 103))
    temperatures = pd.Series(TEMPERATURES).where((rows < 100) | (rows == 105))
    frame = SALES.assign(Rabatt=discounts, Grad=temperatures)
    model = Forecaster(
        2, known_cols=["Rabatt"], past_cols=["Grad"], members=["statistical"], effects=[]
    ).fit(frame)
    model.save(tmp_path / "model")
    assert read_panel(frame[100:], False, model.options).panel.zero_filled_columns == ("Grad",)
    messages = Forecaster.load(tmp_path / "model").predict(frame[100:]).attrs["remarks"]
    assert [message for message in messages if message.startswith("Blank")] == [
        "Blank cells of 'Rabatt' are read as 0."
    ]
