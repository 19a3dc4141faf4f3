"""Estimates a window's seasonal pattern from its own context, harmonic by harmonic."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.models.ensemble.config import StatisticalConfig
from spectf_jax.models.spectf import layers


def estimate_season(
    values: Float[Array, "batch steps"],
    observed: Bool[Array, "batch steps"],
    season: float,
    horizon: int,
    half_life: Float[Array, " batch"],
    config: StatisticalConfig,
) -> Float[Array, "batch steps+{horizon}"]:
    """Returns the robust mean of the past cycles, with each harmonic shrunk by its variance.

    `season` need not be an integer, and `half_life` is in cycles. A series with no such season,
    or with too few cycles, gets zeros.
    """
    steps = values.shape[1]
    phase_count = round(season if season > 20 or float(season).is_integer() else 3 * season)
    ages = np.arange(math.ceil(steps / season))[None, :, None]
    lags = (ages[0] + np.arange(phase_count)[None, ::-1] / phase_count) * season
    indices = steps - 1 - lags.round().astype(int)
    detrended, mask = _remove_trend(values, observed, season)
    cycles, mask = detrended[:, indices.clip(0)], mask[:, indices.clip(0)] & (indices >= 0)[None]
    recency = mask * 0.5 ** (ages / half_life[:, None, None])

    weights = _normalize_weights(recency)
    for _ in range(2):
        distance = jnp.abs(cycles - (weights * cycles).sum(1, keepdims=True))
        scale = (weights * distance).sum((1, 2), keepdims=True) / phase_count + 1e-9
        excess = distance / (config.season_outlier_threshold * scale)
        weights = _normalize_weights(recency / jnp.maximum(1, excess))
    profile = (weights * cycles).sum(1)

    concentration = (weights**2).sum((1, 2))
    degrees_of_freedom = weights.sum((1, 2)) - concentration
    deviations = layers.rfft((cycles - profile[:, None]) * jnp.sqrt(weights + 1e-12))
    noise = _compute_power(deviations).sum(1)
    noise *= (concentration / jnp.maximum(degrees_of_freedom, 1e-6))[:, None]
    harmonics = layers.rfft(profile)
    ratio = _smooth_power(noise, 0.8) / (_smooth_power(_compute_power(harmonics), 0.25) + 1e-12)
    gain = jnp.maximum(1 - config.harmonic_noise_factor * ratio, 0)
    gain = (gain * (degrees_of_freedom > 0.1 * phase_count)[:, None]).at[:, 0].set(0)
    profile = layers.irfft(harmonics * gain.astype(harmonics.dtype), phase_count)
    phases = ((np.arange(steps + horizon) - steps + 1) / season * phase_count).round().astype(int)
    return profile[:, (phases - 1) % phase_count]


def _remove_trend(values: Array, observed: Array, season: float) -> tuple[Array, Array]:
    """Subtracts the centered mean of one cycle, extrapolated over the last half cycle."""
    totals = jnp.stack([jnp.where(observed, values, 0), observed.astype(values.dtype)]).cumsum(-1)
    sums, counts = totals - _delay_signal(totals, season)
    trailing, mask = sums / jnp.maximum(counts, 1e-3), counts > 0.6 * season
    has_slope = (mask & (_delay_signal(counts, season) > 0.6 * season))[:, -1:]
    slope = has_slope * (trailing - _delay_signal(trailing, season))[:, -1:] / season
    half = math.ceil((season - 1) / 2)
    extension = trailing[:, -1:] + slope * np.arange(1, half + 1, dtype=np.float32)[None]
    trend = _delay_signal(jnp.concatenate([trailing, extension], axis=1), half - (season - 1) / 2)
    mask = jnp.pad(mask, ((0, 0), (0, half)), "edge")
    return values - trend[:, half:], observed & mask[:, half:]


def _delay_signal(values: Array, lag: float) -> Array:
    """Shifts the last axis by a fractional `lag`, and pads with zeros."""
    floor, steps = int(lag), values.shape[-1]
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(floor + 1, 0)])
    return (1 + floor - lag) * padded[..., 1 : steps + 1] + (lag - floor) * padded[..., :steps]


def _normalize_weights(weights: Array) -> Array:
    return weights / jnp.maximum(weights.sum(1, keepdims=True), 1e-12)


def _compute_power(spectrum: Array) -> Array:
    return spectrum.real**2 + spectrum.imag**2


def _smooth_power(power: Float[Array, "batch freq"], bandwidth: float) -> Array:
    """Averages adjacent harmonics, over a band that is proportional to the frequency."""
    bins = np.arange(1, power.shape[1])
    kernel = np.exp(-0.5 * ((bins[:, None] - bins[None]) / (bandwidth * bins[None])) ** 2)
    return power @ np.pad(kernel / kernel.sum(0), (1, 0)).astype(np.float32)
