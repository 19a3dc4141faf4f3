"""Statistics of a window's context that ignore its missing values."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.data.windows import AnyArray, Window


def compute_masked_mean(values: AnyArray, weights: AnyArray, axis: int = -1) -> Array:
    """Returns the weighted mean along an axis, or 0 where all `weights` are 0."""
    total = weights.sum(axis)
    return (values * weights).sum(axis) / jnp.where(total > 0, total, 1)


def standardize_window(
    values: Float[AnyArray, "batch steps"],
    observed: Bool[AnyArray, "batch steps"],
    epsilon: float = 1e-5,
) -> tuple[Float[Array, "batch steps"], Float[Array, "batch 1"], Float[Array, "batch 1"]]:
    """Returns standardized `values` with 0 in gaps, and each window's mean and scale."""
    mean = compute_masked_mean(values, observed)[:, None]
    scale = jnp.sqrt(compute_masked_mean((values - mean) ** 2, observed)[:, None] + epsilon)
    return (values - mean) * observed / scale, mean, scale


def get_recent_steps(window: Window, steps: int) -> tuple[Array, Array]:
    """Returns the last `steps` values and whether each is observed."""
    return jnp.asarray(window.history[:, -steps:]), jnp.asarray(window.observed[:, -steps:])


def compute_seasonal_average(
    window: Window, horizon: int, season: int, cycles: int, fallback: Float[AnyArray, "batch 1"]
) -> Float[Array, "batch horizon"]:
    """Averages the observed values at each future step's phase in the last `cycles` seasons.

    Only the past is read, also where the horizon is longer than the season.
    """
    values, observed = (
        x.reshape(-1, cycles, season) for x in get_recent_steps(window, season * cycles)
    )
    average = jnp.where(
        observed.any(axis=1), compute_masked_mean(values, observed, axis=1), fallback
    )
    return average[:, np.arange(horizon) % season]


def get_last_value(
    values: Float[AnyArray, "batch steps"], observed: Bool[AnyArray, "batch steps"]
) -> Float[AnyArray, " batch"]:
    """Returns the last observed value: the naive forecast. NumPy arrays stay on the host."""
    xp = np if isinstance(values, np.ndarray) and isinstance(observed, np.ndarray) else jnp
    indices = values.shape[1] - 1 - xp.argmax(observed[:, ::-1], axis=1, keepdims=True)
    return xp.take_along_axis(values, indices, axis=1)[:, 0]


def fill_forward(
    values: Float[AnyArray, "batch steps"], observed: Bool[AnyArray, "batch steps"]
) -> Float[Array, "batch steps"]:
    """Fills each gap with the value before it, and the steps before the first value with that."""
    indices = jax.lax.cummax(jnp.where(observed, jnp.arange(values.shape[1])[None], 0), axis=1)
    first = jnp.argmax(observed, axis=1, keepdims=True)
    return jnp.take_along_axis(values, jnp.maximum(indices, first), axis=1)


def get_started_mask(observed: Bool[AnyArray, "batch steps"]) -> Bool[Array, "batch steps"]:
    """Returns a mask of the steps from each window's first value on."""
    return jnp.arange(observed.shape[1])[None] >= jnp.argmax(observed, axis=1, keepdims=True)


def compute_recency_weights(
    observed: Bool[AnyArray, "batch steps"], half_life: float
) -> Float[Array, "batch steps"]:
    """Returns exponentially decaying weights of the observed steps. The last step has 1."""
    ages = np.arange(observed.shape[1])[None, ::-1]
    return jnp.where(observed, (0.5 ** (ages / half_life)).astype(np.float32), 0)


def compute_mean_difference(
    values: Float[AnyArray, "batch steps"],
    observed: Bool[AnyArray, "batch steps"],
    lag: int = 1,
    half_life: float = np.inf,
    *,
    across_gaps: bool = False,
) -> Float[Array, " batch"]:
    """Returns the mean absolute change between observed values that are `lag` steps apart.

    With `across_gaps`, a value whose earlier one is missing is compared with the one before that.
    """
    earlier = observed
    if across_gaps:
        values, earlier = fill_forward(values, observed), get_started_mask(observed)
    changes = jnp.abs(values[:, lag:] - values[:, :-lag])
    return compute_masked_mean(
        changes, compute_recency_weights(observed[:, lag:] & earlier[:, :-lag], half_life)
    )


def clip_outliers(
    values: Float[AnyArray, "batch steps"], observed: Bool[AnyArray, "batch steps"]
) -> Float[Array, "batch steps"]:
    """Clips up to two values on each side that lie over three ranges beyond all the others."""
    high, low = (
        sign * _find_third_largest(jnp.where(observed, sign * values, -1e30)) for sign in (1, -1)
    )
    margin = 3 * (high - low)
    is_clipped = observed & (margin > 0) & (observed.sum(1, keepdims=True) >= 12)
    return jnp.where(is_clipped, jnp.clip(values, low - margin, high + margin), values)


def _find_third_largest(values: Array) -> Array:
    """Returns the third largest of each row without `top_k`, which sorts whole rows on a CPU."""
    top = values.max(1, keepdims=True)
    for _ in range(2):
        below = jnp.where(values < top, values, -1e30).max(1, keepdims=True)
        top = jnp.where((values >= top).sum(1, keepdims=True) < 3, below, top)
    return top
