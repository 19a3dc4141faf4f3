import jax
import numpy as np
import pytest

from spectf_jax.models import history
from spectf_jax.models.ensemble.base_models.classical.autoregression import forecast_autoregressions
from spectf_jax.models.ensemble.base_models.classical.candidates import compute_candidates
from spectf_jax.models.ensemble.base_models.classical.weights import build_prior_weights
from spectf_jax.models.ensemble.config import StatisticalConfig

STEPS, HORIZON, CONFIG = 128, 12, StatisticalConfig()
TIME = np.arange(STEPS + HORIZON)
WAVE = np.sin(2 * np.pi * TIME / 12) + 0.5 * np.cos(2 * np.pi * TIME / 4)


@jax.jit
def predict_with_prior(values, zero):
    observed = ~jax.numpy.isnan(values)
    values = jax.numpy.nan_to_num(values)
    result = compute_candidates(values[None], observed[None], zero[None], (12.0,), HORIZON, CONFIG)
    return result.combine_forecasts(build_prior_weights(CONFIG))[0]


@pytest.mark.parametrize(
    "expected", [5 + WAVE, WAVE + 0.05 * TIME, (10 + 0.1 * TIME) * (1 + 0.2 * WAVE), 0 * TIME + 3.0]
)
@pytest.mark.parametrize("gaps", [[], [*range(30), 70, 101, 127]])
def test_continues_seasons_and_trends(expected, gaps):
    context = np.float32(expected[:STEPS])
    context[gaps] = np.nan
    error = np.abs(predict_with_prior(context, np.float32(0)) - expected[STEPS:]).mean()
    assert error <= 0.35 * expected[STEPS:].std() + 1e-5


@pytest.mark.parametrize("gaps", [[], [60, 123, 127]])
def test_follows_a_cycle_whose_period_has_changed(gaps):
    expected = 3 + np.sin(np.cumsum(2 * np.pi / np.where(TIME < 40, 29, 17)))
    observed = ~np.isin(TIME[:STEPS], gaps)
    context = np.float32(expected[:STEPS] * observed)
    result = forecast_autoregressions(
        *jax.device_put((context[None], observed[None])), HORIZON, CONFIG
    )[0]
    assert np.abs(np.asarray(result) - expected[STEPS:]).mean() < 0.2  # The mean is off by 0.6.


def test_finds_no_season_in_noise():
    noise = np.random.default_rng(0).normal(size=(20, STEPS)).astype(np.float32)
    assert (
        np.mean([np.std(predict_with_prior(row, np.float32(0))) for row in noise]) < 0.2
    )  # The unshrunk average of ten cycles has 0.3.


def test_follows_a_change_of_units():
    context = np.float32(8 + WAVE[:STEPS] + np.random.default_rng(0).normal(0, 0.3, STEPS))
    scaled = predict_with_prior((context - 7) / 50, np.float32(-7 / 50))
    np.testing.assert_allclose(
        scaled * 50 + 7, predict_with_prior(context, np.float32(0)), rtol=1e-3
    )


def test_only_an_isolated_outlier_is_clipped():
    rows = np.float32([[*[0, 1] * 10, 1e9], [*[0, 1] * 9, 50, 50, 50], [*[0] * 20, 7]])
    clipped = history.clip_outliers(rows, np.ones(rows.shape, bool))
    np.testing.assert_array_equal(clipped, [[*[0, 1] * 10, 4], *rows[1:]])
