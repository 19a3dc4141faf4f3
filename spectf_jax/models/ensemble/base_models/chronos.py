"""Chronos-2 as a base model."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spectf_jax.compilation import run_method, run_stage
from spectf_jax.data.windows import AnyArray
from spectf_jax.models import history
from spectf_jax.models.distribution import DECILES, LEVELS, MEDIAN, Distribution
from spectf_jax.models.distribution import build_interpolation_matrix as interpolate
from spectf_jax.models.ensemble.base_models.base import BaseModel, DatasetStatistics
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.link import Link
from spectf_jax.models.history import compute_masked_mean
from spectf_jax.pretrained.backbone import Backbone, load_backbone


class ChronosInputs(NamedTuple):
    """A group of rows for each window: the target and then its covariates, NaN where unknown.

    The target is `log(1 + curvature * value) / curvature` where `curvature` is not 0. It still
    contains `dense_effect`, which `link` removes from the forecast.
    """

    past: Float[AnyArray, "batch rows steps"]
    future: Float[AnyArray, "batch rows horizon"]
    curvature: Float[AnyArray, " batch"]
    link: Link
    dense_effect: Float[AnyArray, "batch horizon"]


@dataclasses.dataclass(frozen=True)
class ChronosModel(BaseModel):
    """The backbone on a long context. It models dense covariates better than a linear filter."""

    backbone: str
    backbone_revision: str
    precision: str
    config: EnsembleConfig

    name = "pretrained"
    log_transform: ClassVar[bool] = False

    @property
    def context_length(self) -> int:
        """The maximum number of past steps."""
        return self.config.chronos.context_length

    def load_backbone(self) -> Backbone:
        """Returns the network and its weights, which all models share."""
        return load_backbone(self.backbone, self.backbone_revision, self.precision)

    def get_prior_weight(self, statistics: DatasetStatistics) -> float:
        """Returns a constant."""
        return self.config.chronos.prior_weight

    def extract_features(self, batch: AdjustedBatch) -> ChronosInputs:
        """Returns the rows of each window."""
        horizon, dense_effect = batch.horizon, batch.dense_effect * (not self.log_transform)
        values = batch.link.apply_effect(batch.values, dense_effect[:, :-horizon])
        steps = min(self.context_length, values.shape[1])
        values, observed = values[:, -steps:], batch.observed[:, -steps:]
        curvature = jnp.zeros_like(batch.zero)
        if self.log_transform:
            curvature = self._choose_curvature(values, observed, batch.zero)
            logs = jnp.log1p(jnp.where(observed, curvature[:, None] * values, 0))
            logs /= jnp.where(curvature == 0, 1, curvature)[:, None]
            values = jnp.where(curvature[:, None] == 0, values, logs)
        target = jnp.where(observed, values, np.nan)[..., None]
        past_only = jnp.concatenate([target, batch.past_covariates[:, -steps:]], axis=-1)
        past_only = jnp.pad(past_only, ((0, 0), (0, horizon), (0, 0)), constant_values=np.nan)
        covariates = self._clip_covariates(batch.future_covariates[:, -steps - horizon :], observed)
        rows = jnp.concatenate([past_only, covariates], axis=-1).swapaxes(1, 2).astype(jnp.float32)
        past, future = jnp.split(rows, [steps], axis=-1)
        return ChronosInputs(past, future, curvature, batch.link, dense_effect[:, -horizon:])

    def invert_inputs(self, quantiles: Array, inputs: ChronosInputs) -> Distribution:
        """Inverts the log transform and removes the dense effect. A constant stays exact."""
        curvature = inputs.curvature[:, None, None]
        minimum, maximum = (
            sign * jnp.nan_to_num(sign * inputs.past[:, :1], nan=-1e30).max(-1, keepdims=True)
            for sign in (-1, 1)
        )

        def invert_log_transform(logs: Array) -> Array:
            limit = maximum * curvature + self.config.chronos.max_log_rise
            values = jnp.expm1(jnp.minimum(curvature * logs, limit))
            return jnp.where(curvature == 0, logs, values / jnp.where(curvature == 0, 1, curvature))

        quantiles = invert_log_transform(jnp.where(minimum == maximum, minimum, quantiles))
        # Tails far outside the range of the context would bias the mean.
        median, outer_deciles = quantiles[..., MEDIAN, None], quantiles[..., DECILES][..., ::8]
        half_width = jnp.maximum(
            jnp.abs(outer_deciles - median).min(axis=-1, keepdims=True),
            invert_log_transform(maximum) - invert_log_transform(minimum),
        )
        clipped = quantiles.clip(median - half_width, median + half_width)
        forecast = Distribution(Distribution.from_quantiles(clipped).mean, quantiles)
        return inputs.link.apply_to_forecast(forecast, -inputs.dense_effect)

    def _clip_covariates(self, covariates: Any, observed: Any) -> Array:
        """Hides a covariate that is constant in the context, and limits extrapolation."""
        started, steps = history.get_started_mask(observed)[..., None], observed.shape[1]
        low = jnp.where(started, covariates[:, :steps], 1e30).min(axis=1, keepdims=True)
        high = jnp.where(started, covariates[:, :steps], -1e30).max(axis=1, keepdims=True)
        margin = self.config.chronos.covariate_overshoot * (high - low)
        padding = ((0, 0), (0, covariates.shape[1] - steps), (0, 0))
        visible = jnp.pad(started, padding, constant_values=True) & (high > low)
        return jnp.where(visible, covariates.clip(low - margin, high + margin), np.nan)

    def _choose_curvature(self, values: Any, observed: Any, zero: Any) -> Array:
        """Returns the curvature of a logarithm of the user's values, or 0 for no transform."""
        config, heights = self.config.chronos, values - zero[:, None]
        level = compute_masked_mean(heights, observed)
        minimum = jnp.where(observed, heights, 1e30).min(axis=1)
        # A series that decays towards 0 needs an offset that is small beside its latest values.
        recency = history.compute_recency_weights(observed, config.level_half_life)
        recent_level = jnp.minimum(level, compute_masked_mean(heights, recency))
        offset = config.log_offset * jnp.where(minimum > 1e-5 * level, recent_level, level)
        zero_fraction = compute_masked_mean(heights < 0.1 * offset[:, None], observed)
        is_valid = (minimum > -offset / 2) & (level > 0) & (offset > zero)
        is_valid &= zero_fraction <= config.max_zero_fraction
        return jnp.where(is_valid, 1 / jnp.where(is_valid, offset - zero, 1), 0)


@dataclasses.dataclass(frozen=True)
class RecentChronosModel(ChronosModel):
    """The backbone on the logarithm of a short context, whose errors differ from the long one's."""

    name = "pretrained_recent"
    log_transform = True

    @property
    def context_length(self) -> int:
        """The maximum number of past steps."""
        return self.config.chronos.recent_context_length

    def get_prior_weight(self, statistics: DatasetStatistics) -> float:
        """Returns a constant."""
        return self.config.chronos.recent_prior_weight


def predict_with_backbone(
    models: Sequence[ChronosModel], params: Any, batch: AdjustedBatch, lengths: np.ndarray | None
) -> list[Distribution]:
    """Returns each model's forecast. See `Backbone.forecast_targets` for `params` and `lengths`."""
    inputs = [run_method(model.extract_features, batch) for model in models]
    backbone = models[0].load_backbone()
    outputs = backbone.forecast_targets(params, [x[:2] for x in inputs], lengths)
    return [
        run_stage(_decode_output, (model, backbone.network.levels), output, model_inputs)
        for model, output, model_inputs in zip(models, outputs, inputs, strict=True)
    ]


def _decode_output(
    static: tuple[ChronosModel, tuple[float, ...]], output: Array, inputs: ChronosInputs
) -> Distribution:
    model, levels = static
    return model.invert_inputs(output.sort(axis=-1) @ interpolate(levels, LEVELS), inputs)
