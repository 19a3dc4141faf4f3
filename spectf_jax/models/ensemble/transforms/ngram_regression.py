"""Ridge regression of residuals on n-gram counts, controlling for the lag features."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from spectf_jax.models.ensemble.config import TextResidualConfig
from spectf_jax.models.ensemble.lag_features import solve_ridge


class NgramRegression(NamedTuple):
    """The windows to regress on, each with a weight."""

    counts: Float[np.ndarray, "windows ngrams"]
    lags: Float[np.ndarray, "windows features"]
    residuals: Float[np.ndarray, "windows horizon"]
    weights: Float[np.ndarray, " windows"]
    config: TextResidualConfig

    def cross_validate(self, folds: Int[np.ndarray, " windows"]) -> np.ndarray:
        """Returns held-out predictions. Each fold must be one period, since wording drifts."""
        predictions, has_notes = np.zeros(self.residuals.shape), self.weights > 0
        for fold in np.unique(folds):
            test, training = has_notes & (folds == fold), has_notes & (folds != fold)
            if training.any():
                weights, lag_weights, mean = self.fit(training)
                predictions[test] = (
                    self.counts[test] @ weights - self.lags[test] @ lag_weights - mean
                )
        return predictions

    def fit(self, mask: Bool[np.ndarray, " windows"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the weights of the n-grams, those of the lag features, and the mean score.

        An n-gram is penalized less, the more it correlates with the residuals by itself.
        """
        config = self.config
        total = self.weights[mask].sum()
        root = np.sqrt(self.weights[mask, None])
        mean_counts, mean_lags = (self.weights[mask] @ x[mask] / total for x in self[:2])
        counts = (self.counts[mask] - mean_counts) * root
        lags = (self.lags[mask] - mean_lags) * root
        projection = solve_ridge(lags, counts, config.lag_l2_penalty)
        counts, residuals = counts - lags @ projection, self.residuals[mask] * root

        energy = np.einsum("wn,wn->n", counts, counts)
        relevance = (residuals.mean(axis=1) @ counts) ** 2 / (energy + config.relevance_prior_count)
        selected = np.argsort(-relevance, kind="stable")[: config.selected_ngrams]
        relevance = relevance[selected]
        relevance /= np.sqrt(energy[selected] / total @ relevance**2) + 1e-30
        weights = np.zeros((counts.shape[1], residuals.shape[1]), np.float32)
        solution = solve_ridge(counts[:, selected] * relevance, residuals, config.l2_penalty)
        weights[selected] = relevance[:, None] * solution
        lag_weights = projection @ weights
        return weights, lag_weights, mean_counts @ weights - mean_lags @ lag_weights
