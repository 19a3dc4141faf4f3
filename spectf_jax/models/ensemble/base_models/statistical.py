"""A weighted sum of classical forecasts, with quantiles that scale with recent changes."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spectf_jax.data.windows import AnyArray, Window
from spectf_jax.models import history
from spectf_jax.models.distribution import LEVELS, Distribution, compute_student_quantiles
from spectf_jax.models.ensemble.base_models.base import BaseModel, DatasetStatistics
from spectf_jax.models.ensemble.base_models.classical import candidates, weights
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.training.loop import TrainConfig

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.sampling import WindowSample


class StatisticalFeatures(NamedTuple):
    """The classical forecasts, and the scale of the error at each lead time."""

    candidates: candidates.Candidates
    scale: Float[AnyArray, "batch horizon"]


@dataclasses.dataclass(frozen=True)
class StatisticalModel(BaseModel):
    """Seasonal patterns, exponential smoothers and autoregressions, fitted within each window."""

    horizon: int
    seasons: tuple[float, ...]
    config: EnsembleConfig

    name = "statistical"

    def get_prior_weight(self, statistics: DatasetStatistics) -> float:
        """Returns a weight that grows with the step, and is high for short series."""
        days, priors = np.transpose(self.config.statistical.prior_by_step_days)
        by_step = np.interp(np.log(statistics.step_days), np.log(days), priors)
        knots = np.transpose(self.config.statistical.prior_by_length)
        return float(max(by_step, np.interp(statistics.series_length, *knots)))

    def select_inputs(self, batch: AdjustedBatch, window: Window) -> Any:
        """Returns the context alone."""
        return batch.values, batch.observed, batch.zero

    def extract_features(self, inputs: Any) -> Any:
        """Returns `StatisticalFeatures`."""
        values, observed, zero = map(jnp.asarray, inputs, (float, bool, float))
        forecasts = candidates.compute_candidates(
            values, observed, zero, self.seasons, self.horizon, self.config.statistical
        )
        scale = self._estimate_error_scale(forecasts.deseasonalized, observed)
        scale *= self._estimate_phase_scale(values, observed)
        return jax.tree.map(jnp.float32, StatisticalFeatures(forecasts, scale))

    def predict(self, params: Any, features: Any) -> Distribution:
        """Returns the weighted sum, with scaled quantiles of the training errors around it."""
        mean = features.candidates.combine_forecasts(params["weights"])
        scale = features.scale * params["growth"][None]
        return Distribution(mean, mean[..., None] + scale[..., None] * params["shape"][None, None])

    def init_params(self, features: Any = None, key: Any = None) -> dict[str, Any]:
        """Returns weights similar to the Theta method, with Student's t errors."""
        config = self.config.statistical
        shape = np.asarray(config.error_prior_scale * compute_student_quantiles(LEVELS), np.float32)
        growth = np.ones(self.horizon, np.float32)
        return {"weights": weights.build_prior_weights(config), "growth": growth, "shape": shape}

    def fit(self, sample: "WindowSample", config: TrainConfig, seed: int) -> dict[str, Any] | None:
        """Fits the weights, and then the growth and the distribution of their errors."""
        forecasts, scale = sample.get_features(self)
        scored, settings = sample.scored & sample.has_min_history[:, None], self.config.statistical
        size, params = sample.effective_sample_size, self.init_params()
        params["weights"] = weights.fit_weights(forecasts, sample.target, scored, size, settings)
        scored &= scale > 0
        if not scored.any():
            return params
        errors = sample.target - forecasts.combine_forecasts(params["weights"])
        errors /= np.where(scored, scale, 1)
        magnitudes = np.abs(errors).clip(max=np.quantile(np.abs(errors[scored]), 0.98)) + 1e-6
        slope, log_leads = 0.0, np.log(np.arange(1, self.horizon + 1))
        if len(steps := np.flatnonzero(scored.any(axis=0))) > 1:
            mean_errors = (magnitudes * scored).sum(axis=0)[steps] / scored.sum(axis=0)[steps]
            slope = np.polyfit(log_leads[steps], np.log(mean_errors), 1)[0].clip(-0.3, 0.5)
        shrinkage = size / (size + settings.error_prior_windows)
        growth = np.exp(shrinkage * slope * (log_leads - log_leads.mean()))
        # Steps with almost no uncertainty, such as nights, get little weight.
        importance = (scale / (scale.mean(axis=1, keepdims=True) + 1e-30))[scored]
        scaled_errors = (errors / growth)[scored]
        shape = np.quantile(scaled_errors, LEVELS, weights=importance, method="inverted_cdf")
        shape = shrinkage * shape + (1 - shrinkage) * params["shape"]
        return params | {"growth": growth.astype(np.float32), "shape": shape.astype(np.float32)}

    def _estimate_error_scale(self, values: Any, observed: Any) -> Float[Array, "batch horizon"]:
        """Returns the recent mean absolute change over each lead time."""
        max_lag, half_life = min(self.horizon, values.shape[1] // 4), max(32, 2 * self.horizon)
        short, long = (
            history.compute_mean_difference(values, observed, lag, half_life, across_gaps=True)
            for lag in (1, max_lag)
        )
        # The exponent is 0 for white noise and 1 for a drift.
        exponent = jnp.log((long + 1e-12) / (short + 1e-12)) / np.log(max(max_lag, 2))
        leads = np.arange(1.0, self.horizon + 1)[None]
        return short[:, None] * leads ** exponent[:, None].clip(0, 0.8)

    def _estimate_phase_scale(self, values: Any, observed: Any) -> Float[Array, "batch horizon"]:
        """Returns the noise at each future step's seasonal phase, relative to the mean noise."""
        season = next((int(s) for s in self.seasons if float(s).is_integer()), 1)
        count = min(values.shape[1] // season - 1, self.config.statistical.phase_cycles)
        if season == 1 or count < 2:
            return jnp.ones((values.shape[0], self.horizon))
        cycles, mask = (
            x[:, -(count + 1) * season :].reshape(-1, count + 1, season) for x in (values, observed)
        )
        pairs = mask[:, 1:] & mask[:, :-1]
        noise = history.compute_masked_mean(jnp.abs(jnp.diff(cycles, axis=1)), pairs, axis=1)
        ratio = (noise + 1e-12) / (noise.mean(axis=1, keepdims=True) + 1e-12)
        shrinkage = pairs.sum(1) / (pairs.sum(1) + self.config.statistical.phase_prior_cycles)
        return (ratio.clip(min=1e-3) ** shrinkage)[:, np.arange(self.horizon) % season]
