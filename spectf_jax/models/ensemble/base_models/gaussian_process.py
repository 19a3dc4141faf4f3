"""A Gaussian process for series that are too short to show a whole seasonal cycle.

Each candidate kernel is a variogram: a sum of white noise, a random walk, a periodic process with
the calendar's period, and a linear response to smoothed covariates. The level and the scale are
integrated out, and the candidates are averaged by their marginal likelihood in each window.
"""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.data.windows import AnyArray, Window
from spectf_jax.models import history
from spectf_jax.models.distribution import LEVELS, Distribution, compute_student_quantiles
from spectf_jax.models.ensemble.base_models.base import BaseModel, DatasetStatistics
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.interface import MIN_OBSERVATIONS
from spectf_jax.models.linalg import map_factorization
from spectf_jax.training.loop import TrainConfig

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.sampling import WindowSample


class ProcessInputs(NamedTuple):
    """The recent steps of each window. The axis `span` is those steps followed by the horizon."""

    values: Float[AnyArray, "batch steps"]
    observed: Bool[AnyArray, "batch steps"]
    covariates: Float[AnyArray, "batch span covariates"]


@dataclasses.dataclass(frozen=True)
class GaussianProcessModel(BaseModel):
    """Its parameter `variograms` has a row for each candidate, and a column for each lag."""

    has_many_series: bool
    config: EnsembleConfig

    name = "gaussian_process"
    # With no season to explain a rise from zero, its drift and intervals grow without bound.
    replaces = ("statistical",)

    def get_prior_weight(self, statistics: DatasetStatistics) -> float:
        """Returns a constant, as `fit` excludes the model from longer series."""
        return self.config.gaussian_process.prior_weight

    def select_inputs(self, batch: AdjustedBatch, window: Window) -> ProcessInputs:
        """Returns the context and the future covariates."""
        return ProcessInputs(batch.values, batch.observed, batch.future_covariates)

    def extract_features(self, inputs: ProcessInputs) -> ProcessInputs:
        """Returns the last `max_steps` steps of the context."""
        start = max(inputs.values.shape[1] - self.config.gaussian_process.max_steps, 0)
        return ProcessInputs(*(array[:, start:] for array in inputs))

    def init_params(self, features: ProcessInputs, key: Array) -> dict[str, Any]:
        """Returns variograms with no period."""
        return {"variograms": self.build_variograms(features.covariates.shape[1], None)}

    def fit(self, sample: "WindowSample", config: TrainConfig, seed: int) -> dict[str, Any] | None:
        """Returns the variograms, or None for a panel or for a series that has a whole cycle."""
        panel, max_steps = sample.builder.dataset.panel, self.config.gaussian_process.max_steps
        period = next(iter(panel.frequency.seasons), None)
        length = panel.steps[sample.cutoffs].max() + 2  # The last cutoff precedes the last value.
        if self.has_many_series or length >= np.clip(period or 0, MIN_OBSERVATIONS, max_steps):
            return None
        lag_count = max_steps + sample.builder.model.horizon
        return {"variograms": self.build_variograms(lag_count, period)}

    def build_variograms(self, lag_count: int, period: float | None) -> np.ndarray:
        """Returns [candidates, lags]. Each is 0 at lag 0 and 1 at lag 1."""
        config, lags = self.config.gaussian_process, np.arange(lag_count, dtype=float)
        trends = [lags]
        if period:
            bridge = lags % period * (period - lags % period) / (period - 1)
            distances = np.abs(np.sin(np.pi * lags / period)) / (np.pi * config.smooth_length)
            matern = 1 - (1 + distances) * np.exp(-distances)
            smooth = bridge + config.smooth_fraction * (matern / matern[1] - bridge)
            trends = [
                lags + fraction * (cycle - lags)
                for cycle in (bridge, smooth)
                for fraction in config.periodic_fractions
            ]
        variograms = [
            trend + fraction * ((lags > 0) - trend)
            for trend in trends
            for fraction in config.noise_fractions
        ]
        return np.array(variograms, np.float32)

    def predict(self, params: Any, features: ProcessInputs) -> Distribution:
        """Returns Student's t with the mean and the variance of the posterior mixture."""
        config, (values, observed, covariates) = self.config.gaussian_process, features
        responses = [(0.0, 0.0)]  # The covariates' fraction of the variance, and their decay.
        if covariates.shape[-1]:
            responses += [(x, y) for x in config.covariate_fractions for y in config.decay_rates]
        variograms = jnp.repeat(params["variograms"], len(responses), axis=0)
        settings = np.tile(np.array(responses, np.float32), (len(params["variograms"]), 1))

        def predict_candidate(candidate: Any) -> tuple[Array, Array, Array]:
            variogram, (fraction, decay_rate) = candidate
            smoothed = _smooth_covariates(covariates, observed, decay_rate)
            condition = functools.partial(self._condition_window, variogram, fraction)
            return map_factorization(condition, values, observed, smoothed)

        log_likelihoods, means, variances = jax.lax.map(predict_candidate, (variograms, settings))
        weights = jax.nn.softmax(log_likelihoods, axis=0)[..., None]
        mean = (weights * means).sum(axis=0)
        variance = (weights * (variances + (means - mean[None]) ** 2)).sum(axis=0)
        offsets = compute_student_quantiles(LEVELS).astype(np.float32)[None, None]
        return Distribution(mean, mean[..., None] + jnp.sqrt(variance + 1e-20)[..., None] * offsets)

    def _condition_window(
        self, variogram: Array, fraction: Array, values: Array, observed: Array, covariates: Array
    ) -> tuple[Array, Array, Array]:
        """Returns the log marginal likelihood, and each future step's mean and variance."""
        step_count, times = len(values), np.arange(len(covariates))
        lags = np.abs(times[:, None] - times[None, :step_count])
        pair_mask = (observed[:, None] & observed[None]).ravel()
        temporal = variogram[lags]
        temporal /= jnp.maximum(
            history.compute_masked_mean(temporal[:step_count].ravel(), pair_mask), 1e-3
        )
        distances = ((covariates[:, None] - covariates[None, :step_count]) ** 2).sum(axis=-1) / 2
        semivariances = (1 - fraction) * temporal + fraction * distances
        semivariances += self.config.gaussian_process.nugget * (lags > 0).astype(np.float32)

        # Differences from the last observed value do not depend on the unknown level.
        last = jnp.where(observed, times[:step_count], 0).max()
        mask, to_last = observed & (times[:step_count] != last), semivariances[:, last]
        kernel = (to_last[:, None] + to_last[None, :step_count] - semivariances) * mask[None]
        gram = kernel[:step_count] * mask[:, None] + jnp.diag(jnp.float32(~mask))
        factor = jnp.linalg.cholesky(gram)
        columns = jnp.column_stack([(values - values[last]) * mask, kernel[step_count:].T])
        solution = jax.scipy.linalg.solve_triangular(factor, columns, lower=True)
        residuals, loadings = solution[:, 0], solution[:, 1:]
        count = jnp.float32(mask.sum()).clip(min=1)
        scale = residuals @ residuals / count + 1e-20
        log_likelihood = -jnp.log(factor.diagonal()).sum() - count / 2 * jnp.log(scale)
        variance = (2 * to_last[step_count:] - (loadings**2).sum(axis=0)).clip(min=0) * scale
        return log_likelihood, values[last] + residuals @ loadings, variance


def _smooth_covariates(covariates: Any, observed: Any, decay_rate: Array) -> Array:
    """Returns exponential moving averages, whose variances over the context sum to at most 1."""
    step_count, horizon = observed.shape[1], covariates.shape[1] - observed.shape[1]
    started = jnp.pad(history.get_started_mask(observed), ((0, 0), (0, horizon)), "edge")
    rates = decay_rate * jnp.pad(started[:, :-1], ((0, 0), (1, 0)))[..., None]

    def update_average(average: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        value, rate = step
        average = value + rate * (average - value)
        return average, average

    steps = jnp.swapaxes(covariates, 0, 1), rates.swapaxes(0, 1)
    smoothed = jax.lax.scan(update_average, covariates[:, 0], steps)[1].swapaxes(0, 1)
    mask = observed[..., None]
    smoothed -= history.compute_masked_mean(smoothed[:, :step_count], mask, axis=1)[:, None]
    variance = history.compute_masked_mean(smoothed[:, :step_count] ** 2, mask, axis=1)[:, None]
    return smoothed * (variance > 1e-8) / jnp.sqrt(variance.clip(min=1e-8) * covariates.shape[-1])
