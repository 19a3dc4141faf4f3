"""Encodes the covariates, and removes the effect of those that are known in advance."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Window
from spectf_jax.models import history
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import CovariateConfig, EnsembleConfig
from spectf_jax.models.ensemble.transforms.base import TargetTransform, TransformState
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.lag_filter import LagFilter
from spectf_jax.models.ensemble.transforms.lag_regression import LagRegression, solve_per_feature
from spectf_jax.models.ensemble.transforms.segments import Segments
from spectf_jax.training.loop import subsample


@dataclasses.dataclass(frozen=True)
class CovariateEncoder(TargetTransform):
    """Target-encodes categories and standardizes covariates, for all later stages."""

    category_counts: tuple[int, ...]
    link: str
    config: EnsembleConfig

    name = "covariate_encoding"
    evidence = None

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether there are covariates."""
        return bool(self.category_counts)

    def init_params(self, future_count: int) -> dict[str, np.ndarray]:
        """Returns zeros for the categories, and a scale of 1 for each future covariate."""
        shape = len(self.category_counts), max(self.category_counts, default=0) + 1
        return {"levels": np.zeros(shape, np.float32), "scale": np.ones(future_count, np.float32)}

    def fit_state(self, data: TrainingData) -> TransformState:
        """Fits each category's mean residual and each covariate's scale."""
        segments, panel = data.segments, data.dataset.panel
        covariates = np.concatenate(
            [panel.future_covariates[segments.rows], panel.past_covariates[segments.rows]], -1
        )
        params = self.init_params(future_count := panel.future_covariates.shape[1])
        for column in np.flatnonzero(self.category_counts):
            params["levels"][column, :-1] = self._fit_levels(segments, covariates[..., column])
        encoded = self.encode_categories(params, covariates)[..., :future_count]
        centered = center_covariates(encoded, segments.observed.cumsum(axis=1) > 0)
        scale = np.sqrt((centered[segments.observed] ** 2).mean(axis=0))
        params["scale"] = np.asarray(np.where(scale > 0, scale, np.inf), np.float32)
        data.cache["future_covariates"] = centered / params["scale"]
        return TransformState(params)

    def encode_categories(self, params: Mapping[str, Any], covariates: Any) -> Any:
        """Replaces each category code by its number. An unseen category, -1, gets 0."""
        if not any(self.category_counts):
            return covariates
        xp, counts = covariates.__array_namespace__(), np.array(self.category_counts)
        codes = xp.where(xp.isnan(covariates), -1, covariates).clip(-1, int(counts.max()))
        numbers = xp.asarray(params["levels"])[
            np.arange(len(counts))[None, None], codes.astype("i4")
        ]
        return xp.where((counts > 0)[None, None], numbers, covariates)

    def select_features(self, window: Window) -> Any:
        """Returns the future and the past covariates, if the model has any."""
        return (window.known, window.past) if self.category_counts else None

    def transform_target(self, params: Any, features: Any, batch: AdjustedBatch) -> Any:
        """Adds the covariates to `batch`."""
        future, horizon = jnp.asarray(features[0], jnp.float32), batch.horizon
        past = future[:, :-horizon, :0] if features[1] is None else jnp.float32(features[1])
        past, count = jnp.pad(past, ((0, 0), (0, horizon), (0, 0))), future.shape[-1]
        encoded = self.encode_categories(params, jnp.concatenate([future, past], axis=-1))
        started, scale = history.get_started_mask(batch.observed), params["scale"][None, None]
        if self.link == "difference":  # The scale is the mean of the non-zero magnitudes.
            context = jnp.nan_to_num(future[:, :-horizon])
            mask = started[..., None] * (context != 0)
            scale = history.compute_masked_mean(jnp.abs(context), mask, 1)[:, None]
            scale = jnp.where(scale > 0, scale, 1)
        future = jnp.float32(center_covariates(encoded[..., :count], started) / scale)
        past = jnp.concatenate([encoded[:, :-horizon, count:], batch.past_covariates], axis=-1)
        return batch._replace(future_covariates=future, past_covariates=past), None

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Yields each future covariate against its median or mode. `name` is its column index."""
        context, future = np.split(window.known[0], [window.history.shape[1]])
        for column in range(context.shape[1]):
            values = pd.Series(context[:, column]).dropna()
            baseline = values.mode()[0] if self.category_counts[column] else values.median()
            if (change := future[:, column] - baseline).any():
                edit = ("known", np.s_[len(context) :, column], change)
                yield Ablation(cutoff, "input", column, [edit])

    def _fit_levels(self, segments: Segments, codes: np.ndarray) -> np.ndarray:
        """Returns the mean residual of each category, shrunk towards 0 if it is rare."""
        config, count = self.config.covariates, max(self.category_counts)
        mask = segments.observed & (codes >= 0)
        codes, levels = np.where(mask, codes, 0).astype(int), np.zeros(count)
        row_counts = np.bincount(codes[mask], minlength=count) + config.category_prior_rows
        for _ in range(config.category_iterations):
            effect = levels[codes] * mask
            target = segments.remove_effect(effect).residuals + effect
            levels = np.bincount(codes[mask], target[mask], count) / row_counts
        return levels


@dataclasses.dataclass(frozen=True)
class CovariateTransform(TargetTransform):
    """One lag filter for each future covariate, shared by all series."""

    config: EnsembleConfig

    name = "inputs"
    effect_keys = ("transfer",)

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether there are future covariates."""
        return dataset.panel.future_covariates.shape[1] > 0

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Regresses the residuals on those of the covariates, so that seasons play no part."""
        segments, covariates = data.segments, data.cache["future_covariates"]
        config = self.config.covariates
        indices = np.flatnonzero(covariates.any(axis=(1, 2)) & segments.residuals.any(axis=1))
        indices = subsample(
            indices, max(config.max_rows * len(covariates) // segments.observed.sum(), 1)
        )
        if not indices.size:
            return None
        columns = [segments.remove_baseline(x)[indices] for x in np.moveaxis(covariates, -1, 0)]
        residuals, observed = segments.residuals[indices], segments.observed[indices]
        noise = np.abs(residuals).sum(axis=1, keepdims=True) / observed.sum(axis=1, keepdims=True)
        median_noise = np.median(noise)
        noise = noise + 0.2 * median_noise
        features = np.stack(columns, axis=-1) * (median_noise / noise)[..., None]
        arrays = residuals / noise, observed, features, segments.time_indices[indices]
        regression = LagRegression.from_segments(
            arrays, config.lag_count, self.config.lag_regression
        )
        if regression is None:
            return None
        lag_filter = regression.fit(solve_per_feature)
        penalty = config.parameter_penalty * lag_filter.responses.size
        if regression.compute_error_reduction(lag_filter) < penalty:
            return None
        lag_filter = lag_filter._replace(responses=lag_filter.responses * median_noise)
        effect = lag_filter.compute_effect(covariates, covariates.shape[1])
        return TransformState(lag_filter.to_params(), effect=effect)

    def select_features(self, window: Window) -> Any:
        """Returns no arrays: the covariates are in the batch."""
        return ()

    def transform_target(self, params: Any, features: Any, batch: AdjustedBatch) -> Any:
        """Removes the filtered covariates, and records the part of the dense ones."""
        config, covariates = self.config.covariates, batch.future_covariates
        lag_filter = LagFilter.from_params(params, config.lag_count)
        effect, dense_effect = (
            jnp.float32(lag_filter.compute_effect(x, covariates.shape[1]))
            for x in (covariates, covariates * find_dense_covariates(batch, config)[:, None])
        )
        batch = batch._replace(dense_effect=batch.dense_effect + dense_effect)
        return super().transform_target(params, effect, batch)


def find_dense_covariates(batch: AdjustedBatch, config: CovariateConfig) -> Any:
    """Returns which future covariates change at most steps of each context."""
    # Under `jit`, a fused multiply-add leaves rounding errors between equal values.
    changes = jnp.abs(jnp.diff(batch.future_covariates[:, : -batch.horizon], axis=1)) > 1e-5
    fraction = history.compute_masked_mean(changes, batch.observed[:, 1:, None], axis=1)
    return fraction > config.dense_fraction


def center_covariates(covariates: Any, started: Any) -> Any:
    """Subtracts the mean over the context steps that `started` marks. Gaps become 0."""
    xp, steps = covariates.__array_namespace__(), started.shape[1]
    started = xp.pad(started, ((0, 0), (0, covariates.shape[1] - steps)), "edge")
    mask = ~xp.isnan(covariates) & started[..., None]
    # Subtracting the last value first gives exact zeros for a constant covariate.
    covariates = xp.where(mask, covariates, 0)
    covariates = (covariates - covariates[:, steps - 1 : steps]) * mask
    count = mask[:, :steps].sum(axis=1, keepdims=True).clip(min=1)
    return (covariates - covariates[:, :steps].sum(axis=1, keepdims=True) / count) * mask
