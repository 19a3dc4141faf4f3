"""The forecast of SpecTF+, written once.

`predict_batch` is pure. Called eagerly, each of its stages runs as a separate program on the
device; under a caller's `jit` they become one.
"""

import types
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from spectf_jax.compilation import run_method, run_stage
from spectf_jax.data.windows import Window
from spectf_jax.models import history
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.base_models.chronos import predict_with_backbone
from spectf_jax.models.ensemble.calibration import calibrate_forecast
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import LinkConfig, StackingConfig
from spectf_jax.models.ensemble.link import Link
from spectf_jax.models.ensemble.stacking import add_disagreement, combine_forecasts
from spectf_jax.models.intermittent import correct_intermittent_mean

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

_BATCH_FIELDS = ("history", "observed", "center", "spread", "siblings", "ahead")


class EnsembleState(flax.struct.PyTreeNode):
    """A fitted ensemble.

    Attributes:
        params: Each base model's under its name, and `transforms`, `weights` and `calibration`.
            Without `backbone`, the shared pretrained weights are used.
        model: The static structure.
    """

    params: Any
    model: "SpecTFPlus" = flax.struct.field(pytree_node=False)


class BatchHints(NamedTuple):
    """What the host knows about a batch. It saves work, and does not change the forecasts.

    Attributes:
        context_lengths: The steps from each window's first value on, or 0 for a padding window.
        base_forecasts: Those that are already known, by the name of the base model.
    """

    context_lengths: np.ndarray | None = None
    base_forecasts: Mapping[str, Distribution] = types.MappingProxyType({})


class EnsembleOutput(NamedTuple):
    """The forecast on the scale of the history, and its intermediate results.

    Attributes:
        forecast: Calibrated, with all effects.
        is_zero: The steps that are exactly 0 in the user's units.
        combined: The weighted forecast with no effects.
        base_forecasts: By the name of the base model.
        batch: The windows after all transforms.
    """

    forecast: Distribution
    is_zero: Any
    combined: Distribution
    base_forecasts: dict[str, Distribution]
    batch: AdjustedBatch


def predict_batch(
    state: EnsembleState, window: Window, hints: BatchHints | None = None
) -> EnsembleOutput:
    """Removes the effects, stacks the base models, restores the effects and calibrates."""
    model, params, window = state.model, state.params, jax.device_put(window)
    batch, effects = apply_transforms(state, window)
    base_forecasts = predict_base_models(state, window, batch, hints or BatchHints())
    forecasts = [base_forecasts[base_model.name] for base_model in model.base_models]
    is_pretrained = tuple(x in model.pretrained_models for x in model.base_models)
    static = model.cold_start_mask, is_pretrained, model.seasons, model.config.stacking
    combined = run_stage(_stack_forecasts, static, params["weights"], forecasts, batch.observed)
    if model.config.intermittent.is_enabled:
        arrays = combined.mean, window.history, batch.values, batch.observed, batch.zero
        mean = run_stage(
            correct_intermittent_mean, (model.seasons, model.config.intermittent), *arrays
        )
        combined = combined._replace(mean=mean)
    forecast = invert_transforms(effects, batch, combined)
    context = window.history, window.observed, batch.zero, batch.linked_effect
    settings, scales = (model.seasons, model.config.calibration), params["calibration"]
    forecast, is_zero = run_stage(calibrate_forecast, settings, scales, forecast, context)
    return EnsembleOutput(forecast, is_zero, combined, base_forecasts, batch)


def apply_transforms(
    state: EnsembleState, window: Window, target: Any = None
) -> tuple[AdjustedBatch, list[tuple[Any, Any]]]:
    """Returns the transformed batch, and each transform that has an inverse, with its effect."""
    model, effects = state.model, []
    fields = [getattr(window, name) for name in _BATCH_FIELDS]
    batch = run_stage(_build_batch, (model.horizon, model.link, model.config.link), *fields)
    batch = batch if target is None else batch._replace(target=target)
    for transform in model.transforms:
        if (features := transform.select_features(window)) is not None:
            params = state.params.get("transforms", {}).get(transform.name, {})
            batch, effect = run_method(transform.transform_target, params, features, batch)
            effects += [] if effect is None else [(transform, effect)]
    values = run_stage(_clip_outliers, None, batch.values, batch.observed)
    return batch._replace(values=values), effects


def invert_transforms(
    effects: list[tuple[Any, Any]], batch: AdjustedBatch, forecast: Distribution
) -> Distribution:
    """Returns `forecast` with the `effects` of `apply_transforms` restored, last one first."""
    for transform, effect in reversed(effects):
        forecast = run_method(transform.inverse_transform_forecast, effect, batch, forecast)
    return forecast


def predict_base_models(
    state: EnsembleState, window: Window, batch: AdjustedBatch, hints: BatchHints
) -> dict[str, Distribution]:
    """Returns each base model's forecast. The backbone runs last, as it may still be loading."""
    forecasts, batch = dict(hints.base_forecasts), batch._replace(target=None)
    pretrained = [model for model in state.model.pretrained_models if model.name not in forecasts]
    for model in state.model.base_models:
        if model.name not in forecasts and model not in pretrained:
            features = run_method(model.extract_features, model.select_inputs(batch, window))
            forecasts[model.name] = run_method(
                model.predict, state.params.get(model.name, {}), features
            )
    if pretrained:
        params, lengths = state.params.get("backbone"), hints.context_lengths
        outputs = predict_with_backbone(pretrained, params, batch, lengths)
        forecasts |= zip((model.name for model in pretrained), outputs, strict=True)
    return forecasts


def _build_batch(static: tuple[int, str, LinkConfig], *fields: Any) -> AdjustedBatch:
    horizon, link_name, config = static
    values, observed, center, scale, other_targets, calendar = fields
    values, zero = jnp.asarray(values, jnp.float32), jnp.asarray(-center / scale, jnp.float32)
    clipped = history.clip_outliers(values, observed)
    mean_difference = history.compute_mean_difference(clipped, observed)[:, None]
    link = Link.from_window(link_name, clipped, observed, zero, config)
    if link_name == "difference":
        values, link = clipped, link.replace(unit=mean_difference)
    zeros = jnp.pad(jnp.zeros_like(values), ((0, 0), (0, horizon)))
    return AdjustedBatch(
        *(values, observed, zero, jnp.asarray(scale, jnp.float32), mean_difference),
        future_covariates=zeros[..., None][..., :0],
        past_covariates=values[..., None][..., :0] if other_targets is None else other_targets,
        future_calendar=zeros[:, :horizon, None].repeat(4, -1) if calendar is None else calendar,
        link=link,
        linked_effect=zeros,
        dense_effect=zeros,
        target=zeros[:, :horizon],
    )


def _clip_outliers(_: None, values: Any, observed: Any) -> Any:
    return history.clip_outliers(values, observed)


def _stack_forecasts(
    static: tuple[Any, Any, Any, StackingConfig], weights: Any, forecasts: Any, observed: Any
) -> Any:
    """Reserves weight for the global models, until a window has a few cycles of values."""
    is_global, is_pretrained, seasons, config = static
    steps = int(
        np.clip(config.cold_start_cycles * min(seasons, default=0), *config.cold_start_steps)
    )
    total = config.cold_start_weight * (1 - observed.sum(axis=1) / steps).clip(min=0)
    fractions = np.asarray(is_global, np.float32) / max(sum(is_global), 1)
    combined = combine_forecasts(forecasts, weights, fractions[:, None] * total[None])
    indices = np.flatnonzero(is_pretrained)
    if not (config.adds_disagreement and indices.size and len(forecasts) > 1):
        return combined
    return add_disagreement(combined, [forecasts[i] for i in indices], weights[indices, -1])
