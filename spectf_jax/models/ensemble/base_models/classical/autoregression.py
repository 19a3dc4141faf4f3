"""Forecasts cycles that follow no calendar, by autoregressions fitted within the window."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spectf_jax.models.ensemble.config import StatisticalConfig
from spectf_jax.models.history import compute_masked_mean, compute_recency_weights

_WARM_UP_STEPS = 32


def forecast_autoregressions(
    values: Array, observed: Array, horizon: int, config: StatisticalConfig
) -> Float[Array, "batch half_lives horizon"]:
    """Returns a forecast for each of `config.ar_half_lives`."""
    mean = compute_masked_mean(values, compute_recency_weights(observed, config.mean_half_life))
    values, observed = (x[:, -config.ar_steps :] for x in (values - mean[:, None], observed))

    def forecast_weighted(weights: Array) -> Array:
        reflections = _estimate_reflections(values, observed, weights, config.ar_order)
        return _run_lattice_filter(values, observed, reflections, horizon) + mean[:, None]

    weights = jnp.stack([compute_recency_weights(observed, n) for n in config.ar_half_lives])
    return jax.vmap(forecast_weighted, out_axes=1)(weights)


def _run_lattice_filter(values: Array, observed: Array, reflections: Array, horizon: int) -> Array:
    """Filters the latest steps and returns the continuation. Its forecasts fill any gaps."""

    def filter_step(backward: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        value, is_observed = inputs
        terms = reflections * backward
        value = jnp.where(is_observed, value, terms.sum(0))
        forward = value[None] - (terms.cumsum(0) - terms)
        return jnp.concatenate([value[None], (backward - reflections * forward)[:-1]]), value

    padding = ((0, 0), (0, horizon))
    inputs = tuple(jnp.pad(x[:, -_WARM_UP_STEPS:], padding).T for x in (values, observed))
    return jax.lax.scan(filter_step, jnp.zeros_like(reflections), inputs)[1][-horizon:].T


def _estimate_reflections(values: Array, observed: Array, recency: Array, order: int) -> Array:
    """Returns Burg's coefficients, whose filter is stable, each shrunk by its standard error."""

    def delay_signal(signal: Array) -> Array:
        return jnp.pad(signal[:, :-1], ((0, 0), (1, 0)))

    def fit_stage(errors: tuple[Array, Array, Array], _: None) -> tuple[Any, Array]:
        forward, backward, mask = errors
        backward, mask = delay_signal(backward), mask & delay_signal(mask)
        weights = jnp.where(mask, recency, 0)
        energy = (weights * (forward**2 + backward**2)).sum(1) + 1e-9
        estimate = 2 * (weights * forward * backward).sum(1) / energy
        sample_size = weights.sum(1) ** 2 / ((weights**2).sum(1) + 1e-9)
        estimate *= jnp.maximum(0, 1 - (1 - estimate**2) / (sample_size * estimate**2 + 1e-6))
        gain = estimate[:, None]
        return (forward - gain * backward, backward - gain * forward, mask), estimate

    return jax.lax.scan(fit_stage, (values, values, observed), length=order)[1]
