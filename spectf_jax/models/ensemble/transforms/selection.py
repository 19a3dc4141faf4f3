"""Shrinks an effect by the evidence for it: in its own cross-validation, and in the ensemble."""

import numpy as np

from spectf_jax.models.ensemble.config import SelectionConfig
from spectf_jax.models.ensemble.transforms.base import TargetTransform


def estimate_shrinkage(
    predicted: np.ndarray, actual: np.ndarray, blocks: np.ndarray, min_t_statistic: float = 1.0
) -> float:
    """Returns the factor, from 0 to 1, by which to scale the held-out predictions `predicted`.

    It is their least-squares slope, times a ramp from `min_t_statistic` to 2 above it. The
    standard error allows for correlation within each of `blocks`.
    """
    energy = float(predicted @ predicted)
    slope = float(predicted @ actual) / energy if energy > 0 else 0
    if slope <= 0:
        return 0.0
    residuals = actual - slope * predicted
    by_block = np.bincount(blocks, predicted * residuals)
    variance = max(by_block @ by_block / energy, residuals @ residuals / len(residuals)) / energy
    t_statistic = slope / np.sqrt(variance + 1e-300)
    return float(min(slope, 1) * np.clip((t_statistic - min_t_statistic) / 2, 0, 1))


def accept_transform(
    transform: TargetTransform, gains: np.ndarray, blocks: np.ndarray, config: SelectionConfig
) -> float:
    """Returns the shrinkage of `transform`: 0 rejects it, and 1 accepts its whole effect.

    Args:
        transform: Its `evidence` selects the minimum t statistic.
        gains: For each validation window, the ensemble's loss without it minus the loss with it.
        blocks: The block of time of each window. Windows in one block share their errors.
        config: The thresholds.
    """
    if transform.evidence is None:
        return 1.0
    sums = np.bincount(np.unique(blocks, return_inverse=True)[1], gains)
    t_statistic = 0.0
    if len(sums) > 1 and sums.any():
        t_statistic = sums.mean() / (sums.std(ddof=1) / np.sqrt(len(sums)) + 1e-300)
    min_t = config.inferred_min_t if transform.evidence == "inferred" else config.declared_min_t
    return float(np.clip((t_statistic - min_t) / config.t_ramp, 0, 1))
