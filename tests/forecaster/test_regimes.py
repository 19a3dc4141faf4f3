"""Bounds, structural zeros and recent regimes on synthetic daily series, with no backbone."""

import numpy as np
import pytest

from spectf_jax import Forecaster
from tests import helpers
from tests.helpers import DAYS, WEEK

TIME = np.arange(DAYS + WEEK)
NOISE = np.random.default_rng(0).normal(size=len(TIME))
WEEKDAY_FACTORS = np.array([1, 1, 1.02, 1.02, 1.05, 0.95, 0.96])[TIME % 7]


def predict_week(series):
    return Forecaster(WEEK).fit(series).predict(level=95).filter(like="SpecTF")


@pytest.mark.parametrize(
    "expected",
    [
        WEEKDAY_FACTORS * 900 * np.exp(-0.04 * (TIME - 340).clip(min=0)),
        WEEKDAY_FACTORS * np.where(TIME < DAYS - 6, 800, 350),
    ],
    ids=["decay after a plateau", "drop six days ago"],
)
def test_the_latest_regime_continues(expected):
    forecast = predict_week(helpers.build_daily_frame((expected * (1 + 0.02 * NOISE))[:DAYS]))
    np.testing.assert_allclose(forecast["SpecTF"], expected[DAYS:], rtol=0.12)


def test_a_spike_with_precedents_is_no_new_level():
    values = 100 + NOISE + 80 * ((TIME[::-1] - WEEK) % 60 < 5)
    assert predict_week(helpers.build_daily_frame(values[:DAYS]))["SpecTF"].iloc[-1] < 150


def test_a_weekday_that_was_always_closed_is_exactly_zero():
    forecast = predict_week(
        helpers.build_daily_frame(((300.5 + 30 * NOISE) * (TIME % 7 != 2))[:DAYS])
    )
    assert (forecast.iloc[2] == 0).all()
    assert (forecast.drop(index=2) > 200).all(axis=None)


def test_a_saturating_percentage_stays_at_most_100():
    values = np.minimum(99.5, 100 / (1 + np.exp((405 - TIME) / 4)) + 0.3 * np.abs(NOISE))[:DAYS]
    series = helpers.build_daily_frame(values.round(1))
    assert predict_week(series).max(axis=None) > 100
    forecast = predict_week(series.assign(sales=series["sales"].astype(str) + "%"))
    assert forecast.max(axis=None) == 100
    assert forecast["SpecTF"].min() > 90
