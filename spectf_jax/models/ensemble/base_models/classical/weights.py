"""Fits the weights of the classical forecasts by non-negative least squares."""

import numpy as np
import scipy
from jaxtyping import Bool, Float

from spectf_jax.models.ensemble.base_models.classical.candidates import Candidates
from spectf_jax.models.ensemble.base_models.classical.smoothing import LEVEL_COUNT
from spectf_jax.models.ensemble.config import StatisticalConfig
from spectf_jax.models.ensemble.stacking import build_lead_time_basis


def build_prior_weights(config: StatisticalConfig) -> Float[np.ndarray, "candidates 2"]:
    """Returns weights similar to the Theta method, for the first and the last lead time."""
    by_level = np.pad(config.level_priors, ((0, LEVEL_COUNT - len(config.level_priors)), (0, 0)))
    seasonal = np.kron(np.array(config.pattern_priors)[:, None], by_level)
    autoregressive = np.zeros((len(config.ar_half_lives), 2))
    return np.concatenate([seasonal, autoregressive, config.drift_priors], dtype=np.float32)


def fit_weights(
    candidates: Candidates,
    target: Float[np.ndarray, "windows horizon"],
    scored: Bool[np.ndarray, "windows horizon"],
    sample_size: float,
    config: StatisticalConfig,
) -> Float[np.ndarray, "candidates 2"]:
    """Returns non-negative weights shrunk to the prior. Those of the forecasts sum to 1."""
    prior = build_prior_weights(config)
    errors, volatility = target - candidates.combine_forecasts(prior), candidates.volatility
    importance = _weight_errors(errors, scored, np.asarray(volatility), config)
    if not importance.any():
        return prior
    gram, moment = np.zeros((prior.size, prior.size)), np.zeros(prior.size)
    for step, basis in enumerate(build_lead_time_basis(target.shape[1]).T.astype(float)):
        differences = candidates.differences[..., step].astype(float)
        weighted = differences.T * importance[:, step] * sample_size
        gram += np.kron(weighted @ differences, np.outer(basis, basis))
        moment += np.kron(weighted @ (target - candidates.reference)[:, step], basis)

    is_forecast = np.arange(len(prior)) < len(prior) - len(config.drift_priors)
    l2_penalty = np.where(is_forecast, config.weight_prior_windows, config.drift_prior_windows)
    l2_penalty = l2_penalty.repeat(2) + 1e-9 * gram.diagonal()
    sums, sum_penalty = np.kron(is_forecast, np.eye(2)), 1e4 * max(sample_size, 1)
    root = np.linalg.cholesky(gram + np.diag(l2_penalty) + sum_penalty * sums.T @ sums)
    moment += l2_penalty * prior.ravel() + sum_penalty * sums.sum(0)
    solution = scipy.optimize.nnls(root.T, np.linalg.solve(root, moment), maxiter=100 * prior.size)
    return solution[0].reshape(prior.shape).astype(np.float32)


def _weight_errors(
    errors: np.ndarray, scored: np.ndarray, volatility: np.ndarray, config: StatisticalConfig
) -> np.ndarray:
    """Returns weights that equalize windows and lead times. Weighted squared errors sum to 1."""
    positive = volatility[(volatility > 0) & scored.any(1)]
    if not positive.size:
        return np.zeros(errors.shape)
    weights = scored / (volatility.astype(float)[:, None] + 0.2 * np.median(positive)) ** 2
    magnitudes = np.sqrt(weights) * np.abs(errors)
    magnitudes = magnitudes.clip(max=np.quantile(magnitudes[scored], 0.98))
    weights /= (magnitudes.sum(0) / scored.sum(0).clip(min=1) + 1e-6) ** 2
    window_errors = (weights * errors**2).sum(1) / scored.sum(1).clip(min=1)
    weights /= np.maximum(1, window_errors / config.window_outlier_ratio)[:, None]
    return weights / ((weights * errors**2).sum() + 1e-9)
