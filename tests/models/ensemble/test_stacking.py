import jax
import numpy as np
import pytest
import scipy

from spectf_jax.models.distribution import (
    LEVELS,
    Distribution,
    build_interpolation_matrix,
    compute_pinball_loss,
    compute_student_quantiles,
)
from spectf_jax.models.ensemble import stacking
from spectf_jax.models.ensemble.config import StackingConfig

NORMAL = scipy.stats.norm.ppf(LEVELS)
WINDOWS, HORIZON = 1000, 4
RNG = np.random.default_rng(0)
SIGNAL, NOISE, OTHER = RNG.normal(size=(3, WINDOWS, HORIZON))
TARGET = 3 * SIGNAL + NOISE


def build_quantiles(median, width=1.0):
    return median[..., None] + width * NORMAL


def fit_weights(*forecasts, sample_size=WINDOWS, costly=False):
    config, prior = StackingConfig(), stacking.normalize_weights([1, 1])
    arrays = np.stack(forecasts), TARGET, np.ones(TARGET.shape)
    problem = stacking.StackingProblem.from_forecasts(*arrays, config.max_points)
    weights = stacking.fit_ensemble_weights(
        problem, prior, sample_size, np.array([False, costly]), config
    )
    np.testing.assert_allclose(weights.sum(axis=0), 1, rtol=1e-5)
    assert (weights >= 0).all()
    return weights


def test_medians_and_widths_have_separate_weights():
    weights = np.float32([[1, 0.25, 0.4], [0, 0.75, 0.6]])
    forecasts = [
        Distribution.from_quantiles(build_quantiles(np.full((1, 5), m), w))
        for m, w in ((10.0, 1), (20.0, 3))
    ]
    actual = jax.jit(stacking.combine_forecasts)(forecasts, weights, np.zeros((2, 1), np.float32))
    assert actual.mean[0, [0, -1]].tolist() == pytest.approx([10, 17.5])
    assert (np.diff(actual.mean) > 0).all()
    np.testing.assert_allclose(
        actual.quantiles, build_quantiles(np.asarray(actual.mean), 2.2), rtol=1e-5
    )


def test_reserved_weight_is_assigned_first():
    forecasts = [
        Distribution.from_quantiles(build_quantiles(np.full((2, 3), median)))
        for median in (10.0, 20.0)
    ]
    actual = stacking.combine_forecasts(
        forecasts, stacking.normalize_weights([3, 1]), np.float32([[0, 0], [0, 0.6]])
    )
    np.testing.assert_allclose(actual.mean[:, 0], [12.5, 0.6 * 20 + 0.4 * 12.5], rtol=1e-5)


def test_the_fit_weights_medians_and_widths_separately():
    weights = fit_weights(build_quantiles(3 * SIGNAL, 6), build_quantiles(3 * OTHER, 1))
    assert weights[0, :2].min() > 0.75
    assert weights[1, 2] > 0.75


def test_the_fit_weights_short_and_long_lead_times_separately():
    near = np.arange(HORIZON) == 0
    weights = fit_weights(
        *(build_quantiles(3 * np.where(mask, SIGNAL, OTHER)) for mask in (near, ~near))
    )
    assert weights[0, 0] > 0.65
    assert weights[1, 1] > 0.65


def test_few_windows_leave_the_weights_near_the_prior():
    forecasts = build_quantiles(3 * SIGNAL), build_quantiles(3 * SIGNAL + OTHER)
    assert 0.5 < fit_weights(*forecasts, sample_size=1)[0, 0] < 0.65
    assert fit_weights(*forecasts)[0, 0] > 0.7


def test_a_costly_model_that_adds_nothing_is_dropped():
    duplicates = build_quantiles(3 * SIGNAL), build_quantiles(3 * SIGNAL)
    assert not fit_weights(*duplicates, costly=True)[1].any()
    np.testing.assert_allclose(fit_weights(*duplicates), 0.5, atol=0.01)
    assert fit_weights(
        build_quantiles(3 * SIGNAL + OTHER), build_quantiles(3 * SIGNAL - OTHER), costly=True
    )[1].all()


def test_the_distance_between_models_is_relative_to_their_errors():
    def is_redundant(other):
        arrays = build_quantiles(3 * SIGNAL), other, TARGET, np.ones(TARGET.shape)
        return stacking.compute_relative_distance(*arrays) < StackingConfig().merge_distance

    assert is_redundant(build_quantiles(3 * SIGNAL + 0.05 * OTHER))
    assert not is_redundant(build_quantiles(3 * SIGNAL + 0.3 * OTHER))
    assert not is_redundant(build_quantiles(3 * SIGNAL, 1.5))


def test_the_mean_of_a_skewed_distribution_follows_from_its_quantiles():
    quantiles = scipy.stats.expon.ppf(LEVELS)[None, None]
    assert Distribution.from_quantiles(quantiles).mean.item() == pytest.approx(1, rel=0.03)


def test_interpolation_keeps_given_levels_and_has_students_tails():
    levels = [0.001, 0.1, 0.333, 0.999]
    actual = (2 + 3 * compute_student_quantiles(LEVELS)) @ build_interpolation_matrix(
        LEVELS, levels
    )
    np.testing.assert_allclose(actual, 2 + 3 * scipy.stats.t.ppf(levels, 4), rtol=1e-4)
    assert (NORMAL @ build_interpolation_matrix(LEVELS, levels))[1] == pytest.approx(NORMAL[2])


def test_the_quantile_loss_is_that_worked_by_hand():
    errors = np.array([[2.0, 2], [-1, -1]])
    np.testing.assert_allclose(
        compute_pinball_loss(errors, [0.1, 0.9]), [[0.2, 1.8], [0.9, 0.1]], rtol=1e-6
    )
