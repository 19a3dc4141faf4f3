"""Quantiles for a model that forecasts only the mean, from its validation errors."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy
from jaxtyping import Array, Bool, Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import AnyArray, get_window_rows, scale_history
from spectf_jax.models import history
from spectf_jax.models.distribution import (
    LEVELS,
    compute_student_quantiles,
)

# The coverages at which quantiles of absolute errors are stored, denser towards 1.
_COVERAGES = 1 - np.geomspace(1, 1e-4, 200)
_MIN_ERROR_COUNT = 10
_HALF_LIFE_RATIO = 6  # The long half-life over the short one.
_MAX_CONTEXT_LENGTH = 16384


class SymmetricErrors(NamedTuple):
    """The distribution of a point forecast's absolute errors, in units of `compute_volatility`.

    Attributes:
        growth: The mean absolute error at each lead time.
        quantiles: Quantiles of the absolute errors over `growth`, pooled over the lead times.
        sample_size: The effective sample size of those errors.
    """

    growth: Float[np.ndarray, " horizon"]
    quantiles: Float[np.ndarray, " coverages"]
    sample_size: float

    @classmethod
    def from_random_walk(cls, horizon: int) -> "SymmetricErrors":
        """Returns the errors of a heavy-tailed random walk, for use without validation errors."""
        return cls(np.sqrt(np.arange(1, horizon + 1)), _compute_absolute_quantiles(_COVERAGES), 0)

    @classmethod
    def fit(
        cls, errors: Float[np.ndarray, "windows horizon"], sample_size: float
    ) -> "SymmetricErrors":
        """Estimates the distribution from absolute `errors` over volatility, NaN if unobserved."""
        observed_mask = np.isfinite(errors)
        counts, horizon = observed_mask.sum(axis=0), errors.shape[1]
        if observed_mask.sum() < _MIN_ERROR_COUNT or observed_mask.any(axis=1).sum() < 4:
            return cls.from_random_walk(horizon)
        clipped_errors = np.where(observed_mask, errors, 0).clip(
            max=np.quantile(errors[observed_mask], 0.99)
        )
        steps = np.flatnonzero(counts >= counts.max() / 4)
        mean_errors = scipy.optimize.isotonic_regression(
            clipped_errors.sum(0)[steps] / counts[steps], weights=counts[steps]
        ).x
        lead_times = np.arange(horizon)
        growth = np.interp(lead_times, steps, mean_errors) * np.sqrt(
            np.maximum((lead_times + 1) / (steps[-1] + 1), 1)
        )
        pooled = (errors / np.maximum(growth, 1e-12))[observed_mask]
        # As in conformal prediction, a small sample needs a higher quantile. Above the coverage
        # that `sample_size` supports, the tail is Student's t.
        supported = np.minimum(_COVERAGES, sample_size / (sample_size + 2))
        empirical = np.quantile(pooled, supported * (sample_size + 1) / sample_size)
        prior, supported_prior = map(_compute_absolute_quantiles, (_COVERAGES, supported))
        tail = np.divide(prior, supported_prior, np.ones_like(prior), where=_COVERAGES > 0)
        return cls(growth, empirical * tail, sample_size)

    def compute_quantiles(self, levels: tuple[float, ...], mean: Any, volatility: Any) -> AnyArray:
        """Returns the quantiles at `levels` around `mean`, on a new last axis."""
        coverages = 2 * np.array(levels) - 1
        offsets = np.outer(
            self.growth, np.sign(coverages) * np.interp(abs(coverages), _COVERAGES, self.quantiles)
        )
        return mean[..., None] + volatility[:, None, None] * np.asarray(offsets, np.float32)[None]


def is_level_supported(calibration: SymmetricErrors | None, level: float) -> bool:
    """Returns whether an interval at `level` percent needs no extrapolated tail."""
    if calibration is None:
        return level / 100 <= LEVELS[-1] - LEVELS[0] + 1e-9
    return level / 100 <= calibration.sample_size / (calibration.sample_size + 2)


def compute_volatility(
    panel: Panel, cutoffs: Int[np.ndarray, " batch"], horizon: int
) -> Float[np.ndarray, " batch"]:
    """Returns the exponentially weighted mean absolute difference up to each of `cutoffs`."""
    half_life = max(16, 2 * horizon)
    steps = min(10 * _HALF_LIFE_RATIO * half_life, _MAX_CONTEXT_LENGTH)
    rows, exists = get_window_rows(panel.series, cutoffs, 1 - steps, 1)
    values, observed, center, scale = scale_history(panel.values[rows], exists)
    differences = np.asarray(_average_differences(values, observed, half_life)) * scale
    # A single observation has no differences, so its magnitude is used.
    return np.where(observed.sum(axis=1) > 1, differences, np.abs(center) / 4)


@functools.partial(jax.jit, static_argnums=2)
def _average_differences(
    values: Float[AnyArray, "batch steps"], observed: Bool[AnyArray, "batch steps"], half_life: int
) -> Float[Array, " batch"]:
    short, long = (
        history.compute_mean_difference(values, observed, 1, half_life * ratio, across_gaps=True)
        for ratio in (1, _HALF_LIFE_RATIO)
    )
    return (short + long) / 2


def _compute_absolute_quantiles(coverages: np.ndarray) -> np.ndarray:
    return compute_student_quantiles((1 + coverages) / 2)
