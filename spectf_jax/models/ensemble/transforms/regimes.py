"""Recent level shifts and exponential decays that have no precedent in the window.

Base models that were fitted on the earlier regime would revert to it.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from spectf_jax.data.windows import Window
from spectf_jax.models import history
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.transforms.base import TargetTransform
from spectf_jax.models.history import compute_masked_mean


@dataclasses.dataclass(frozen=True)
class RegimeTransform(TargetTransform):
    """Rewrites the context as if the latest regime had always held. It has no state."""

    config: EnsembleConfig

    name = "regimes"
    uses_link = False
    evidence = None

    def select_features(self, window: Window) -> Any:
        """Returns no arrays."""
        return ()

    def transform_target(self, params: Any, features: Any, batch: AdjustedBatch) -> Any:
        """Moves the values before a shift to the new level, and divides a decay out."""
        values, zero, steps = batch.values, batch.zero[:, None], batch.values.shape[1]
        rate, length = self._detect_decay(values - zero, batch.observed)
        times = np.arange(1 - steps, 1 + batch.horizon, dtype=np.float32)[None]
        growth = jnp.expm1(-rate * jnp.maximum(times, -length).clip(max=steps))
        observed = batch.observed & (times[:, :steps] > -length)
        values += (values - zero) * growth[:, :steps]
        target = batch.target + (batch.target - zero) * growth[:, steps:].clip(max=1e6)
        values += self._detect_shift(values, observed)
        future_growth = jnp.expm1(rate * times[:, steps:])
        return batch._replace(values=values, observed=observed, target=target), future_growth

    def inverse_transform_forecast(
        self, effect: Any, batch: AdjustedBatch, forecast: Distribution
    ) -> Distribution:
        """Continues the decay."""
        (mean, quantiles), zero = forecast, batch.zero[:, None]
        quantiles += (quantiles - zero[..., None]) * effect[..., None]
        return Distribution(mean + (mean - zero) * effect, quantiles)

    def _detect_shift(self, values: Any, observed: Any) -> Any:
        """Returns what to add to each step: the shift before it, if there is one, else 0."""
        config, steps = self.config.regimes, values.shape[1]
        lengths = np.arange(config.shift_steps[0], min(config.shift_steps[1], steps // 2) + 1)
        noise = history.compute_mean_difference(values, observed)[:, None]
        # The steps before `start` precede every candidate, so they are reduced only once.
        start, ages = max(steps - 2 * config.shift_steps[1], 0), np.arange(steps, 0, -1)
        is_after, is_adjacent = ((ages[start:] <= n * lengths[:, None])[None] for n in (1, 2))
        recent, is_recent_observed = values[:, None, start:], observed[:, None, start:]
        before, after = is_recent_observed & ~is_after, is_recent_observed & is_after
        early_min, early_max = _compute_range(values[:, None, :start], observed[:, None, :start])
        before_min, before_max = _compute_range(recent, before)
        before_min, before_max = (
            jnp.minimum(before_min, early_min),
            jnp.maximum(before_max, early_max),
        )
        after_min, after_max = _compute_range(recent, after)
        before_count = before.sum(-1) + observed[:, None, :start].sum(-1)
        shift = compute_masked_mean(recent, after) - compute_masked_mean(
            recent, before & is_adjacent
        )
        # All values after the shift lie outside the earlier range, by more than their own range.
        gap = jnp.maximum(after_min - before_max, before_min - after_max)
        is_shift = gap > jnp.maximum(after_max - after_min, config.shift_min_ratio * noise)
        is_shift &= (before_count >= config.shift_min_history) & (before & is_adjacent).any(-1)
        is_shift &= after.sum(-1) >= config.shift_steps[0]
        is_shift &= is_shift.cumsum(axis=1) == 1
        shift, length = (
            jnp.where(is_shift, x, 0).sum(axis=1, keepdims=True) for x in (shift, lengths[None])
        )
        return jnp.where(ages[None] > length, shift, 0)

    def _detect_decay(self, heights: Any, observed: Any) -> tuple[Any, Any]:
        """Returns the log rate and the length of the longest decay, or 0 and the lookback."""
        config, steps = self.config.regimes, heights.shape[1]
        rate, length = jnp.zeros_like(heights[:, :1]), jnp.full_like(heights[:, :1], steps)
        logs = jnp.log(jnp.where(observed & (heights > 0), heights, 1))
        for count in (count for count in config.decay_steps if count <= steps):
            recent = logs[:, -count:]
            times = (np.arange(count, dtype=np.float32) - (count - 1) / 2)[None]
            slope = (recent * times).sum(axis=1, keepdims=True) / (times**2).sum()
            residuals = recent - recent.mean(axis=1, keepdims=True) - slope * times
            drop, variance = -slope * count, (residuals**2).mean(axis=1, keepdims=True)
            is_decay = (drop > config.decay_min_log_drop) & (
                drop**2 > config.decay_min_ratio**2 * variance
            )
            is_decay &= (observed & (heights > 0))[:, -count:].all(axis=1, keepdims=True)
            # A seasonal decline returns to a level that the window has had before.
            is_lower = (
                observed & (heights < heights[:, -1:]) & (np.arange(steps) < steps - count)[None]
            )
            is_decay &= is_lower.sum(axis=1, keepdims=True) < config.shift_steps[0]
            rate, length = jnp.where(is_decay, slope, rate), jnp.where(is_decay, count, length)
        return rate, length


def _compute_range(values: Any, mask: Any) -> tuple[Any, Any]:
    """Returns the minimum and the maximum of `values` under `mask`, along the last axis."""
    return (
        jnp.where(mask, values, 1e30).min(-1, initial=1e30),
        jnp.where(mask, values, -1e30).max(-1, initial=-1e30),
    )
