"""Forecast distributions, held as quantiles at a fixed set of levels."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from spectf_jax.data.windows import AnyArray

LEVELS = np.array([0.01, *np.arange(1, 20) / 20, 0.99])
MEDIAN = len(LEVELS) // 2
DECILES = slice(2, -2, 2)
_TAIL_DEGREES_OF_FREEDOM = 4
# Each level stands for the probability that is nearer to it than to any other.
_MASSES = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, 1]).astype(np.float32)


class Distribution(NamedTuple):
    """The mean of each future value, and its quantiles at `LEVELS`, which never cross."""

    mean: Float[AnyArray, "batch horizon"]
    quantiles: Float[AnyArray, "batch horizon levels"]

    @classmethod
    def from_quantiles(cls, quantiles: Float[AnyArray, "batch horizon levels"]) -> "Distribution":
        """Returns the distribution whose mean is computed from `quantiles`."""
        return cls(quantiles @ _MASSES, quantiles)

    def add_offset(self, offset: Float[AnyArray, "batch horizon"]) -> "Distribution":
        """Returns the distribution shifted by `offset`."""
        return Distribution(self.mean + offset, self.quantiles + offset[..., None])


def compute_student_quantiles(levels: Any) -> np.ndarray:
    """Returns quantiles of Student's t, the assumed distribution where errors are too few."""
    return scipy.special.stdtrit(_TAIL_DEGREES_OF_FREEDOM, levels)


def build_interpolation_matrix(
    source_levels: Any, target_levels: Any
) -> Float[np.ndarray, "source target"]:
    """Returns the matrix that maps quantiles between two sets of levels, with Student's tails."""
    knots, targets = (
        compute_student_quantiles(np.asarray(x)) for x in (source_levels, target_levels)
    )
    # Importing SciPy's interpolation would slow the start of every command.
    lower = (np.searchsorted(knots, targets) - 1).clip(0, len(knots) - 2)
    fraction, identity = (targets - knots[lower]) / np.diff(knots)[lower], np.eye(len(knots))
    matrix = identity[:, lower] * (1 - fraction) + identity[:, lower + 1] * fraction
    return matrix.astype(np.float32)


def compute_pinball_loss(errors: Any, levels: Any) -> Any:
    """Returns the loss of `errors`, actual minus forecast, whose last axis follows `levels`."""
    levels = np.float32(levels).reshape((1,) * (errors.ndim - 1) + (-1,))
    return errors * levels - errors * (errors < 0)
