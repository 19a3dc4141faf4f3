"""Kernel ridge regression with closed-form cross-validation."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

_JITTER = 1e-3  # Covers the rounding errors of a float32 kernel.


class _Factorization(NamedTuple):
    """The inverse of the penalized kernel, and the Cholesky factor of each fold's block of it."""

    inverse: np.ndarray
    blocks: list[tuple[np.ndarray, bool]]
    log_determinant: float


class KernelRidge:
    """Regresses targets on one kernel, and selects an L2 penalty for each target."""

    def __init__(
        self, kernel: np.ndarray, counts: np.ndarray, folds: np.ndarray, penalties: Sequence[float]
    ) -> None:
        """Each sample is the mean of `counts` observations, and is held out with its fold."""
        self._kernel, self._counts, self._penalties = kernel, counts, penalties
        self._folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    def cross_validate(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each sample's dual weight, and its prediction from the other folds."""
        results = []
        for inverse, blocks, _ in self._factorizations:
            weights, held_out = inverse @ target, target.astype(float)
            for fold, block in zip(self._folds, blocks, strict=True):
                held_out[fold] -= scipy.linalg.cho_solve(block, weights[fold], check_finite=False)
            results.append((self._counts @ (target - held_out) ** 2, weights, held_out))
        return min(results, key=lambda result: result[0])[1:]

    def maximize_likelihood(
        self, target: np.ndarray, noise_variance: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Returns the dual weights, the fitted values, and the log likelihood ratio to no effect.

        Unlike cross-validation, this can assess a sample that resembles no other.
        """
        null = self._counts @ target**2 / noise_variance - np.log(self._counts).sum()
        results = []
        for penalty, factorization in zip(self._penalties, self._factorizations, strict=True):
            weights = factorization.inverse @ target
            deviance = penalty * (target @ weights) / noise_variance + factorization.log_determinant
            log_ratio = (null - deviance + len(target) * np.log(penalty)) / 2
            results.append((weights, self._kernel @ weights, float(log_ratio)))
        return max(results, key=lambda result: result[2])

    @functools.cached_property
    def _factorizations(self) -> list[_Factorization]:
        factorizations = []
        for penalty in self._penalties:
            matrix = self._kernel.astype(float) + np.diag(penalty / self._counts + _JITTER)
            root = scipy.linalg.cholesky(matrix, overwrite_a=True, check_finite=False)
            log_determinant = 2 * np.log(root.diagonal()).sum()
            upper = scipy.linalg.lapack.dpotri(root, overwrite_c=True)[0]
            inverse = upper + np.triu(upper, 1).T
            blocks = [scipy.linalg.cho_factor(inverse[np.ix_(fold, fold)]) for fold in self._folds]
            factorizations.append(_Factorization(inverse, blocks, log_determinant))
        return factorizations
