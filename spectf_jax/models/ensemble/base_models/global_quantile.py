"""A ridge regression and a small quantile network on lag features, trained across all series."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spectf_jax.data.windows import AnyArray, Batch
from spectf_jax.models import distribution
from spectf_jax.models.distribution import LEVELS, MEDIAN, Distribution
from spectf_jax.models.ensemble.base_models.base import BaseModel, DatasetStatistics
from spectf_jax.models.ensemble.lag_features import LagFeatureExtractor, LagFeatures, LagRidge
from spectf_jax.training.loop import TrainConfig, init_params, train_network

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.sampling import WindowSample

_GAP_INDICES = np.arange(len(LEVELS) - 1)[:, None]
_INITIAL_GAPS = 0.5 * np.diff(distribution.compute_student_quantiles(LEVELS))[:, None]
# Maps the relative gaps between adjacent quantiles to each quantile's offset from the median.
_GAP_SUMS = _INITIAL_GAPS * (
    (np.arange(len(LEVELS)) > _GAP_INDICES) - 1.0 * (_GAP_INDICES < MEDIAN)
)


class QuantileNetwork(nn.Module):
    """Maps standardized features to quantiles of the regression's residual."""

    width: int

    @nn.compact
    def __call__(
        self, features: Float[AnyArray, "*batch features"], *, train: bool = False
    ) -> Float[Array, "*batch levels"]:
        """Returns a median plus sums of positive gaps, so that the quantiles cannot cross."""
        hidden = nn.relu(nn.Dense(self.width)(features))
        hidden += nn.relu(nn.Dense(self.width)(hidden))
        output = nn.Dense(1 + len(LEVELS), kernel_init=nn.initializers.zeros)(hidden)
        median, log_width, log_gaps = jnp.split(output, [1, 2], axis=-1)
        return median + jnp.exp((log_width + log_gaps).clip(-8, 3)) @ _GAP_SUMS.astype(np.float32)


class _Examples(NamedTuple):
    features: Float[AnyArray, "examples features"]
    target: Float[AnyArray, " examples"]

    def get_batch(self, index: Any) -> Batch:
        target = self.target[index, None]
        return Batch(self.features[index, None], target, jnp.ones(target.shape, bool))


def _compute_loss(quantiles: Array, target: Array) -> Array:
    return distribution.compute_pinball_loss(target[..., None] - quantiles, LEVELS).mean(axis=-1)


@dataclasses.dataclass(frozen=True)
class GlobalQuantileModel(LagFeatureExtractor, BaseModel):
    """Forecasts each lead time directly."""

    name = "learner"
    is_global = True

    @property
    def _network(self) -> QuantileNetwork:
        return QuantileNetwork(self.config.global_model.hidden_width, parent=None)

    def get_prior_weight(self, statistics: DatasetStatistics) -> float:
        """Returns a weight that grows with the data, and is high for a panel."""
        counts, priors = np.transpose(self.config.global_model.prior_by_value_count)
        prior = np.interp(np.log(statistics.value_count), np.log(counts), priors)
        return float(max(prior, self.config.global_model.panel_prior_weight * self.has_many_series))

    def predict(self, params: Any, features: LagFeatures) -> Distribution:
        """Returns the regression's forecast plus the network's quantiles."""
        ridge = LagRidge(**params["linear"])
        scores = ridge.standardize_features(features.features, self.config.global_model)
        residuals: Any = self._network.apply({"params": params["network"]}, scores)
        relative = ridge.predict(scores)[..., None] + residuals
        location, scale = features.location[..., None], features.scale[..., None]
        return Distribution.from_quantiles(location + scale * relative)

    def init_params(self, features: LagFeatures, key: Array) -> dict[str, Any]:
        """Returns parameters that forecast the recent mean."""
        ridge = LagRidge.from_feature_count(features.features.shape[-1])
        network = self._network.init(key, features.features)["params"]
        return {"linear": ridge._asdict(), "network": network}

    def fit(self, sample: "WindowSample", config: TrainConfig, seed: int) -> dict[str, Any] | None:
        """Fits the regression, and trains the network on its residuals."""
        lags, settings = sample.get_features(self), self.config.global_model
        points = np.argwhere(sample.scored & (lags.scale > 0))
        if len(points) < settings.min_examples:
            return None
        rng = np.random.default_rng(0)
        window, step = rng.permutation(points)[: settings.max_examples].T
        features = lags.features[window, step]
        target = lags.normalize_target(sample.target, settings)[window, step]
        ridge = LagRidge.fit(features, target, sample.effective_sample_size, settings)
        scores = ridge.standardize_features(features, settings)
        residuals = target - ridge.predict(scores)
        # Copies with noisy features regularize the network.
        count = min(settings.augmented_copies * len(residuals), settings.max_examples)
        copies = rng.permutation(np.resize(np.arange(len(residuals)), count))
        noise = rng.standard_normal((count, scores.shape[1]), np.float32)
        noise *= settings.feature_noise * np.abs(residuals).mean()
        examples = _Examples(scores[copies] + noise, residuals[copies])

        times = np.unique(sample.time_indices[window], return_inverse=True)[1][copies]
        blocks, stride = times * settings.time_blocks // (times.max() + 1), settings.stopping_stride
        is_held_out = blocks % stride == stride // 2
        if is_held_out.all() or not is_held_out.any():
            is_held_out = copies % stride == 0
        rate_factor = min(1, sample.effective_sample_size / settings.full_rate_windows)
        config = dataclasses.replace(config, learning_rate=rate_factor * config.learning_rate)
        params = init_params(self._network, scores[:1], seed)
        splits = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        params = train_network(
            self._network, params, examples, *splits, config, seed, _compute_loss
        ).params
        return jax.tree.map(np.asarray, {"linear": ridge._asdict(), "network": params})
