import jax
import numpy as np
import pytest

from spectf_jax.models.intermittent import IntermittentConfig, compute_intermittency, rescale_mean

CONFIG, SHAPE, HORIZON = IntermittentConfig(), (400, 140), 3
OBSERVED, STEPS = np.ones(SHAPE, bool), np.arange(SHAPE[1])


@jax.jit
def correct_mean(values, observed=OBSERVED):
    """Corrects a forecast of 0, the median of an intermittent series."""
    return rescale_mean(np.zeros((SHAPE[0], HORIZON), np.float32), values, observed, (7,), CONFIG)


@jax.jit
def get_mean_weight(values):
    return compute_intermittency(values, OBSERVED, CONFIG).mean()


@pytest.mark.parametrize(("probability", "size"), [(0.02, 1), (0.1, 40), (0.5, 0.25)])
def test_the_mean_is_unbiased_at_any_sparsity_and_with_gaps(probability, size):
    random = np.random.default_rng(0)
    values = np.float32(size * (random.random(SHAPE) < probability))
    observed = random.random(SHAPE) < 0.8
    mean = correct_mean(np.where(observed, values, 99), observed).mean()
    assert mean == pytest.approx(probability * size, rel=0.06)
    assert get_mean_weight(values) > 0.9


def test_the_mean_follows_the_season_within_a_short_horizon():
    rates = np.where(STEPS % 7 < HORIZON, 0.1, 0.8)
    values = np.float32(np.random.default_rng(0).poisson(rates, SHAPE))
    assert correct_mean(values).mean() == pytest.approx(0.1, abs=0.06)


def test_the_mean_decays_after_demand_ends():
    values = np.float32(np.random.default_rng(0).poisson(0.6 * (STEPS < 100), SHAPE))
    assert correct_mean(values).mean() < 0.1


@pytest.mark.parametrize(
    "pattern",
    [STEPS % 30 == 0, STEPS % 7 < 5, STEPS > 135, STEPS >= 0, STEPS < 0],
    ids=["periodic", "closed_on_weekends", "launch", "never_zero", "always_zero"],
)
def test_regular_series_are_not_corrected(pattern):
    values = np.float32(pattern * np.random.default_rng(0).normal(100, 10, SHAPE))
    assert get_mean_weight(values) < 0.01
