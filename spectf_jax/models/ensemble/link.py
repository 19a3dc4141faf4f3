"""The link function between effects and values, and the baseline that effects are measured from.

The fit calls these with NumPy arrays and the forecast with JAX arrays.
"""

from typing import Any

import flax.struct
import jax
import numpy as np
from jaxtyping import Bool, Float

from spectf_jax.data.windows import AnyArray
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.config import LinkConfig

# `multiply` and `add` measure effects in fractions of the level. Models of format 1 have
# `difference`, which measures them in mean absolute differences.
LINKS = ("multiply", "add", "difference")


class Link(flax.struct.PyTreeNode):
    """Applies effects to each window. They are additive in a window with negative values.

    Attributes:
        mean: Of the window.
        unit: What an additive effect of 1 adds.
        origin: The fixed point of multiplicative effects.
        is_multiplicative: Whether an effect is the logarithm of a factor.
        max_log_effect: The limit of that logarithm.
    """

    mean: Float[AnyArray, "batch 1"]
    unit: Float[AnyArray, "batch 1"]
    origin: Float[AnyArray, "batch 1"]
    is_multiplicative: Bool[AnyArray, "batch 1"]
    max_log_effect: float = flax.struct.field(pytree_node=False)

    @classmethod
    def from_window(
        cls, name: str, values: Any, observed: Any, zero: Any, config: LinkConfig
    ) -> "Link":
        """Measures each window's level. `zero` is the user's 0 on the scale of `values`."""
        xp, zero, offset = values.__array_namespace__(), zero[:, None], config.log_offset
        count = observed.sum(axis=1, keepdims=True).clip(min=1)
        mean = (values * observed).sum(axis=1, keepdims=True) / count
        level = (xp.abs(values - zero) * observed).sum(axis=1, keepdims=True) / count
        is_positive = xp.all((values - zero > -0.5 * offset * level) | ~observed, axis=1)[:, None]
        is_multiplicative = is_positive & (level > 0) & (name == "multiply")
        return cls(mean, level, zero - offset * level, is_multiplicative, config.max_log_effect)

    def linearize_values(self, values: Any, observed: Any) -> Any:
        """Returns `values` on the scale on which effects add, with 0 where not `observed`."""
        xp = values.__array_namespace__()
        scale = xp.where(self.is_multiplicative, self.mean - self.origin, self.unit)
        fractions = (values - self.mean) * observed / xp.where(scale > 0, scale, 1)
        return xp.where(self.is_multiplicative, xp.log1p(fractions.clip(min=-0.999)), fractions)

    def apply_effect(self, values: Any, effect: Any) -> Any:
        """Returns `values` with `effect` applied. Applying `-effect` inverts it."""
        xp = values.__array_namespace__()
        growth = xp.expm1(effect.clip(-self.max_log_effect, self.max_log_effect))
        change = (values - self.origin) * growth
        return values + xp.where(self.is_multiplicative, change, self.unit * effect)

    def apply_to_forecast(self, forecast: Distribution, effect: Any) -> Distribution:
        """Returns `forecast` with `effect` applied to its mean and to each quantile."""
        quantiles = jax.vmap(self.apply_effect, (2, None), 2)(forecast.quantiles, effect)
        return Distribution(self.apply_effect(forecast.mean, effect), quantiles)


def remove_trend_and_seasonality(
    values: Any, weights: Any, seasons: tuple[float, ...], config: LinkConfig
) -> Any:
    """Subtracts the local level and the local mean of each phase, along the last axis.

    The phases are those of the longest integer season that repeats often enough.
    """
    xp, steps = values.__array_namespace__(), values.shape[-1]
    periods = [int(s) for s in seasons if float(s).is_integer() and s * config.min_cycles <= steps]
    period = max(periods, default=1)
    residuals = values - _smooth_values(values, weights, max(config.level_steps, 2 * period + 1))
    if period == 1:
        return residuals

    def group_by_phase(array: Any) -> Any:
        padded = xp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -steps % period)])
        return padded.reshape(*array.shape[:-1], -(-steps // period), period).swapaxes(-1, -2)

    means = _smooth_values(group_by_phase(residuals), group_by_phase(weights), config.phase_cycles)
    means = means.swapaxes(-1, -2)
    return residuals - means.reshape(*means.shape[:-2], means.shape[-2] * period)[..., :steps]


def _smooth_values(values: Any, weights: Any, width: int) -> Any:
    """Returns the weighted mean under a triangular kernel, which is a moving sum applied twice."""
    xp, padding = values.__array_namespace__(), (width // 2 + 1, width // 2)

    def sum_window(array: Any) -> Any:
        sums = xp.pad(array, [(0, 0)] * (array.ndim - 1) + [padding]).cumsum(axis=-1)
        return sums[..., width:] - sums[..., :-width]

    total = sum_window(sum_window(weights * np.float32(1)))
    return sum_window(sum_window(values * weights)) / total.clip(min=0.1)
