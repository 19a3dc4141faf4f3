"""Estimates the correlations of forecast errors, across lead times and across series.

The model's in-sample errors would cost a forecast of every series from a hundred cutoffs. Those of
exponential smoothing, after removing seasonality and future covariates, are cheap and need no fit.
They cannot show a bias of the model itself, which is estimated once, on the validation rows.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import get_window_rows


@dataclasses.dataclass(frozen=True)
class DependenceConfig:
    """The settings of the prediction intervals of sums.

    Attributes:
        origin_count: Past forecast origins whose errors give the correlations.
        origins_per_horizon: Sets their spacing at long horizons.
        min_observations: Values that an origin needs before it.
        smoothing_factors: Each window takes the one with the smallest one-step errors.
        smoothing_penalty: The likelihood-ratio statistic by which another must beat the first.
        detrending_factor: Smoothing factor that is removed before the covariate regression.
        min_cycles: Observations that a seasonal phase needs.
        log_offset: Fraction of the mean that is added before a logarithm, to allow zeros.
        l2_penalty: Of the covariate regression.
        prior_origin_count: The weight of the prior, in which series are independent.
        prior_step_correlation: Between two steps of one series, in the prior.
        cold_start_correlation: Between series that have no past errors at all.
        bias_alpha: One-sided significance level of a bias on the validation rows.
        max_shared_error: Upper limit on the fraction of the variance that such a bias explains.
        zero_threshold: A forecast is zero-inflated if its first decile is below this fraction of
            its mean.
        demand_size_steps: Past steps that give the typical nonzero value of such a series.
        max_demand_size_ratio: Its quantiles may imply at most this multiple of that value.
        min_grid_mean_ratio: Quantiles that imply less than this fraction of the mean miss the tail.
    """

    origin_count: int = 104
    origins_per_horizon: int = 4
    min_observations: int = 4
    smoothing_factors: tuple[float, ...] = (0.005, 0.03, 0.1, 0.2, 0.4, 0.7, 0.99)
    smoothing_penalty: float = 8
    detrending_factor: float = 0.2
    min_cycles: int = 4
    log_offset: float = 0.1
    l2_penalty: float = 0.02
    prior_origin_count: float = 4
    prior_step_correlation: float = 0.15
    cold_start_correlation: float = 0.1
    bias_alpha: float = 0.00135
    max_shared_error: float = 0.25
    zero_threshold: float = 0.1
    demand_size_steps: int = 256
    max_demand_size_ratio: float = 1.5
    min_grid_mean_ratio: float = 0.5


CONFIG = DependenceConfig()
_MIN_SCALE = 1e-9  # Smaller errors of a standardized series are rounding errors.


class FactorModel(NamedTuple):
    """Splits the variance of each standardized forecast error among independent factors.

    Attributes:
        loadings: On factors that all windows share: one for each past origin, at the same distance
            from every cutoff, one for series with no past errors, and one for the model's bias.
        window_loadings: On a factor that only the steps of one window share.
        unique_variance: The variance that is specific to each step.
        degrees_of_freedom: The number of non-overlapping past errors, plus the prior's weight.
    """

    loadings: Float[np.ndarray, "windows horizon factors"]
    window_loadings: Float[np.ndarray, "windows horizon"]
    unique_variance: Float[np.ndarray, "windows horizon"]
    degrees_of_freedom: Float[np.ndarray, "windows horizon"]

    @property
    def variance(self) -> Float[np.ndarray, "windows horizon"]:
        """The variance of each step, which is about 1 on average over a window."""
        return (self.loadings**2).sum(axis=-1) + self.window_loadings**2 + self.unique_variance


def estimate_shared_error(
    errors: Float[np.ndarray, "windows horizon"], series: Int[np.ndarray, " windows"]
) -> float:
    """Returns the fraction of the squared error that is a bias common to all series.

    Only the excess over the sampling error between series counts: a spurious bias would dominate
    the variance of a sum of thousands of series. NaN marks an unobserved error.
    """
    counts, sums, squares = (
        np.bincount(series, np.nansum(x, axis=1)) for x in (~np.isnan(errors), errors, errors**2)
    )
    scales = np.sqrt(counts * squares)
    series_count = np.count_nonzero(scales)
    if series_count < 2:
        return 0.0
    bias = sums.sum() / scales.sum()
    standard_error = np.linalg.norm(sums - bias * scales) / scales.sum()
    margin = standard_error * scipy.special.stdtrit(series_count - 1, 1 - CONFIG.bias_alpha)
    return float(np.clip(bias**2 - margin**2, 0, CONFIG.max_shared_error))


def count_history_steps(horizon: int) -> int:
    """Returns how many steps before a cutoff are read."""
    return CONFIG.min_observations + CONFIG.origin_count * _get_origin_spacing(horizon) + horizon


def estimate_factor_model(
    panel: Panel,
    cutoffs: Int[np.ndarray, " windows"],
    horizon: int,
    shared_error: Float[np.ndarray, " windows"],
) -> FactorModel:
    """Estimates the correlations of the errors after `cutoffs` from the rows up to them."""
    errors, origin_counts = _compute_smoothing_errors(panel, cutoffs, horizon)
    total_weight = origin_counts + CONFIG.prior_origin_count
    prior_weight = CONFIG.prior_origin_count / total_weight
    # Any assumed correlation between series dominates a large sum, so it ends once the past
    # errors outweigh the prior.
    cold_start = CONFIG.cold_start_correlation * (2 * prior_weight - 1).clip(min=0)
    shared = np.broadcast_to(shared_error[:, None], prior_weight.shape)
    loadings = np.dstack(
        [
            errors * np.sqrt((1 - shared) / total_weight)[..., None],
            np.sqrt((1 - shared) * cold_start),
            np.sqrt(shared),
        ]
    )
    independent_weight = (1 - shared) * (prior_weight - cold_start)
    return FactorModel(
        loadings,
        np.sqrt(independent_weight * CONFIG.prior_step_correlation),
        independent_weight * (1 - CONFIG.prior_step_correlation),
        origin_counts * _get_origin_spacing(horizon) / horizon + CONFIG.prior_origin_count,
    )


def _compute_smoothing_errors(
    panel: Panel, cutoffs: Int[np.ndarray, " windows"], horizon: int
) -> tuple[Float[np.ndarray, "windows horizon origins"], Int[np.ndarray, "windows horizon"]]:
    """Returns the smoother's standardized errors, 0 where unobserved, and their counts."""
    rows, exists = get_window_rows(panel.series, cutoffs, 1 - count_history_steps(horizon), 1)
    observed = exists & ~np.isnan(panel.values[rows])
    values = _standardize_series(np.where(observed, panel.values[rows], 0), observed)
    integer_seasons = [int(s) for s in panel.frequency.seasons if float(s).is_integer()]
    season = max((s for s in integer_seasons if s * CONFIG.min_cycles <= rows.shape[1]), default=1)
    values -= _compute_seasonal_means(values, observed, season)
    is_numeric = np.array(
        [not levels for levels in panel.categories[: panel.future_covariates.shape[1]]], bool
    )
    if is_numeric.any():
        values -= _compute_covariate_effect(
            values, observed, np.nan_to_num(panel.future_covariates[rows][..., is_numeric])
        )

    offsets = _get_origin_spacing(horizon) * np.arange(CONFIG.origin_count)
    origins = rows.shape[1] - 1 - horizon - offsets
    targets = origins[None] + np.arange(1, horizon + 1)[:, None]
    has_history = observed.cumsum(axis=1) >= CONFIG.min_observations
    error_mask = observed[:, targets] & has_history[:, None, origins]
    level = _fit_level(values, observed)
    errors = (values[:, targets] - level[:, None, origins]) * error_mask
    # One scale for each window, and no clipping: either clipping or a scale for each step would
    # shrink the rare positive errors of sparse series, and so give them all one negative bias.
    scale = (
        np.maximum(
            (errors**2).sum(axis=(1, 2)) / error_mask.sum(axis=(1, 2)).clip(min=1),
            (_compute_innovations(values, observed, level) ** 2).sum(axis=1)
            / observed.sum(axis=1).clip(min=1),
        )[:, None, None]
        ** 0.5
    )
    error_mask &= scale > _MIN_SCALE
    return errors * error_mask / scale.clip(min=_MIN_SCALE), error_mask.sum(axis=-1)


def _get_origin_spacing(horizon: int) -> int:
    """Returns an odd number of steps, so that origins seldom stay in one phase of a season."""
    return horizon // CONFIG.origins_per_horizon // 2 * 2 + 1 if horizon > 8 else 1


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 1e-9, lengths, np.inf)


def _standardize_series(
    values: np.ndarray, observed: Bool[np.ndarray, "windows steps"]
) -> np.ndarray:
    """Returns each window centered and of unit norm, after a logarithm if it is nonnegative."""
    count = observed.sum(axis=1, keepdims=True).clip(min=1)
    mean = values.sum(axis=1, keepdims=True) / count
    is_positive = (values.min(axis=1) >= 0) & (mean[:, 0] > 0)
    values[is_positive] = np.log(values[is_positive] / mean[is_positive] + CONFIG.log_offset)
    centered = values - (values * observed).sum(axis=1, keepdims=True) / count
    return _normalize_vectors(centered * observed)


def _smooth_exponentially(values: np.ndarray, observed: np.ndarray, smoothing: float) -> np.ndarray:
    """Returns the level along the last axis for the factor `smoothing`, skipping gaps."""
    total, weight = (
        scipy.signal.lfilter([1], [1, smoothing - 1], x)
        for x in (values * observed, observed * 1.0)
    )
    return total / weight.clip(min=1e-300)


def _compute_innovations(values: np.ndarray, observed: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Returns the one-step forecast errors of `level`."""
    has_history = observed.cumsum(axis=-1) > 1
    return (values - np.roll(level, 1, axis=-1)) * observed * has_history


def _fit_level(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    levels = np.stack(
        [
            _smooth_exponentially(values, observed, smoothing)
            for smoothing in CONFIG.smoothing_factors
        ]
    )
    losses = (_compute_innovations(values, observed, levels) ** 2).sum(axis=-1)
    # Spurious choices of a faster smoother bias the errors of all sparse series in one direction.
    losses[0] *= np.exp(-CONFIG.smoothing_penalty / observed.sum(axis=-1).clip(min=1))
    best_indices = losses.argmin(axis=0)
    return levels[best_indices, np.arange(len(values))]


def _compute_seasonal_means(values: np.ndarray, observed: np.ndarray, season: int) -> np.ndarray:
    """Returns the mean of each step's phase, or 0 for fewer than `min_cycles` observations."""
    phases = np.arange(values.shape[1]) % season
    phase_incidence = scipy.sparse.csr_array(
        (np.ones(len(phases)), (np.arange(len(phases)), phases))
    )
    counts = observed @ phase_incidence
    means = (values * observed) @ phase_incidence / counts.clip(min=1)
    return (means * (counts >= CONFIG.min_cycles))[:, phases]


def _compute_covariate_effect(
    values: np.ndarray,
    observed: np.ndarray,
    covariates: Float[np.ndarray, "windows steps covariates"],
) -> np.ndarray:
    """Returns the fitted values of a ridge regression of each window on its `covariates`."""
    channels, observed_mask = (
        np.concatenate([values[:, None], covariates.swapaxes(1, 2)], axis=1),
        observed[:, None],
    )
    innovations = _compute_innovations(
        channels,
        observed_mask,
        _smooth_exponentially(channels, observed_mask, CONFIG.detrending_factor),
    )
    norms = np.linalg.norm(innovations[:, 1:], axis=-1, keepdims=True)
    # A constant covariate leaves only rounding errors.
    norms[norms <= 1e-9 * np.abs(channels[:, 1:]).max(axis=-1, keepdims=True)] = np.inf
    regressors = innovations[:, 1:] / norms
    gram = regressors @ regressors.swapaxes(1, 2) + CONFIG.l2_penalty * np.eye(covariates.shape[-1])
    slopes = np.linalg.solve(gram, regressors @ innovations[:, 0, :, None]) / norms
    return (covariates @ slopes)[..., 0]
