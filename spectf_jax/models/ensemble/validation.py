"""Runs the base models once on the validation windows, to stack, select and calibrate."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.models.batches import map_batches
from spectf_jax.models.distribution import DECILES, LEVELS, Distribution, compute_pinball_loss
from spectf_jax.models.ensemble import stacking
from spectf_jax.models.ensemble.base_models.base import DatasetStatistics
from spectf_jax.models.ensemble.batching import BatchBuilder
from spectf_jax.models.ensemble.calibration import fit_interval_scales
from spectf_jax.models.ensemble.model import (
    BatchHints,
    EnsembleState,
    predict_base_models,
    predict_batch,
)
from spectf_jax.models.ensemble.sampling import WindowSample
from spectf_jax.models.ensemble.transforms.selection import accept_transform
from spectf_jax.models.interface import FittedModel

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

Forecasts = dict[str, Distribution]


class ValidationResult(NamedTuple):
    """The stacked and calibrated model, each transform's shrinkage, and the validation forecast.

    The forecast is in the user's units, before calibration, and NaN where a window is too short.
    """

    fitted: FittedModel["SpecTFPlus"]
    shrinkages: dict[str, float]
    forecast: Distribution | None = None


def validate_ensemble(
    fitted: FittedModel["SpecTFPlus"],
    dataset: Dataset,
    cutoffs: np.ndarray,
    history_mask: np.ndarray,
) -> ValidationResult:
    """Returns what the windows at `cutoffs` say about `fitted`, which must not have seen them."""
    model, panel, config = fitted.model, dataset.panel, fitted.model.config
    lengths = np.bincount(panel.series[history_mask & ~np.isnan(panel.values)])
    statistics = DatasetStatistics(
        model.step_days, int(np.median(lengths[lengths > 0])), int(lengths.sum())
    )
    prior = stacking.normalize_weights([x.get_prior_weight(statistics) for x in model.base_models])
    scales = np.full(2, 1 if cutoffs.size else config.calibration.prior_scale, np.float32)
    fitted = fitted.replace(params=fitted.params | {"weights": prior, "calibration": scales})
    if not cutoffs.size:
        return ValidationResult(fitted, assess_absent_transforms(model))
    sample = WindowSample(BatchBuilder(fitted, dataset), cutoffs, history_mask)
    base_forecasts, center, scale, minimum, value_counts = predict_validation_windows(sample)
    quantiles = np.stack([base_forecasts[x.name].quantiles for x in model.base_models])
    width = np.median(np.ptp(quantiles[..., DECILES], axis=-1).mean(axis=2), axis=0)
    importance = sample.scored / (width[:, None] + config.stacking.min_width)
    stacked = _select_base_models(fitted, _fit_weights(sample, quantiles, importance))
    forecast = _predict_windows(stacked, sample, base_forecasts)

    actual = (sample.actual - center) / scale
    shrinkages, offsets = {}, _measure_transforms(sample, base_forecasts)
    blocks = sample.time_indices // model.horizon
    loss = _compute_losses(forecast, actual, importance)
    correction = np.zeros_like(forecast.mean)
    for transform in model.transforms:
        offset = offsets.get(transform.name, 0 * correction)
        gains = _compute_losses(forecast.add_offset(-offset), actual, importance) - loss
        shrinkages[transform.name] = accept_transform(transform, gains, blocks, config.selection)
        correction -= (1 - shrinkages[transform.name]) * offset

    floor = np.where(minimum * scale + center > -1e-6 * np.abs(center), 0, -np.inf)
    scale = np.where(value_counts < stacked.model.min_observations, np.nan, scale)
    forecast = forecast.add_offset(correction)
    quantiles = np.maximum(
        forecast.quantiles * scale[..., None] + center[..., None], floor[..., None]
    )
    forecast = Distribution(np.maximum(forecast.mean * scale + center, floor), quantiles)
    # Overlapping windows share their errors, but each lead time adds some information.
    sample_size = min(sample.effective_sample_size * model.horizon**0.5, len(cutoffs))
    actual = np.where(sample.scored & ~np.isnan(scale), sample.actual, np.nan)
    scales = fit_interval_scales(quantiles, actual, sample_size, config.calibration)
    stacked = stacked.replace(params=stacked.params | {"calibration": scales})
    return ValidationResult(stacked, shrinkages, forecast)


def assess_absent_transforms(model: "SpecTFPlus") -> dict[str, float]:
    """Returns the shrinkage of each transform when the validation rows give no evidence."""
    config, empty = model.config.selection, np.zeros(0, int)
    return {x.name: accept_transform(x, empty, empty, config) for x in model.transforms}


def predict_validation_windows(sample: WindowSample) -> tuple[Forecasts, Any, Any, Any, Any]:
    """Returns the base forecasts, and each context's center, scale, minimum and value count."""
    builder = sample.builder
    state = EnsembleState(jax.device_put(builder.fitted.params), builder.model)

    def predict_cutoffs(cutoffs: np.ndarray, window: Any, batch: Any) -> Any:
        forecasts = predict_base_models(state, window, batch, builder.build_hints(window, cutoffs))
        builder.record_forecasts(cutoffs, forecasts)
        statistics = window.center, window.spread, window.history.min(1), window.observed.sum(1)
        return forecasts, *(statistic[:, None] for statistic in statistics)

    return sample.map_cutoffs(predict_cutoffs)


def _fit_weights(sample: WindowSample, quantiles: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Returns the stacking weights. A second backbone pass that repeats the first is merged."""
    model, prior = sample.builder.model, sample.builder.fitted.params["weights"]
    config, target = model.config.stacking, sample.target
    if len(prior) == 1 or not importance.any():
        return prior
    passes = np.flatnonzero([x in model.pretrained_models for x in model.base_models])
    is_costly = np.isin(np.arange(len(prior)), passes[1:])
    is_costly &= len(sample.builder.dataset.panel.keys) >= config.second_pass_series
    problem = stacking.StackingProblem.from_forecasts(
        quantiles, target, importance, config.max_points
    )
    weights = stacking.fit_ensemble_weights(
        problem, prior, sample.effective_sample_size, is_costly, config
    )
    for index in passes[1:]:
        distance = stacking.compute_relative_distance(
            quantiles[passes[0]], quantiles[index], target, importance
        )
        if distance < config.merge_distance:
            weights[passes[0]], weights[index] = weights[passes[0]] + weights[index], 0
    return weights


def _select_base_models(fitted: FittedModel["SpecTFPlus"], weights: np.ndarray) -> Any:
    """Returns `fitted` with `weights`, less the models that have none and serve no cold start."""
    mask = np.logical_or(weights.any(axis=1), fitted.model.cold_start_mask)
    models = fitted.model.base_models
    members = tuple(x.reference for x, is_used in zip(models, mask, strict=True) if is_used)
    unused = {x.name for x, is_used in zip(models, mask, strict=True) if not is_used}
    params = {name: value for name, value in fitted.params.items() if name not in unused}
    model = fitted.model.clone(members=members)
    return fitted.replace(model=model, params=params | {"weights": weights[mask]})


def _predict_windows(
    fitted: FittedModel, sample: WindowSample, base_forecasts: Forecasts, removed: str = ""
) -> Distribution:
    """Returns the forecast of `fitted` without transform `removed`, reusing `base_forecasts`."""
    builder = sample.builder.remove_transform(removed)
    model = fitted.model.clone(effects=builder.model.effects)
    state = EnsembleState(jax.device_put(fitted.params), model)

    def predict_indices(indices: np.ndarray) -> Distribution:
        window = builder.build_batch(sample.cutoffs[indices])
        lengths = builder.build_hints(window, sample.cutoffs[np.unique(indices)]).context_lengths
        hints = BatchHints(lengths, jax.tree.map(lambda x: x[indices], base_forecasts))
        return predict_batch(state, window, hints).forecast

    return map_batches(predict_indices, np.arange(len(sample.cutoffs)))


def _measure_transforms(sample: WindowSample, base_forecasts: Forecasts) -> dict[str, Any]:
    """Returns what each validated transform adds to the mean, by forecasting without it.

    The other base models stand in for the backbone, which would need another pass for each.
    """
    fitted, model = sample.builder.fitted, sample.builder.model
    transforms = [transform for transform in model.transforms if transform.evidence]
    if not transforms:
        return {}
    is_cheap = np.array([x not in model.pretrained_models for x in model.base_models])
    if is_cheap.any():
        weights = fitted.params["weights"] * is_cheap[:, None]
        fitted = _select_base_models(fitted, weights / weights.sum(axis=0))
    mean, offsets = _predict_windows(fitted, sample, base_forecasts).mean, {}
    for transform in transforms:
        reusable = {} if transform.changes_context else base_forecasts
        offsets[transform.name] = (
            mean - _predict_windows(fitted, sample, reusable, transform.name).mean
        )
    return offsets


def _compute_losses(
    forecast: Distribution, actual: np.ndarray, importance: np.ndarray
) -> np.ndarray:
    errors = np.nan_to_num(actual)[..., None] - forecast.quantiles[..., DECILES]
    return (compute_pinball_loss(errors, LEVELS[DECILES]).sum(axis=-1) * importance).sum(axis=1)
