"""Forecasts of a series with no season: a bank of exponential smoothers, and linear trends."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from spectf_jax.models import history
from spectf_jax.models.ensemble.config import StatisticalConfig
from spectf_jax.models.history import compute_masked_mean, compute_recency_weights

# A smoother's response to an error moves from `initial gain` at lead time 1 to `final gain`, at
# the rate `decay`. The rows are a grid over those three, which the errors in each window weight.
_SIMPLE = [(gain, gain, 0.5) for gain in (1, 0.35, 0.1, 0.008, 0.05, 0.2, 0.6)]
_REVERTING = [(g, g * r, d) for g in (1, 0.6, 0.3) for r in (0.03, 0.3) for d in (0.8, 0.5, 0.95)]
_TRENDS = ((1.3, 0.5), (1.8, 0.8), (3, 0.95))
_TRENDING = [(gain, gain * ratio, decay) for gain in (0.3, 0.6, 1, 1.3) for ratio, decay in _TRENDS]
_CYCLING = [(1.3, 0.1, 0.85), (1.3, 0.6, 0.85)]
_SMOOTHERS = np.array(_SIMPLE + _REVERTING + _TRENDING + _CYCLING, np.float32)
_INITIAL_GAIN, _FINAL_GAIN, _DECAY = _SMOOTHERS.T[..., None]
_STANDALONE_INDICES = (0, 1, 2, len(_SIMPLE))  # These smoothers are candidates by themselves too.
LEVEL_COUNT = 4 + len(_STANDALONE_INDICES)
_CHUNK_STEPS = 32


class _SmootherState(NamedTuple):
    """The state of each smoother in each window, and its discounted absolute errors."""

    level: Float[Array, "smoothers batch"]
    transient: Float[Array, "smoothers batch"]
    shock: Float[Array, "smoothers batch"]
    error_scale: Float[Array, "smoothers batch"]
    short_errors: Float[Array, "smoothers batch"]
    long_errors: Float[Array, "smoothers batch"]

    def predict(self, lead_time: ArrayLike, shock_decay: float) -> Float[Array, "smoothers batch"]:
        return self.level + self.transient * _DECAY**lead_time + self.shock * shock_decay**lead_time


def forecast_levels(
    values: Array, observed: Array, horizon: int, config: StatisticalConfig
) -> Float[Array, "batch levels horizon"]:
    """Returns `LEVEL_COUNT` forecasts.

    The first two weight the smoothers by their errors in the window, at lead time 1 and at half
    the horizon. In the next two, the first reverts to the long-run mean.
    """
    long_lead = min(max(1, horizon // 2), values.shape[1])
    state = _run_smoothers(values, observed, long_lead, config)
    leads = np.arange(1, horizon + 1, dtype=np.float32)
    forecasts = jax.vmap(lambda lead: state.predict(lead, config.shock_decay), out_axes=-1)(leads)
    sample_size = compute_recency_weights(observed, config.error_half_life).sum(1)[None]

    def average_smoothers(errors: Array, sharpness: float) -> Array:
        weights = jax.nn.softmax(-sharpness * sample_size * jnp.log(errors + 1e-6), axis=0)
        return (weights[..., None] * forecasts).sum(0)

    short = average_smoothers(state.short_errors, 1)
    long = average_smoothers(state.long_errors, 1.5 / long_lead)
    recency = compute_recency_weights(observed, config.mean_half_life)
    mean = compute_masked_mean(values, recency)[:, None]
    reverting = [mean + (short - mean) * rate ** leads[None] for rate in config.reversion_rates]
    return jnp.stack([short, long, *reverting, *(forecasts[i] for i in _STANDALONE_INDICES)], 1)


def estimate_slopes(values: Array, observed: Array, config: StatisticalConfig) -> Array:
    """Returns the least-squares slope with equal weights and with each of the half-lives."""
    half_lives = (np.inf, *config.slope_half_lives)
    weights = jnp.stack([compute_recency_weights(observed, n) for n in half_lives], axis=1)
    time = np.arange(1 - values.shape[1], 1, dtype=np.float32)[None, None]
    time = time - compute_masked_mean(time, weights)[..., None]
    values = values[:, None] - compute_masked_mean(values[:, None], weights)[..., None]
    # The added variance shrinks the slope of a few values.
    return compute_masked_mean(time * values, weights) / (compute_masked_mean(time**2, weights) + 1)


def _run_smoothers(
    values: Array, observed: Array, long_lead: int, config: StatisticalConfig
) -> _SmootherState:
    """Filters the latest steps, from the mean of the earlier ones or of the first four."""
    start = max(values.shape[1] - config.smoothed_steps, 0)
    earlier = compute_recency_weights(observed, 256).at[:, start:].set(0)
    level = compute_masked_mean(values, earlier + 1e-6 * (observed & (observed.cumsum(1) <= 4)))
    discount, shock_decay = 0.5 ** (1 / config.error_half_life), config.shock_decay

    def update_state(state: _SmootherState, inputs: list[Array]) -> tuple[_SmootherState, None]:
        value, mask, lead_value, lead_mask = (x[None] for x in inputs)
        error = jnp.where(mask, value - state.predict(1, shock_decay), 0)
        limit = config.shock_threshold * state.error_scale
        clipped = jnp.clip(error, -limit, limit)
        shock = (error - clipped) / 2
        transient = (_INITIAL_GAIN - _FINAL_GAIN) / _DECAY * (error - shock)
        state = state._replace(
            level=state.level + _FINAL_GAIN * (error - shock),
            transient=state.transient * _DECAY + transient,
            shock=state.shock * shock_decay + _INITIAL_GAIN.clip(max=1) * shock,
            error_scale=state.error_scale + 0.05 * mask * (jnp.abs(clipped) - state.error_scale),
        )
        long_error = jnp.where(
            mask & lead_mask, lead_value - state.predict(long_lead, shock_decay), 0
        )
        return state._replace(
            short_errors=state.short_errors * discount + jnp.abs(error),
            long_errors=state.long_errors * discount + jnp.abs(long_error),
        ), None

    def scan_chunk(state: _SmootherState, chunk: tuple[Array, list[Array]]) -> tuple[Any, None]:
        """Skips a chunk that lies before the first value of every window."""
        return jax.lax.cond(
            chunk[0], lambda: jax.lax.scan(update_state, state, chunk[1])[0], lambda: state
        ), None

    level = jnp.broadcast_to(level[None], (len(_SMOOTHERS), values.shape[0]))
    zeros = jnp.zeros_like(level)
    error_scale = zeros + history.compute_mean_difference(values, observed)[None] + 1e-6
    led = (jnp.pad(x[:, long_lead:], ((0, 0), (0, long_lead))) for x in (values, observed))
    chunks = [_split_chunks(x[:, start:]) for x in (values, observed, *led)]
    state = _SmootherState(level, zeros, zeros, error_scale, zeros, zeros)
    return jax.lax.scan(scan_chunk, state, (chunks[1].any((1, 2)).cumsum() > 0, chunks))[0]


def _split_chunks(array: Array) -> Array:
    """Reshapes [batch, steps] to [chunks, steps, batch], with zeros before the first step."""
    padded = jnp.pad(array, ((0, 0), (-array.shape[1] % _CHUNK_STEPS, 0)))
    return padded.T.reshape(-1, _CHUNK_STEPS, array.shape[0])
