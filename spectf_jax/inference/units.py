"""Converts a model's output to the user's units: in float64 with NumPy, or under `jit`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from spectf_jax.data.windows import AnyArray, Window
from spectf_jax.inference.calibration import SymmetricErrors
from spectf_jax.models.distribution import LEVELS, MEDIAN, build_interpolation_matrix
from spectf_jax.models.history import get_last_value
from spectf_jax.models.interface import Model, Output


class OutputConstraints(NamedTuple):
    """The bounds and statistics that each window's full history implies for its forecast.

    Attributes:
        floor: The minimum forecast: 0 or minus infinity.
        counts: Whether its values are small integers, so that its quantiles are integers too.
        volatility: Its mean absolute difference, for quantiles that the model does not give.
        ceiling: The maximum forecast: 100 for a percentage that never exceeded it, or infinity.
    """

    floor: Float[AnyArray, " batch"]
    counts: Bool[AnyArray, " batch"] | None
    volatility: Float[AnyArray, " batch"] | None
    ceiling: Float[AnyArray, " batch"] | None


class Forecast(NamedTuple):
    """A forecast in the user's units. `fallback` marks windows that repeat their last value."""

    mean: Float[AnyArray, "batch horizon"]
    quantiles: Float[AnyArray, "batch horizon requested"]
    fallback: Bool[AnyArray, " batch"]


def convert_output(
    model: Model,
    calibration: SymmetricErrors | None,
    levels: tuple[float, ...],
    window: Window,
    output: Output,
    constraints: OutputConstraints,
) -> Forecast:
    """Returns the mean and the quantiles at `levels`, rescaled and within `constraints`.

    `calibration` gives the quantiles of a model that has none.
    """
    xp = output.forecast.__array_namespace__()
    center, scale, floor = (x[:, None] for x in (window.center, window.spread, constraints.floor))
    ceiling = (
        xp.full_like(floor, np.inf) if constraints.ceiling is None else constraints.ceiling[:, None]
    )
    fallback = window.observed.sum(axis=1) < model.min_observations
    if output.is_zero is not None:
        floor, ceiling = (xp.where(output.is_zero, 0, bound) for bound in (floor, ceiling))
    last_value = get_last_value(window.history, window.observed)[:, None]
    mean = xp.where(fallback[:, None], last_value, output.forecast) * scale + center
    mean = xp.minimum(xp.maximum(mean, floor), ceiling)
    if not levels:
        return Forecast(mean, mean[..., None][..., :0], fallback)
    if calibration:
        quantiles = calibration.compute_quantiles(levels, mean, constraints.volatility)
    else:
        assert output.quantiles is not None and constraints.counts is not None
        median = output.quantiles[..., MEDIAN, None]
        quantiles = median + (output.quantiles - median) @ build_interpolation_matrix(
            LEVELS, levels
        )
        quantiles = quantiles * scale[..., None] + center[..., None]
        quantiles = xp.where(
            constraints.counts[:, None, None], xp.round(quantiles) + 0.0, quantiles
        )
    random_walk = SymmetricErrors.from_random_walk(model.horizon)
    fallback_quantiles = random_walk.compute_quantiles(levels, mean, constraints.volatility)
    quantiles = xp.where(fallback[:, None, None], fallback_quantiles, quantiles)
    quantiles = xp.minimum(xp.maximum(quantiles, floor[..., None]), ceiling[..., None])
    return Forecast(mean, xp.sort(quantiles, axis=-1), fallback)  # Sorts rounding errors only.
