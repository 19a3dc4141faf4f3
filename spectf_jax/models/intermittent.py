"""Unbiased means for intermittent series.

Most of the mean of a series that is usually 0 lies above its highest quantile levels, and robust
smoothers treat its nonzero values as outliers, so base models underestimate it. An exponentially
weighted average is linear in the values and has no such bias.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.data.windows import AnyArray
from spectf_jax.models.history import compute_masked_mean

_EPSILON = 1e-12
_ZERO_TOLERANCE = 1e-3  # Float32 rounding error of a scaled 0, relative to the window's mean.


@dataclasses.dataclass(frozen=True)
class IntermittentConfig:
    """Which windows count as intermittent, and how their mean is estimated.

    Attributes:
        is_enabled: False in models of formats 1 to 3.
        zero_fractions: The correction's weight rises from 0 to 1 over these fractions of zeros.
        observation_counts: It also rises from 0 to 1 over these numbers of observed values.
        autocorrelations: It falls from 1 to 0 over these values of the largest autocorrelation,
            since the base models forecast a pattern better than an average does.
        autocorrelation_prior_count: Shrinks autocorrelations that rest on few nonzero values.
        half_lives: Of the exponentially weighted averages, in steps.
        min_f_statistic: A season whose F statistic is below this is ignored.
        profile_offset: Fraction of the level that is added to the base models' means before they
            are rescaled, so that means near 0 give a flat profile.
    """

    is_enabled: bool = True
    zero_fractions: tuple[float, float] = (0.03, 0.1)
    observation_counts: tuple[float, float] = (8, 16)
    autocorrelations: tuple[float, float] = (0.35, 0.55)
    autocorrelation_prior_count: float = 2
    half_lives: tuple[float, ...] = (2, 6, 18, 54, np.inf)
    min_f_statistic: float = 1.5
    profile_offset: float = 0.05


def correct_intermittent_mean(
    static: tuple[tuple[float, ...], IntermittentConfig],
    mean: Float[AnyArray, "batch horizon"],
    history: Float[AnyArray, "batch steps"],
    values: Float[AnyArray, "batch steps"],
    observed: Bool[AnyArray, "batch steps"],
    zero: Float[AnyArray, " batch"],
) -> Array:
    """Returns `mean`, a forecast of `values`, rescaled as far as `history` is intermittent."""
    (seasons, config), origin = static, zero[:, None]
    weight = compute_intermittency(history - origin, observed, config)[:, None]
    rescaled = rescale_mean(mean - origin, values - origin, observed, seasons, config)
    return jnp.float32(mean + weight * (rescaled + origin - mean))


def compute_intermittency(
    values: Float[AnyArray, "batch steps"],
    observed: Bool[AnyArray, "batch steps"],
    config: IntermittentConfig,
) -> Float[Array, " batch"]:
    """Returns 1 for a window with many zeros at unpredictable steps, and 0 for a regular one.

    `values` may have any scale, but their 0 must be the user's 0.
    """
    values = jax.lax.stop_gradient(values)
    level = compute_masked_mean(values, observed)[:, None]
    is_zero = jnp.abs(values) < _ZERO_TOLERANCE * level
    roots = jnp.sqrt(jnp.where(is_zero, 0, jnp.abs(values)) / jnp.where(level > 0, level, 1))
    centered = (roots - compute_masked_mean(roots, observed)[:, None]) * observed
    step_count = values.shape[1]
    spectrum = jnp.abs(jnp.fft.rfft(centered, 2 * step_count)) ** 2
    covariances = jnp.fft.irfft(spectrum)[:, :step_count]
    correlations = covariances[:, 1:] / (covariances[:, :1] + _EPSILON)
    # The maximum over all lags is large by chance when a few values dominate the variance.
    sample_size = covariances[:, 0] ** 2 / ((centered**4).sum(axis=1) + _EPSILON)
    shrinkage = sample_size / (sample_size + config.autocorrelation_prior_count)
    autocorrelation = jnp.maximum(correlations[:, 0], shrinkage * correlations.max(axis=1))
    return (
        _apply_ramp(compute_masked_mean(jnp.float32(is_zero), observed), *config.zero_fractions)
        * _apply_ramp(observed.sum(axis=1), *config.observation_counts)
        * (1 - _apply_ramp(autocorrelation, *config.autocorrelations))
    )


def rescale_mean(
    mean: Float[AnyArray, "batch horizon"],
    values: Float[AnyArray, "batch steps"],
    observed: Bool[AnyArray, "batch steps"],
    seasons: tuple[float, ...],
    config: IntermittentConfig,
) -> Float[Array, "batch horizon"]:
    """Rescales `mean` so that its sum over the horizon is that of a linear forecast of `values`.

    `mean` and `values` share a scale whose 0 is the user's 0.
    """
    step_count, horizon = values.shape[1], mean.shape[1]
    average = compute_masked_mean(values, observed)[:, None]
    seasonal = jnp.zeros((values.shape[0], step_count + horizon), values.dtype)
    for season in seasons:
        residuals = values - average - seasonal[:, :step_count]
        seasonal += _estimate_seasonal_component(residuals, observed, season, horizon, config)
    level = _estimate_level(values - seasonal[:, :step_count], observed, config.half_lives)
    level = jnp.maximum(level, 0)[:, None]
    indices = 1 + seasonal[:, step_count:] / jnp.where(average > 0, average, 1)
    target = level * jnp.maximum(indices, 0).mean(axis=1, keepdims=True)
    profile = jnp.maximum(mean, 0) + config.profile_offset * level
    profile_mean = profile.mean(axis=1, keepdims=True)
    return target * profile / jnp.where(profile_mean > _EPSILON, profile_mean, 1)


def _apply_ramp(values: AnyArray, start: float, stop: float) -> Array:
    return jnp.clip((jnp.float32(values) - start) / (stop - start), 0, 1)


def _estimate_seasonal_component(
    residuals: AnyArray, observed: AnyArray, season: float, horizon: int, config: IntermittentConfig
) -> Array:
    """Returns the phase mean of each past and future step, shrunk by its F statistic."""
    step_count = residuals.shape[1]
    phases = (np.arange(step_count + horizon) % season).astype(int)
    zeros = jnp.zeros((residuals.shape[0], phases.max() + 1), residuals.dtype)
    counts = zeros.at[:, phases[:step_count]].add(observed.astype(residuals.dtype))
    means = zeros.at[:, phases[:step_count]].add(residuals * observed) / jnp.maximum(counts, 1)
    phase_count = (counts > 0).sum(axis=1).astype(residuals.dtype)
    within_freedom = counts.sum(axis=1) - phase_count
    within = ((residuals - means[:, phases[:step_count]]) ** 2 * observed).sum(axis=1)
    between = (counts * means**2).sum(axis=1)
    noise = within / jnp.maximum(within_freedom, 1) * (phase_count - 1)
    inverse_f_statistic = noise / jnp.where(between > _EPSILON, between, 1)
    shrinkage = jnp.maximum(1 - (config.min_f_statistic * inverse_f_statistic) ** 2, 0)
    return (shrinkage * (within_freedom >= phase_count))[:, None] * means[:, phases]


def _estimate_level(values: AnyArray, observed: AnyArray, half_lives: tuple[float, ...]) -> Array:
    """Averages exponential smoothers by the Gaussian likelihood of their one-step errors."""
    decay = jnp.asarray(0.5 ** (1 / np.array(half_lives))[:, None], values.dtype)

    def update_state(
        state: tuple[Array, Array, Array], step: tuple[AnyArray, AnyArray]
    ) -> tuple[tuple[Array, Array, Array], None]:
        level, weight, squared_error = state
        value, is_observed = (x[None] for x in step)
        error = jnp.where(is_observed, value - level, 0)
        squared_error += jnp.where(weight > 0, error**2, 0)
        weight = jnp.where(is_observed, decay * weight + 1, weight)
        return (level + error / jnp.maximum(weight, 1), weight, squared_error), None

    # Unlike `zeros`, `zeros_like` gives the carry the varying axes that `shard_map` checks.
    zeros = jnp.zeros_like(values, shape=(len(half_lives), values.shape[0]))
    (levels, _, squared_errors), _ = jax.lax.scan(
        update_state, (zeros, zeros, zeros), (values.T, observed.T)
    )
    log_likelihoods = -observed.sum(axis=1)[None] / 2 * jnp.log(squared_errors + _EPSILON)
    return (jax.nn.softmax(log_likelihoods, axis=0) * levels).sum(axis=0)
