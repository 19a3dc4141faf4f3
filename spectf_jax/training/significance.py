"""Tests whether a reduction in error is significant, when the errors are autocorrelated."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

_MAX_BLOCKS = 40


class Gain(NamedTuple):
    """A mean reduction in error, its standard error, and that estimate's degrees of freedom."""

    mean: float
    standard_error: float
    degrees_of_freedom: float

    @classmethod
    def from_batch_means(
        cls,
        gains: Float[np.ndarray, " cases"],
        time_indices: Int[np.ndarray, " cases"],
        overlap: int,
        series: Int[np.ndarray, " cases"] | None = None,
    ) -> "Gain":
        """Estimates the gain by batch means, over blocks of time that are nearly independent.

        Args:
            gains: The reduction in error of each case.
            time_indices: The time index of each case.
            overlap: Cases this many steps apart share no data. A block is at least twice as long.
            series: If given, each series has separate blocks, discounted by the correlation of
                the series' gains. By default a block spans all series.
        """
        if not len(gains):
            return cls(0, np.inf, 0)
        time_indices, span = time_indices - time_indices.min(), int(np.ptp(time_indices)) + 1
        blocks = time_indices * min(max(span // (2 * overlap), 1), _MAX_BLOCKS) // span
        design_effect = 1.0
        if series is not None:
            blocks = blocks + series * _MAX_BLOCKS
            design_effect = _estimate_design_effect(gains, time_indices, series)
        sums = np.bincount(blocks, gains - gains.mean())[np.bincount(blocks) > 0]
        degrees_of_freedom = len(sums) / design_effect - 1
        if degrees_of_freedom < 0.99:
            return cls(float(gains.mean()), np.inf, 0)
        standard_error = np.sqrt((sums**2).sum() * len(sums) / degrees_of_freedom) / len(gains)
        return cls(float(gains.mean()), float(standard_error), degrees_of_freedom)

    def compute_margin(self, alpha: float) -> float:
        """Returns the one-sided margin of error at the significance level `alpha`."""
        return self.standard_error * scipy.special.stdtrit(
            max(self.degrees_of_freedom, 1), 1 - alpha
        )

    def is_significant(self, alpha: float) -> bool:
        """Returns whether the mean is positive by a one-sided t test at the level `alpha`."""
        return bool(self.mean > self.compute_margin(alpha))


def _estimate_design_effect(
    gains: np.ndarray, time_indices: np.ndarray, series: np.ndarray
) -> float:
    """Returns the number of series that are equivalent to one independent series."""
    counts = np.bincount(series)
    centered = gains - (np.bincount(series, gains) / counts.clip(min=1))[series]
    if not centered.any():
        return float(np.count_nonzero(counts))
    return max(1.0, (np.bincount(time_indices, centered) ** 2).sum() / (centered**2).sum())


def count_independent_windows(
    series: Int[np.ndarray, " rows"], cutoffs: Int[np.ndarray, " windows"], horizon: int
) -> float:
    """Returns the effective sample size of the overlapping windows at the sorted `cutoffs`."""
    gaps = np.where(np.diff(series[cutoffs]) == 0, np.diff(cutoffs), horizon)
    return float(1 + gaps.clip(max=horizon).sum() / horizon)
