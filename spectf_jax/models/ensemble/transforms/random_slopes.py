"""Each series' own response to covariates and events, estimated within its window."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Window
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.link import remove_trend_and_seasonality
from spectf_jax.models.ensemble.transforms.base import TargetTransform, TransformState
from spectf_jax.models.ensemble.transforms.covariates import find_dense_covariates
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.segments import Segments
from spectf_jax.models.linalg import map_factorization

_EVENT_FIELDS = ("holidays", "events", "mentions")


@dataclasses.dataclass(frozen=True)
class RandomSlopes(TargetTransform):
    """Slopes on each future covariate and on the events' shared effect, with normal priors."""

    seasons: tuple[float, ...]
    config: EnsembleConfig

    name = "random_slopes"
    evidence = None

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether there are future covariates or events."""
        return bool(dataset.panel.future_covariates.shape[1] or dataset.panel.events)

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Fits the prior deviations. Few series have separate event effects, and need no slope."""
        params = {}
        if "inputs" in data.states:
            columns = np.moveaxis(data.cache["future_covariates"], -1, 0)
            params["covariate_std"] = [self._estimate_slope_std(data.segments, x) for x in columns]
        effects: list[Any] = [
            data.states[name].effect for name in _EVENT_FIELDS if name in data.states
        ]
        if effects and len(data.dataset.panel.keys) > self.config.events.max_separate_series:
            params["event_std"] = [self._estimate_slope_std(data.segments, np.sum(effects, axis=0))]
        params = {name: std for name, std in params.items() if any(std)}
        return (
            TransformState({k: np.array(x, np.float32) for k, x in params.items()})
            if params
            else None
        )

    def select_features(self, window: Window) -> Any:
        """Returns the untransformed context and the effects of events."""
        effects = [getattr(window, field) for field in _EVENT_FIELDS]
        return window.history, [effect for effect in effects if effect is not None]

    def transform_target(self, params: Any, features: Any, batch: AdjustedBatch) -> Any:
        """Removes the effect of the posterior mean slopes."""
        (values, event_effects), steps = features, batch.values.shape[1]
        covariate_std = params.get("covariate_std", jnp.zeros(batch.future_covariates.shape[-1]))
        channels = batch.future_covariates.swapaxes(1, 2) * covariate_std[None, :, None]
        if "event_std" in params and event_effects:
            events = jnp.stack(event_effects).sum(axis=0)[:, None] * params["event_std"][0]
            channels = jnp.concatenate([channels, events], axis=1)
        residuals = batch.link.linearize_values(jnp.float32(values), batch.observed)
        residuals -= batch.linked_effect[:, :steps]
        slopes = self._solve_slopes(channels[..., :steps], residuals, batch.observed[:, None])
        effects = jnp.float32(slopes * channels)
        is_dense = find_dense_covariates(batch, self.config.covariates)[..., None]
        dense_effect = (effects[:, : len(covariate_std)] * is_dense).sum(axis=1)
        batch = batch._replace(dense_effect=batch.dense_effect + dense_effect)
        return super().transform_target(params, effects.sum(axis=1), batch)

    def _solve_slopes(self, channels: Any, residuals: Any, observed: Any) -> Any:
        """Returns [batch, channels, 1]: the posterior mean under a standard normal prior."""
        signals = jnp.concatenate([residuals[:, None], channels], axis=1)
        signals = remove_trend_and_seasonality(signals, observed, self.seasons, self.config.link)
        products = jnp.einsum("bct,bdt->bcd", signals * observed, signals * observed)
        noise = products[:, :1, :1] / observed.sum(axis=-1, keepdims=True).clip(1)
        # The floor keeps the system well conditioned in float32 when the residuals are 0.
        floor = 1e-5 * products.diagonal(axis1=1, axis2=2).max(axis=1)[:, None, None] + 1e-30
        products /= jnp.maximum(self.config.covariates.noise_inflation * noise, floor)
        gram = products[:, 1:, 1:] + jnp.eye(channels.shape[1])[None]
        return map_factorization(jnp.linalg.solve, gram, products[:, 1:, :1])

    def _estimate_slope_std(self, segments: Segments, feature: np.ndarray) -> float:
        """Returns the moment estimate of the deviation of the segments' slopes on `feature`."""
        feature, residuals = segments.remove_baseline(feature), segments.residuals
        noise = (residuals**2).sum(axis=1) / segments.observed.sum(axis=1).clip(1)
        noise = np.where(noise > 0, self.config.covariates.noise_inflation * noise, np.inf)
        information, scores = ((feature * x).sum(axis=1) / noise for x in (feature, residuals))
        variance = (scores**2 - information).sum() / ((information**2).sum() + 1e-300)
        return float(np.sqrt(max(variance, 0)))
