"""Future covariates, quantiles and new series, on synthetic daily sales."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError
from tests.helpers import DAYS, WEEK, build_daily_frame

LIFTS = np.array([1.2, 1.2, 1.5, 1.5, 2, 2])
QUANTILE_LEVELS = [0.001, 0.05, 0.1, 0.49, 0.5, 0.51, 0.9, 0.999]
SHAPE = np.array([0.6, 0.7, 0.8, 0.9, 1.2, 1.8, 1])


def generate_promotions():
    """Returns stores with different scales and lifts. The third future day has an offer."""
    rng, frames = np.random.default_rng(0), []
    for store, lift in enumerate(LIFTS):
        offer = np.append(rng.random(DAYS) < 0.15, np.arange(WEEK) == 2)
        sales = 10.0 ** (store % 3 + 1) * lift**offer * rng.normal(1, 0.03, len(offer))
        sales[DAYS:] = np.nan
        frames.append(build_daily_frame(sales).assign(store=store, offer=offer * 1.0))
    return pd.concat(frames)


def fit_and_predict(series):
    model = Forecaster(WEEK, known_cols="offer").fit(series)
    return model.predict()["SpecTF"].to_numpy().reshape(-1, WEEK)


@pytest.fixture(scope="module")
def numeric_forecast():
    return fit_and_predict(generate_promotions())


def test_covariate_effect_is_multiplicative_and_differs_by_series(numeric_forecast):
    lifts = numeric_forecast / 10.0 ** (np.arange(len(LIFTS))[:, None] % 3 + 1)
    np.testing.assert_allclose(lifts, LIFTS[:, None] ** (np.arange(WEEK) == 2), rtol=0.1)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (-1000, 273)])
def test_forecast_is_invariant_to_covariate_units(numeric_forecast, factor, shift):
    series = generate_promotions()
    rescaled = fit_and_predict(series.assign(offer=series["offer"] * factor + shift))
    np.testing.assert_allclose(rescaled, numeric_forecast, rtol=0.02)


def test_forecast_is_invariant_to_category_labels(numeric_forecast):
    series = generate_promotions()
    first, second = (
        fit_and_predict(series.assign(offer=np.where(series["offer"], *names)))
        for names in (("ad", "plain"), ("tv", "regular"))
    )
    np.testing.assert_allclose(first, second, rtol=0.01)
    np.testing.assert_allclose(first, numeric_forecast, rtol=0.05)


def test_counts_get_integer_quantiles_and_a_fractional_mean():
    rates = np.array([0.2, 3, 20])
    counts = np.random.default_rng(0).poisson(rates[:, None], (3, DAYS))
    series = pd.concat(build_daily_frame(row).assign(store=n) for n, row in enumerate(counts))
    actual = Forecaster(WEEK).fit(series).predict(quantiles=[0.1, 0.5, 0.9]).set_index("store")
    quantiles = actual.filter(like="_ql")
    assert (quantiles % 1 == 0).all(axis=None)
    expected = [[0, 0, 1], [1, 3, 5], [14, 20, 26]]
    np.testing.assert_allclose(quantiles.groupby("store").mean(), expected, atol=1, rtol=0.1)
    np.testing.assert_allclose(actual["SpecTF"].groupby("store").mean(), rates, atol=0.15, rtol=0.2)


def test_quantiles_never_cross_and_follow_a_skew():
    sales = np.exp(np.random.default_rng(0).normal(4, 0.7, DAYS))
    frame = Forecaster(WEEK).cross_validation(
        build_daily_frame(sales), quantiles=QUANTILE_LEVELS, level=80
    )
    quantiles = frame[[f"SpecTF_ql{level}" for level in QUANTILE_LEVELS]]
    assert (np.diff(quantiles) >= 0).all()
    low, median, high = (frame[f"SpecTF_ql{level}"] for level in (0.1, 0.5, 0.9))
    assert (high - median).mean() > 1.5 * (median - low).mean()
    assert frame["SpecTF"].mean() > median.mean()
    assert frame["SpecTF-hi-80"].tolist() == high.tolist()


def test_quantile_level_in_percent_is_rejected():
    with pytest.raises(InputError, match="takes fractions"):
        Forecaster(WEEK).predict(quantiles=90)


def test_cold_start_series_gets_the_weekly_shape_of_the_panel():
    rng, shape = np.random.default_rng(0), np.resize(SHAPE, DAYS + WEEK)
    frames = [
        build_daily_frame(
            rng.uniform(50, 500) * shape[:DAYS] * rng.normal(1, 0.25, DAYS).clip(0.1)
        ).assign(id=n)
        for n in range(40)
    ]
    series = pd.concat([*frames[:20], *(frame.tail(3 * WEEK) for frame in frames[20:])])
    actual = Forecaster(WEEK).fit(series).predict()["SpecTF"].to_numpy().reshape(-1, WEEK)[20:]
    weekday_means = np.stack(
        [f["sales"].tail(3 * WEEK).to_numpy().reshape(3, WEEK).mean(0) for f in frames[20:]]
    )

    def compute_shape_error(weeks):
        return np.abs(weeks / weeks.mean(axis=1, keepdims=True) - shape[DAYS:]).mean()

    assert compute_shape_error(actual) < 0.8 * compute_shape_error(weekday_means)
