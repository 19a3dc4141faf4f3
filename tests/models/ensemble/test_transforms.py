"""The building blocks of the transforms, compared with NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.link import Link, remove_trend_and_seasonality
from spectf_jax.models.ensemble.module import TRANSFORMS
from spectf_jax.models.ensemble.transforms.covariates import CovariateEncoder, center_covariates
from spectf_jax.models.ensemble.transforms.kernel_ridge import KernelRidge
from spectf_jax.models.ensemble.transforms.lag_filter import LagFilter
from spectf_jax.models.ensemble.transforms.selection import accept_transform, estimate_shrinkage

CONFIG = EnsembleConfig()
OBSERVED = np.ones((1, 4), bool)
BOTH_ARRAY_TYPES = pytest.mark.parametrize("array", [np.asarray, jnp.asarray], ids=["numpy", "jax"])


@BOTH_ARRAY_TYPES
def test_a_filter_is_a_causal_convolution_also_through_its_parameters(array):
    rng = np.random.default_rng(0)
    features, directions, responses = (rng.normal(size=s) for s in [(1, 20, 3), (3, 2), (2, 7)])
    expected = sum(map(np.convolve, (features[0] @ directions).T, responses)).cumsum()[:25]
    lag_filter = LagFilter(directions, responses)
    assert lag_filter.to_params()["transfer"].dtype == np.complex64
    for result in (lag_filter, LagFilter.from_params(lag_filter.to_params(), 7)):
        np.testing.assert_allclose(
            result.compute_effect(array(features), 25)[0], expected, atol=1e-4
        )


@BOTH_ARRAY_TYPES
def test_a_link_that_multiplies_scales_the_distance_from_near_zero(array):
    values = np.float32([[100, 200, 300, 200]])
    link = Link.from_window(
        "multiply", array((values - 150) / 50), OBSERVED, array(np.float32([-3])), CONFIG.link
    )
    doubled = link.apply_effect(array((values - 150) / 50), np.full((1, 4), np.log(2))) * 50 + 150
    origin = float(link.origin[0, 0]) * 50 + 150
    assert -20 < origin <= 0
    np.testing.assert_allclose(doubled, 2 * (values - origin) + origin, rtol=1e-5)


@pytest.mark.parametrize(("name", "first"), [("add", 1), ("multiply", -1)])
def test_effects_add_on_request_or_where_a_value_is_negative(name, first):
    values = np.array([[first, 2.0, 3, 2]])
    link = Link.from_window(name, values, OBSERVED, np.zeros(1), CONFIG.link)
    np.testing.assert_allclose(link.apply_effect(values, np.full((1, 4), 0.5)), values + 0.5 * 2)


@pytest.mark.parametrize("name", ["add", "multiply"])
def test_an_effect_is_a_sum_on_the_linear_scale_and_is_invertible(name):
    values, effect = np.array([[0.0, 2, 3, 9]]), np.array([[0.3, -0.2, 0, 1]])
    link = Link.from_window(name, values, OBSERVED, np.zeros(1), CONFIG.link)
    shifted = link.apply_effect(values, effect)
    np.testing.assert_allclose(
        link.linearize_values(shifted, OBSERVED) - link.linearize_values(values, OBSERVED), effect
    )
    np.testing.assert_allclose(link.apply_effect(shifted, -effect), values, atol=1e-12)


@BOTH_ARRAY_TYPES
def test_residuals_contain_a_spike_but_no_trend_or_season(array):
    time = np.arange(420)
    values = np.float32(0.01 * time + 3 * (time % 7 == 2) + 5 * (time == 200))[None]
    result = np.asarray(
        remove_trend_and_seasonality(
            array(values), array(np.ones((1, 420), bool)), (7,), CONFIG.link
        )
    )[0]
    assert result[200] == pytest.approx(5, rel=0.15)
    assert np.abs(np.delete(result, 200)[30:-30]).max() < 0.5


def test_kernel_ridges_shortcut_equals_a_refit_without_each_fold():
    rng = np.random.default_rng(0)
    points, counts, folds = rng.normal(size=(30, 3)), rng.uniform(1, 4, 30), np.arange(30) % 4
    kernel = np.exp(-((points[:, None] - points[None]) ** 2).sum(-1) / 4)
    target = np.sin(points[:, 0]) + rng.normal(0, 0.3, 30)
    weights, held_out = KernelRidge(
        kernel, counts, folds, CONFIG.events.l2_penalties
    ).cross_validate(target)

    # The weights imply the penalty that was chosen for each sample.
    noise = (target - kernel @ weights) / weights
    assert np.corrcoef(noise, 1 / counts)[0, 1] == pytest.approx(1)
    for fold in range(4):
        training = folds != fold
        refit = np.linalg.solve(
            (kernel + np.diag(noise))[np.ix_(training, training)], target[training]
        )
        np.testing.assert_allclose(
            held_out[~training], kernel[np.ix_(~training, training)] @ refit, atol=1e-6
        )


def test_shrinkage_is_the_slope_where_that_is_significant():
    rng, blocks = np.random.default_rng(0), np.arange(400) // 4
    predicted, noise = rng.normal(size=400), rng.normal(0, 0.3, 400)
    assert estimate_shrinkage(predicted, 0.5 * predicted + noise, blocks) == pytest.approx(
        0.5, abs=0.05
    )
    assert estimate_shrinkage(predicted, 3 * predicted + noise, blocks) == 1
    assert estimate_shrinkage(predicted, noise - predicted, blocks) == 0
    assert estimate_shrinkage(0 * predicted, noise, blocks) == 0
    assert (
        np.mean([estimate_shrinkage(predicted, rng.normal(size=400), blocks) for _ in range(200)])
        < 0.02
    )


@pytest.mark.parametrize(
    ("mean_gain", "expected"),
    [(1, [1, 1, 1]), (0, [1, 0, 1]), (-1, [0, 0, 1])],
    ids=["helps", "no evidence", "hurts"],
)
def test_one_rule_accepts_events_unless_they_hurt_and_notes_only_if_they_help(mean_gain, expected):
    gains, blocks = mean_gain + np.tile([1.0, -1.0], 50), np.arange(100)
    transforms = [TRANSFORMS[name] for name in ("events", "notes", "covariate_encoding")]
    assert [accept_transform(x, gains, blocks, CONFIG.selection) for x in transforms] == expected


def test_correlated_samples_are_less_evidence():
    rng = np.random.default_rng(0)
    predicted = np.ones(400)
    actual = (0.3 + np.tile([1.0, -1.0], 2)).repeat(100) + rng.normal(0, 0.01, 400)
    assert estimate_shrinkage(predicted, actual, np.arange(400)) == pytest.approx(0.3, abs=0.01)
    assert estimate_shrinkage(predicted, actual, np.arange(400) // 100) == 0


@BOTH_ARRAY_TYPES
def test_a_category_takes_its_levels_number_and_an_unseen_one_takes_0(array):
    encoder = CovariateEncoder((0, 2), "add", CONFIG)
    params = encoder.init_params(2)
    params["levels"][1, :2] = [0.5, -2]
    covariates = array(np.float32([[[7, 0], [8, 1], [9, -1], [np.nan, np.nan]]]))
    expected = [[[7, 0.5], [8, -2], [9, 0], [np.nan, 0]]]
    np.testing.assert_array_equal(encoder.encode_categories(params, covariates), expected)


def test_covariates_are_centered_on_the_context_alone():
    covariates = np.float32([[99, 1, 3, np.nan, 5, 13]])[..., None]
    started = np.array([[False, True, True, True, True]])
    result = jax.jit(center_covariates)(covariates, started)
    np.testing.assert_allclose(result[0, :, 0], [0, -2, 0, 0, 2, 10], atol=1e-6)
