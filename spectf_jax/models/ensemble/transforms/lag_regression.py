"""Fits a `LagFilter` by Bayesian least squares on first differences, with autoregressive noise.

Automatic relevance determination removes the lags and the features that have no effect.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from spectf_jax.models.ensemble.config import LagRegressionConfig
from spectf_jax.models.ensemble.transforms.lag_filter import LagFilter, convolve_causally
from spectf_jax.training.significance import Gain

# Maps the regression, and whitened features, target and row weights, to a filter.
Solver = Callable[["LagRegression", np.ndarray, np.ndarray, np.ndarray], LagFilter]


class _NoiseModel(NamedTuple):
    """A whitening filter, the mean of its output, and each row's precision."""

    whitener: np.ndarray
    mean: float
    weights: np.ndarray


@dataclasses.dataclass(frozen=True)
class LagRegression:
    """Concatenated segments, with masked rows between them."""

    differences: Float[np.ndarray, " rows"]
    mask: Bool[np.ndarray, " rows"]
    features: Float[np.ndarray, "rows features"]
    time_indices: Int[np.ndarray, " rows"]
    lag_count: int
    config: LagRegressionConfig

    @classmethod
    def from_segments(
        cls, arrays: tuple[np.ndarray, ...], lag_count: int, config: LagRegressionConfig
    ) -> "LagRegression | None":
        """Joins values, observed mask, features and time indices. Returns None for too few rows."""
        values, observed, *others = arrays
        mask = observed & np.pad(observed[:, :-1], ((0, 0), (1, 0)))
        if mask.sum() < config.min_rows:
            return None
        gap = (lag_count + config.noise_lags, 0)
        arrays = (np.diff(values, prepend=0), mask, *others)
        padded = [np.pad(x, [(0, 0), gap] + [(0, 0)] * (x.ndim - 2)) for x in arrays]
        differences, mask, features, times = (x.reshape(-1, *x.shape[2:]) for x in padded)
        return cls(differences * mask, mask, features.astype(float), times, lag_count, config)

    def remove_effect(self, lag_filter: LagFilter) -> "LagRegression":
        """Returns the regression on the residuals of `lag_filter`."""
        effect = lag_filter.compute_differences(self.features, len(self.differences))
        return dataclasses.replace(self, differences=(self.differences - effect) * self.mask)

    def fit(self, solve: Solver) -> LagFilter:
        """Returns the filter for all rows."""
        return solve(self, *self._whiten_rows(self._fit_residual_noise(solve)))

    def compute_error_reduction(self, lag_filter: LagFilter) -> float:
        """Returns the decrease in squared error, in units of the noise variance."""
        features, target, weights = self._whiten_rows(self.remove_effect(lag_filter)._fit_noise())
        residuals = target - lag_filter.compute_differences(features, len(target))
        return float(weights @ (target**2 - residuals**2))

    def cross_validate(self, solve: Solver) -> Gain:
        """Returns the gain of a filter over none, in Student's t loss at lead time 1."""
        features, target, weights = self._whiten_rows(self._fit_residual_noise(solve))
        fold_steps, fold_count = self.config.fold_steps, self.config.fold_count
        errors, folds = target.copy(), self.time_indices // fold_steps % fold_count
        for fold in range(fold_count):
            lag_filter = solve(self, features, target, weights * (folds != fold))
            errors -= lag_filter.compute_differences(features, len(errors)) * (folds == fold)
        baseline = self._whiten_rows(self._fit_noise())[1]
        precision = _estimate_local_precision(baseline, self.mask)
        gains = np.log1p(precision * baseline**2 / 4) - np.log1p(precision * errors**2 / 4)
        return Gain.from_batch_means(
            gains[self.mask], self.time_indices[self.mask], fold_steps // 2
        )

    def _fit_noise(self) -> _NoiseModel:
        lags = _stack_lags(self.differences, self.config.noise_lags + 1).copy()
        lags[:, 0] = 1
        weighted = lags.T * _estimate_robust_precision(self.differences, self.mask)
        gram = weighted @ lags + 3 * np.eye(len(weighted))
        solution = np.linalg.solve(gram, weighted @ self.differences)
        weights = _estimate_robust_precision(self.differences - lags @ solution, self.mask)
        return _NoiseModel(np.append(1, -solution[1:]), solution[0], weights)

    def _fit_residual_noise(self, solve: Solver) -> _NoiseModel:
        """Fits the noise after a first filter, whose effect would otherwise count as noise."""
        return self.remove_effect(solve(self, *self._whiten_rows(self._fit_noise())))._fit_noise()

    def _whiten_rows(self, noise: _NoiseModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        target = _convolve_rows(self.differences, noise.whitener) - noise.mean
        return _convolve_rows(self.features, noise.whitener), target, noise.weights


def solve_rank_one(
    regression: LagRegression, features: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> LagFilter:
    """Returns one direction among the features and its response, by alternating least squares."""
    lag_count, alternations = regression.lag_count, regression.config.alternations
    direction = _initialize_direction(features, target, weights, lag_count)
    atoms, identity = _build_pulses(lag_count, (1, 4, lag_count)), np.eye(len(direction))[None]
    for iteration in range(alternations + 1):
        direction = direction / (np.linalg.norm(direction) + 1e-30)
        design = _stack_lags(features @ direction, lag_count)
        response = _solve_sparse_ridge(design, target, weights, atoms, 5)
        if iteration < alternations:
            design = _convolve_rows(features, response / (np.linalg.norm(response) + 1e-30))
            direction = _solve_sparse_ridge(design, target, weights, identity, 7)
    return LagFilter(direction[:, None], response[None])


def solve_per_feature(
    regression: LagRegression, features: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> LagFilter:
    """Returns a transient response to each feature."""
    count, lag_count, std = features.shape[1], regression.lag_count, features.std(axis=0) + 1e-9
    atoms = np.kron(np.eye(count), _build_pulses(lag_count, (1,))[0, :, :-1])
    design = _stack_lags(features / std, lag_count).reshape(len(target), -1)
    responses = _solve_sparse_ridge(design, target, weights, atoms[None], 1)
    return LagFilter(np.diag(1 / std), responses.reshape(count, lag_count))


def _initialize_direction(
    features: np.ndarray, target: np.ndarray, weights: np.ndarray, lag_count: int
) -> np.ndarray:
    """Returns the direction that best explains `target` with one step or one pulse."""
    leads, tables = _stack_lags((weights * target)[::-1], lag_count)[::-1].T, []
    for signal in (features, *(features - _stack_lags(features, n + 1)[..., n] for n in (1, 3, 7))):
        scores = leads @ signal / (np.sqrt(weights @ signal**2) + 1e-9)
        energy = (scores**2).sum(1)
        tables.append(scores * np.maximum(energy / (np.median(energy) + 1e-30) - 1, 0)[:, None])
    return np.linalg.svd(np.concatenate(tables), full_matrices=False)[2][0]


def _build_pulses(lag_count: int, durations: tuple[int, ...]) -> np.ndarray:
    """Returns [durations, lags, starts]: differences of pulses. One of `lag_count` is a step."""
    pulses = np.stack([np.eye(lag_count) - np.eye(lag_count, k=-steps) for steps in durations])
    is_transient = np.array(durations)[:, None, None] < lag_count
    return pulses * ~(is_transient & (pulses.sum(1, keepdims=True) != 0))


def _solve_sparse_ridge(
    design: np.ndarray, target: np.ndarray, weights: np.ndarray, atoms: np.ndarray, pool_size: int
) -> np.ndarray:
    """Returns coefficients that are sums of `atoms`, with variances from MacKay's update.

    `pool_size` adjacent atoms of one kind share their evidence.
    """
    gram, moment = design.T * weights @ design, design.T @ (weights * target)
    basis = np.concatenate(atoms, axis=1)
    variances = np.full(basis.shape[1], 10 / (gram.diagonal().mean() + 1e-9))
    for _ in range(12):
        inverse = np.linalg.inv(np.eye(len(gram)) + gram @ (basis * variances) @ basis.T)
        means = variances * (basis.T @ (inverse @ moment))
        relevance = variances * (basis * (inverse @ gram @ basis)).sum(0)
        statistics = np.reshape([means**2, relevance], (2, len(atoms), -1))
        energy, relevance = scipy.ndimage.convolve1d(statistics, np.ones(pool_size)).reshape(2, -1)
        variances = energy / (relevance.clip(min=0) + 1e-9)
    return basis @ means


def _estimate_local_precision(errors: np.ndarray, mask: np.ndarray) -> np.ndarray:
    magnitudes = np.abs(errors[mask]).clip(max=np.quantile(np.abs(errors[mask]), 0.99))
    scale = scipy.ndimage.uniform_filter1d(magnitudes, 65) + 0.2 * magnitudes.mean() + 1e-3
    precision = np.zeros(len(errors))
    precision[mask] = 1 / scale**2
    return precision


def _estimate_robust_precision(errors: np.ndarray, mask: np.ndarray) -> np.ndarray:
    precision = _estimate_local_precision(errors, mask)
    return precision / np.maximum(1, precision * errors**2 / 16)


def _stack_lags(values: np.ndarray, lag_count: int) -> np.ndarray:
    """Adds a last axis that holds the value at each lag from 0."""
    padded = np.concatenate([np.zeros((lag_count - 1, *values.shape[1:])), values])
    return sliding_window_view(padded, lag_count, axis=0)[..., ::-1]


def _convolve_rows(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return convolve_causally(values.T, kernel, len(values)).T
