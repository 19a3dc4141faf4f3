"""Scales the intervals by validation errors, and holds steps that were always zero at zero."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from spectf_jax.models.distribution import DECILES, LEVELS, MEDIAN, Distribution
from spectf_jax.models.ensemble.config import CalibrationConfig


def fit_interval_scales(
    quantiles: Float[np.ndarray, "windows horizon levels"],
    actual: Float[np.ndarray, "windows horizon"],
    sample_size: float,
    config: CalibrationConfig,
) -> Float[np.ndarray, " 2"]:
    """Returns factors for the offsets below and above the median. NaN in `actual` is ignored.

    They make the first and the last decile hold, and are shrunk towards the prior.
    """
    median, scales = quantiles[..., MEDIAN], []
    shrinkage = sample_size / (sample_size + config.prior_windows)
    for decile in (0, -1):
        offsets = quantiles[..., DECILES][..., decile] - median
        # Steps with almost no uncertainty, such as nights, get little weight.
        weights = np.abs(offsets) / (np.abs(offsets).mean(axis=1, keepdims=True) + 1e-300)
        mask = ~np.isnan(actual) & (weights > 1e-3)
        if mask.sum() < config.min_errors:
            return np.full(2, config.prior_scale, np.float32)
        ratios = (actual - median)[mask] / offsets[mask]
        scale = np.quantile(ratios, 0.9, weights=weights[mask], method="inverted_cdf")
        scales.append(
            scale.clip(*config.scale_range) ** shrinkage * config.prior_scale ** (1 - shrinkage)
        )
    return np.asarray(scales, np.float32)


def calibrate_forecast(
    static: tuple[tuple[float, ...], CalibrationConfig],
    scales: Any,
    forecast: Distribution,
    context: Any,
) -> tuple[Distribution, Any]:
    """Returns the forecast with scaled intervals and structural zeros, and the mask of those."""
    (seasons, config), (values, observed, zero, effect) = static, context
    is_zero, zero = jnp.zeros_like(forecast.mean, bool), zero[:, None]
    was_zero = observed & (jnp.abs(values - zero) <= 1e-6 * jnp.abs(zero))
    for period in (int(s) for s in seasons if float(s).is_integer() and config.zero_min_cycles):
        is_zero |= _find_structural_zeros(was_zero, observed, effect, period, config)
    median = forecast.quantiles[..., MEDIAN, None]
    factors = jnp.where(LEVELS < 0.5, scales[0], scales[1])[None, None]
    quantiles = median + (forecast.quantiles - median) * factors
    quantiles = jnp.where(is_zero[..., None], zero[..., None], quantiles)
    return Distribution(jnp.where(is_zero, zero, forecast.mean), quantiles), is_zero


def _find_structural_zeros(
    was_zero: Any, observed: Any, effect: Any, period: int, config: CalibrationConfig
) -> Any:
    """Returns the future steps whose phase was always 0, more often than chance explains."""
    steps = observed.shape[1]
    padding, phases = ((0, 0), (-steps % period, 0)), np.arange(effect.shape[1] - steps) % period
    was_zero, observed, past_effect = (
        jnp.pad(x, padding).reshape(x.shape[0], -(-steps // period), period)
        for x in (was_zero, observed, effect[:, :steps])
    )
    counts, zero_counts = observed.sum(axis=1), was_zero.sum(axis=1)
    is_always_zero = (zero_counts == counts) & (counts >= config.zero_min_cycles)
    others = [(x * ~is_always_zero).sum(axis=1, keepdims=True) for x in (zero_counts, counts)]
    log_chance = counts * jnp.log((others[0] + 1) / (others[1] + 2))
    is_structural = is_always_zero & (log_chance < np.log(config.zero_alpha))
    # A covariate or an event may open a phase that was always closed.
    max_effect = jnp.where(observed, past_effect, -1e30).max(axis=1) + config.zero_override_effect
    return is_structural[:, phases] & (effect[:, steps:] <= max_effect[:, phases])
