"""The candidate forecasts of the statistical model: seasonal patterns times level forecasts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.data.windows import AnyArray
from spectf_jax.models import history
from spectf_jax.models.ensemble.base_models.classical import autoregression, seasonality, smoothing
from spectf_jax.models.ensemble.config import StatisticalConfig
from spectf_jax.models.ensemble.stacking import build_lead_time_basis

_LINEAR_CURVATURE = 1e-5  # With it, the log transform is the identity in float32.


class Candidates(NamedTuple):
    """Forecasts on the scale of the values.

    Attributes:
        reference: One of the forecasts.
        differences: Each forecast minus `reference`, and then each drift.
        deseasonalized: The context without its seasons.
        volatility: Its recent mean absolute change over half a horizon.
    """

    reference: Float[AnyArray, "batch horizon"]
    differences: Float[AnyArray, "batch candidates horizon"]
    deseasonalized: Float[AnyArray, "batch steps"]
    volatility: Float[AnyArray, " batch"]

    def combine_forecasts(self, weights: Float[AnyArray, "candidates 2"]) -> AnyArray:
        """Returns the weighted sum. `weights` are for the first and the last lead time."""
        by_lead_time = weights @ build_lead_time_basis(self.reference.shape[1])
        return self.reference + (self.differences * by_lead_time[None]).sum(1)


def compute_candidates(
    values: Float[Array, "batch steps"],
    observed: Bool[Array, "batch steps"],
    zero: Float[Array, " batch"],
    seasons: tuple[float, ...],
    horizon: int,
    config: StatisticalConfig,
) -> Candidates:
    """Returns each pattern with each level forecast, the autoregressions, and the drifts.

    The patterns are none, additive and multiplicative, the last two with each half-life.
    """
    steps = values.shape[1]
    values, mean, scale = history.standardize_window(values, observed, epsilon=1e-24)
    level = (mean - zero[:, None]) / scale
    level = jnp.where(jnp.abs(level) > 1e-3, level, 1e-3)
    has_one_sign = ((values / level >= -1.001) | ~observed).all(1, keepdims=True)
    curvature = 1 / (level * (1 + config.log_offset))
    is_curved = has_one_sign & (jnp.abs(curvature) > _LINEAR_CURVATURE)
    curvature = jnp.where(is_curved, curvature, _LINEAR_CURVATURE)
    curvatures = jnp.stack([jnp.full_like(curvature, _LINEAR_CURVATURE)] * 2 + [curvature] * 2)

    def apply_pattern(values: Array, pattern: Array, curvature: Array) -> Array:
        return jnp.expm1(curvature * (_apply_log(values, curvature) + pattern)) / curvature

    def estimate_pattern(curvature: Array, half_life: Array) -> Array:
        pattern = jnp.zeros((values.shape[0], steps + horizon))
        for season in seasons:
            # A short season is averaged over more cycles.
            cycles = jnp.full(values.shape[:1], half_life * max(1, 12 / season) ** 0.5)
            residuals = _apply_log(values, curvature) - pattern[:, :steps]
            pattern += seasonality.estimate_season(
                residuals, observed, season, horizon, cycles, config
            )
        return pattern

    half_lives = jnp.array(2 * config.pattern_half_lives, float)
    patterns = jax.vmap(estimate_pattern)(curvatures, half_lives)
    adjusted = apply_pattern(values[None], -patterns[..., :steps], curvatures)
    levels = jax.vmap(lambda x: smoothing.forecast_levels(x, observed, horizon, config))(
        jnp.concatenate([values[None], adjusted])
    )
    seasonal = apply_pattern(levels[1:], patterns[:, :, None, steps:], curvatures[:, :, None])
    cyclic = autoregression.forecast_autoregressions(values, observed, horizon, config)
    forecasts = jnp.concatenate([levels[0], *seasonal, cyclic], axis=1)
    reference, deseasonalized = seasonal[-1, :, 0], (adjusted[1] + adjusted[3]) / 2
    slopes = smoothing.estimate_slopes(deseasonalized, observed, config)
    drifts = slopes[..., None] * np.arange(1, horizon + 1)[None, None]
    volatility = history.compute_mean_difference(
        deseasonalized, observed, min(max(1, horizon // 2), steps - 1), max(60, 4 * horizon)
    )
    return Candidates(
        reference * scale + mean,
        jnp.concatenate([forecasts - reference[:, None], drifts], axis=1) * scale[..., None],
        deseasonalized * scale + mean,
        volatility * scale[:, 0],
    )


def _apply_log(values: Array, curvature: Array) -> Array:
    """Returns a logarithm with slope 1 at 0, which tends to the identity as `curvature` falls."""
    return jnp.log1p(jnp.maximum(curvature * values, -0.999)) / curvature
