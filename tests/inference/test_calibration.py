import numpy as np
import pytest
import scipy

from spectf_jax.inference.calibration import SymmetricErrors, compute_volatility, is_level_supported
from spectf_jax.models.distribution import LEVELS, Distribution
from spectf_jax.models.ensemble.calibration import calibrate_forecast, fit_interval_scales
from spectf_jax.models.ensemble.config import CalibrationConfig
from tests import helpers

NOISE = np.random.default_rng(0).normal(size=(4000, 4))
NORMAL_QUANTILES = np.broadcast_to(scipy.stats.norm.ppf(LEVELS), (*NOISE.shape, len(LEVELS)))


CONFIG = CalibrationConfig()


def test_interval_scales_correct_each_side_separately():
    actual = np.where(NOISE > 0, 2 * NOISE, 0.8 * NOISE)
    actual[::3, 1] = np.nan
    scales = fit_interval_scales(NORMAL_QUANTILES, actual, 4000, CONFIG)
    context = np.ones((1, 4)), np.ones((1, 4), bool), np.zeros(1), np.zeros((1, 8))
    forecast = Distribution.from_quantiles(NORMAL_QUANTILES[:1])
    quantiles = calibrate_forecast(((), CONFIG), scales, forecast, context)[0].quantiles[0, 0]
    np.testing.assert_allclose(quantiles[2::8], np.nanquantile(actual, [0.1, 0.5, 0.9]), atol=0.06)


def test_few_errors_are_shrunk_towards_the_prior_scale():
    assert CONFIG.prior_scale < fit_interval_scales(NORMAL_QUANTILES, 2 * NOISE, 5, CONFIG)[1] < 1.6
    scales = fit_interval_scales(NORMAL_QUANTILES[:1], 2 * NOISE[:1], 1, CONFIG)
    np.testing.assert_allclose(scales, CONFIG.prior_scale)


def test_steps_whose_value_is_certain_do_not_narrow_the_others():
    step_scales = np.array([0, 0, 0, 1.0])
    scales = fit_interval_scales(
        NORMAL_QUANTILES * step_scales[:, None], 1.5 * NOISE * step_scales, 4000, CONFIG
    )
    assert scales == pytest.approx((1.5, 1.5), rel=0.07)


def test_only_significantly_zero_phases_with_no_new_effect_stay_zero():
    values = np.tile(np.float32([3, 4, 5, 4, 3, 6, 0]), (3, 8))
    values[1] *= np.arange(56) % 11 == 0  # Intermittent, so that some phases have only zeros.
    effect = np.zeros((3, 56 + 7), np.float32)
    effect[2, -1] = 1
    forecast = Distribution.from_quantiles(np.ones((3, 7, len(LEVELS)), np.float32))
    context = values, values > -1, np.zeros(3, np.float32), effect
    forecast, is_zero = calibrate_forecast(((7.0,), CONFIG), np.ones(2), forecast, context)
    assert np.argwhere(is_zero).tolist() == [[0, 6]]
    np.testing.assert_array_equal(forecast.quantiles.any(axis=-1), ~is_zero)


def test_symmetric_errors_recover_normal_quantiles_and_extrapolate_to_unobserved_steps():
    errors = np.abs(NOISE) * np.sqrt([1, 2, 3, np.nan])
    actual = SymmetricErrors.fit(errors, 4000).compute_quantiles(
        (0.025, 0.975), np.ones((1, 4)), np.array([2.0])
    )
    expected = 2 * 1.96 * np.outer(np.sqrt([1, 2, 3, 4]), [-1, 1])
    np.testing.assert_allclose(actual[0] - 1, expected, rtol=0.05)
    small_sample = SymmetricErrors.fit(errors[:12], 6)
    assert is_level_supported(small_sample, 70)
    assert not is_level_supported(small_sample, 95)
    assert (np.diff(small_sample.quantiles) >= 0).all()


def test_volatility_is_the_mean_absolute_difference_up_to_the_cutoff():
    values = np.cumsum(np.where(np.arange(100) < 60, 3.0, 500) * (-1) ** np.arange(100))
    panel = helpers.build_panel(helpers.build_weekly_frame(values))
    early, late = compute_volatility(panel, np.array([59, 99]), 2)
    assert early == pytest.approx(3, rel=1e-4)
    assert 200 < late < 500
