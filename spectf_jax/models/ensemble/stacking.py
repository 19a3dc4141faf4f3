"""Combines the base models' distributions, with weights fitted by pinball loss.

Each base model has three weights: of its median at the first and at the last lead time, and of
its quantiles' offsets from the median. Each of the three sums to 1 over the base models.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Bool, Float

from spectf_jax.compilation import run_stage
from spectf_jax.models.distribution import (
    DECILES,
    LEVELS,
    MEDIAN,
    Distribution,
    compute_pinball_loss,
)
from spectf_jax.models.ensemble.config import StackingConfig

Weights = Float[np.ndarray, "models 3"]


def build_lead_time_basis(horizon: int) -> Float[np.ndarray, "2 horizon"]:
    """Returns the fractions of the first and of the last lead time's weights at each step."""
    late = np.sqrt(np.linspace(0, 1, horizon, dtype=np.float32))
    return np.stack([1 - late, late])


def normalize_weights(priors: Sequence[float]) -> Weights:
    """Returns weights that are proportional to `priors` in all three columns."""
    return np.asarray(np.outer(priors, np.ones(3)) / np.sum(priors), np.float32)


def combine_quantiles(quantiles: Any, median_weights: Any, width_weights: Any) -> Any:
    """Returns the combination over the first axis. The weights lack the last axis, of levels."""
    medians = quantiles[..., quantiles.shape[-1] // 2, None]
    offsets = (quantiles - medians) * width_weights[..., None]
    return (medians * median_weights[..., None] + offsets).sum(axis=0)


def combine_forecasts(
    forecasts: Sequence[Distribution], weights: Any, reserved: Any
) -> Distribution:
    """Returns the weighted forecast. `reserved`, [models, batch], is assigned before `weights`."""
    weights = reserved[..., None] + (1 - reserved.sum(axis=0))[None, :, None] * weights[:, None]
    means, quantiles = (jnp.stack(arrays) for arrays in zip(*forecasts, strict=True))
    median_weights = weights[..., :2] @ build_lead_time_basis(means.shape[-1])
    quantiles = combine_quantiles(quantiles, median_weights, weights[..., 2:])
    return Distribution(jnp.float32((means * median_weights).sum(axis=0)), jnp.float32(quantiles))


def add_disagreement(
    combined: Distribution, forecasts: Sequence[Distribution], weights: Any
) -> Distribution:
    """Widens `combined` by the variance of the medians of `forecasts` around its own."""
    median = combined.quantiles[..., MEDIAN, None]
    deviations = jnp.stack([x.quantiles[..., MEDIAN, None] - median for x in forecasts])
    variance = jnp.tensordot(weights, deviations**2, 1)
    scores = scipy.special.ndtri(LEVELS).astype(np.float32)[None, None]
    squares = (combined.quantiles - median) ** 2 + scores**2 * variance
    offsets = jnp.sqrt(jnp.where(squares > 0, squares, 1)) * (squares > 0)  # Finite gradients.
    return combined._replace(quantiles=median + np.sign(scores) * offsets)


class StackingProblem(NamedTuple):
    """The base models' deciles and the target at a sample of validation points."""

    deciles: Float[np.ndarray, "models points deciles"]
    basis: Float[np.ndarray, "2 points"]
    target: Float[np.ndarray, " points"]
    importance: Float[np.ndarray, " points"]

    @classmethod
    def from_forecasts(
        cls, quantiles: np.ndarray, target: np.ndarray, importance: np.ndarray, max_points: int
    ) -> "StackingProblem":
        """Samples `max_points` points, padded with zero importance so that one program serves."""
        points = np.random.default_rng(0).permutation(np.argwhere(importance > 0))[:max_points]
        window, step = np.resize(points, (max_points, 2)).T
        weights = importance[window, step] * (np.arange(max_points) < len(points))
        basis = build_lead_time_basis(target.shape[1])[:, step]
        arrays = quantiles[:, window, step][..., DECILES], basis, target[window, step], weights
        return cls(*(np.asarray(array, np.float32) for array in arrays))

    def evaluate_loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the pinball loss and its gradient."""
        loss, gradient = run_stage(
            _differentiate_loss, None, weights.astype(np.float32), tuple(self)
        )
        return float(loss), np.asarray(gradient, float)

    def minimize_loss(self, prior: np.ndarray, l2_penalty: float) -> np.ndarray:
        """Returns weights penalized towards `prior`, and each column towards the others."""
        prior_loss = self.evaluate_loss(prior)[0] + 1e-30

        def evaluate_objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(prior.shape)
            loss, gradient = self.evaluate_loss(weights)
            change, deviation = weights - prior, weights - weights.mean(axis=1, keepdims=True)
            penalty = l2_penalty * ((change**2).sum() / 3 + (deviation**2).sum() / 2)
            # With the logarithm, a far better base model wins even on few windows.
            gradient = gradient / (loss + 1e-6 * prior_loss) + l2_penalty * (
                2 * change / 3 + deviation
            )
            return np.log(loss / prior_loss + 1e-6) + penalty, (gradient - gradient.mean(0)).ravel()

        solution = scipy.optimize.minimize(
            evaluate_objective,
            prior.ravel(),
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * prior.size,
            constraints=[scipy.optimize.LinearConstraint(np.tile(np.eye(3), len(prior)), 1, 1)],
            options={"maxiter": 40},
        )
        weights = solution.x.reshape(prior.shape).clip(min=0)
        return weights / weights.sum(axis=0) if solution.fun <= 1e-5 else prior


def _differentiate_loss(_: None, weights: Any, problem: tuple[Any, ...]) -> tuple[Any, Any]:
    deciles, basis, target, importance = problem

    def compute_loss(weights: Any) -> Any:
        errors = target[:, None] - combine_quantiles(
            deciles, weights[:, :2] @ basis, weights[:, 2:]
        )
        return importance @ compute_pinball_loss(errors, LEVELS[DECILES]).sum(axis=1)

    return jax.value_and_grad(compute_loss)(weights)


def fit_ensemble_weights(
    problem: StackingProblem,
    prior: Weights,
    sample_size: float,
    is_costly: Bool[np.ndarray, " models"],
    config: StackingConfig,
) -> Weights:
    """Returns the weights, with 0 for negligible models and costly ones that gain too little."""
    l2_penalty = config.prior_strength / sample_size + config.min_l2_penalty
    weights = problem.minimize_loss(prior.astype(float), l2_penalty)
    for index in reversed(range(len(weights))):
        others = weights * (np.arange(len(weights)) != index)[:, None]
        if others.sum(axis=0).min() < config.min_weight:
            continue
        others /= others.sum(axis=0)
        max_loss = (1 + config.second_pass_gain) * problem.evaluate_loss(weights)[0]
        is_redundant = is_costly[index] and problem.evaluate_loss(others)[0] < max_loss
        if is_redundant or weights[index].max() < config.min_weight:
            weights = others
    return weights.astype(np.float32)


def compute_relative_distance(
    first: np.ndarray, second: np.ndarray, target: np.ndarray, importance: np.ndarray
) -> float:
    """Returns the mean distance between two models' deciles, over the first one's error."""
    distance = np.abs(first - second)[..., DECILES].mean(axis=-1)
    error = np.abs(target - first[..., MEDIAN])
    return float((importance * distance).sum() / ((importance * error).sum() + 1e-30))
