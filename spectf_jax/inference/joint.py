"""Quantiles of sums of forecasts, from each forecast's variance and the errors' correlations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import get_window_rows
from spectf_jax.errors import InputError
from spectf_jax.inference import dependence
from spectf_jax.inference.dependence import CONFIG
from spectf_jax.inference.predictor import Prediction
from spectf_jax.progress import track_progress

MAX_SUMS = 500_000
_SCORES = np.linspace(-3.25, 3.25, 27)
#: The quantile levels that describe each forecast, evenly spaced for a normal distribution.
GRID_LEVELS = tuple(scipy.special.ndtr(_SCORES).round(9).tolist())
_MASSES = np.diff([0, *scipy.special.ndtr((_SCORES[1:] + _SCORES[:-1]) / 2), 1])
_FIRST_DECILE_INDEX = int(np.searchsorted(GRID_LEVELS, 0.1))
_CHUNK_ELEMENTS = 2_000_000


class _SumMoments(NamedTuple):
    """The dispersion of each sum's error.

    Attributes:
        std: Its standard deviation.
        max_std: The sum of its terms' standard deviations, which perfect correlation would give.
        degrees_of_freedom: Of the estimate of `std`.
    """

    std: Float[np.ndarray, " sums"]
    max_std: Float[np.ndarray, " sums"]
    degrees_of_freedom: Float[np.ndarray, " sums"]


def compute_sum_quantiles(
    panel: Panel,
    cutoffs: Int[np.ndarray, " windows"],
    base_forecasts: Prediction,
    matrix: "scipy.sparse.csr_array",
    levels: Sequence[float],
) -> Float[np.ndarray, "sums levels"]:
    """Returns the quantiles at `levels` of `matrix @ y`, where `y` is the flattened future.

    `base_forecasts` must have the quantiles at `GRID_LEVELS` and at `levels`.
    """
    if matrix.shape[0] > MAX_SUMS:
        raise InputError(
            f"Intervals for {matrix.shape[0]:,} totals exceed the limit of {MAX_SUMS:,}. Ask for "
            "fewer totals or backtest windows."
        )
    std, max_std, degrees_of_freedom = (
        x[:, None] for x in _compute_moments(panel, cutoffs, base_forecasts, matrix)
    )
    mean = (matrix @ base_forecasts.mean.ravel())[:, None]
    comonotonic = np.stack(
        [matrix @ base_forecasts.quantiles[level].ravel() for level in levels], axis=1
    )
    # For n independent terms both this ratio and the skewness fall as 1 / sqrt(n), so it also
    # interpolates between the terms' own shape and a symmetric one.
    ratio = np.divide(std, max_std, out=np.ones_like(std), where=max_std > 0).clip(max=1)
    symmetric = std * scipy.special.stdtrit(degrees_of_freedom, np.array(levels))
    quantiles = mean + ratio**2 * (comonotonic - mean) + (1 - ratio) * symmetric

    all_levels = sorted({*GRID_LEVELS, *levels})
    minimum, maximum = (base_forecasts.quantiles[all_levels[side]].ravel() for side in (0, -1))
    is_count = matrix @ ((minimum % 1 != 0) | (maximum % 1 != 0)).astype(float) == 0
    quantiles[is_count[:, None] & (np.abs(quantiles) < 0.5)] = 0
    # A rare event lies above every quantile level, which then gives no upper bound.
    maximum = np.where((maximum == 0) & (base_forecasts.mean.ravel() > 0), np.inf, maximum)
    return quantiles.clip((matrix @ minimum)[:, None], (matrix @ maximum)[:, None])


def _compute_moments(
    panel: Panel, cutoffs: np.ndarray, base_forecasts: Prediction, matrix: "scipy.sparse.csr_array"
) -> _SumMoments:
    """Accumulates over chunks of windows, so that the work is linear in the number of series."""
    assert base_forecasts.shared_error is not None
    (sum_count, _), horizon, csc_matrix = matrix.shape, base_forecasts.mean.shape[1], matrix.tocsc()
    factor_sums = np.zeros((sum_count, CONFIG.origin_count + 2))
    variance, uncorrelated_variance, term_variance = np.zeros((3, sum_count))
    max_std, weighted_degrees = np.zeros((2, sum_count))
    history_size = dependence.count_history_steps(horizon) * (panel.future_covariates.shape[1] + 1)
    chunk_size = max(_CHUNK_ELEMENTS // max(horizon * CONFIG.origin_count, history_size), 1)
    starts = range(0, len(cutoffs), chunk_size)
    for start in track_progress(starts, len(starts), "Adding up"):
        chunk = slice(start, start + chunk_size)
        grid = np.stack([base_forecasts.quantiles[level][chunk] for level in GRID_LEVELS], axis=-1)
        std = _compute_variance(panel, cutoffs[chunk], base_forecasts.mean[chunk], grid) ** 0.5
        model = dependence.estimate_factor_model(
            panel, cutoffs[chunk], horizon, base_forecasts.shared_error[chunk]
        )
        terms = csc_matrix[:, start * horizon : start * horizon + std.size].tocoo()
        sums, rows = np.unique(terms.row, return_inverse=True)
        weights = scipy.sparse.csr_array(
            (terms.data * std.ravel()[terms.col], (rows, terms.col)), (len(sums), std.size)
        )
        window_loadings = scipy.sparse.csr_array(
            (model.window_loadings.ravel(), (np.arange(std.size), np.arange(std.size) // horizon))
        )
        factor_sums[sums] += weights @ model.loadings.reshape(std.size, -1)
        variance[sums] += (weights @ window_loadings).power(2).sum(axis=1)
        variance[sums] += weights.power(2) @ model.unique_variance.ravel()
        uncorrelated_variance[sums] += weights.power(2) @ model.variance.ravel()
        term_variance[sums] += weights.power(2).sum(axis=1)
        max_std[sums] += weights.sum(axis=1)
        weighted_degrees[sums] += weights @ model.degrees_of_freedom.ravel()
    variance += (factor_sums**2).sum(axis=1)
    # The factor model gives only the ratio by which correlations inflate the terms' variances.
    variance *= term_variance / np.where(uncorrelated_variance > 0, uncorrelated_variance, 1)
    degrees_of_freedom = np.divide(
        weighted_degrees, max_std, out=np.ones(sum_count), where=max_std > 0
    )
    return _SumMoments(variance**0.5, max_std, degrees_of_freedom)


def _compute_variance(
    panel: Panel,
    cutoffs: Int[np.ndarray, " windows"],
    mean: Float[np.ndarray, "windows horizon"],
    grid: Float[np.ndarray, "windows horizon levels"],
) -> Float[np.ndarray, "windows horizon"]:
    """Returns the variance of each forecast, given its mean and its quantiles at `GRID_LEVELS`.

    Where a forecast is often 0, nearly all of its variance lies in the poorly estimated upper tail.
    Its second moment is then the mean times the typical nonzero value, E[y^2] / E[y].
    """
    grid_mean = grid @ _MASSES
    variance = (grid - grid_mean[..., None]) ** 2 @ _MASSES
    rows, exists = get_window_rows(panel.series, cutoffs, 1 - CONFIG.demand_size_steps, 1)
    history = np.nan_to_num(panel.values[rows]).clip(min=0) * exists
    history_size = _compute_demand_size(history, np.ones(history.shape[1]))[:, None]
    grid_size = _compute_demand_size(grid, _MASSES)
    size = np.where(
        grid_mean < CONFIG.min_grid_mean_ratio * mean,
        np.fmax(history_size, grid_size),
        np.fmin(CONFIG.max_demand_size_ratio * history_size, grid_size),
    )
    first_decile = grid[..., _FIRST_DECILE_INDEX]
    is_zero_inflated = (grid[..., 0] >= 0) & (first_decile < CONFIG.zero_threshold * mean)
    return np.where(is_zero_inflated & (size > mean), mean * (size - mean), variance)


def _compute_demand_size(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns E[y^2] / E[y] along the last axis, or NaN where E[y] is not positive."""
    first_moment = values @ weights
    return values**2 @ weights / np.where(first_moment > 0, first_moment, np.nan)
