"""Describes a fit in words, and a forecast in the paper's terms: spectra and attention."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from spectf_jax.compilation import run_stage
from spectf_jax.data.windows import Window
from spectf_jax.models import history
from spectf_jax.models.ensemble.base_models.spectral_fusion import SpectralFusionModel
from spectf_jax.models.ensemble.model import EnsembleOutput, EnsembleState
from spectf_jax.models.ensemble.transforms.lag_filter import LagFilter
from spectf_jax.models.ensemble.transforms.text_lags import TextLagTransform
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import layers

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus


def describe_fit(model: "SpecTFPlus", params: Any, covariate_names: tuple[str, ...]) -> str:
    """Returns sentences on the base models' weights and on the accepted and rejected effects."""
    seasons = " and ".join(f"{season:.4g}" for season in model.seasons)
    cycles = f", and looks for cycles of {seasons} steps" if seasons else ""
    sentences = [f"SpecTF+ reads up to {model.lookback} past steps{cycles}."]
    if len(model.base_models) > 1:
        pairs = zip(model.base_models, np.asarray(params["weights"])[:, :2].mean(1), strict=True)
        weights = ", ".join(f"{base_model.name} {weight:.0%}" for base_model, weight in pairs)
        sentences.append(f"Its members' weights are: {weights}.")
    if "weekdays" in model.effects:
        sentences.append("The days of the week differ, and are expected to again.")
    if "dates" in model.effects:
        sentences.append("Some days stood out in past years, and are expected to again.")
    if "month_days" in model.effects:
        sentences.append("Some days stand out in every month, and are expected to again.")
    subjects = {"holidays": "The holidays", "events": "The events", "notes": "The notes"}
    subjects["inputs"] = f"The known inputs ({', '.join(covariate_names)})"
    for name in (name for name in subjects if name in model.candidate_effects):
        if model.uses_text(params) if name == "notes" else name in model.effects:
            sentences.append(f"{subjects[name]} have an effect and are used.")
        elif name == "inputs" and model.pretrained_models:
            sentences.append(f"{subjects[name]} showed no effect, but the members still see them.")
        else:
            sentences.append(f"{subjects[name]} showed no effect, so they are left out.")
    custom = [effect.name for effect in model.effects if not isinstance(effect, str)]
    return " ".join([*sentences, *(f"The transform {name} is used." for name in custom)])


def build_output(
    state: EnsembleState, window: Window, output: EnsembleOutput, *, with_spectra: bool
) -> Output:
    """Returns `output` in the form that all models share."""
    spectra = (
        run_stage(_compute_spectra, state.model, state.params, window, output)
        if with_spectra
        else {}
    )
    return Output(
        output.forecast.mean, quantiles=output.forecast.quantiles, is_zero=output.is_zero, **spectra
    )


def _compute_spectra(
    model: "SpecTFPlus", params: Any, window: Window, output: EnsembleOutput
) -> dict[str, Any]:
    """Returns `attention`, and the spectra of the last steps and the forecast."""
    lag_count, batch, attention = model.config.text_lags.lag_count, output.batch, None
    before, after = (
        jnp.concatenate(
            [history.fill_forward(past, window.observed)[:, -lag_count:], future.mean], 1
        )
        for past, future in ((batch.values, output.combined), (window.history, output.forecast))
    )
    if SpectralFusionModel.name in model.members:
        fusion = SpectralFusionModel.from_model(model)
        features = fusion.extract_features(fusion.select_inputs(batch, window))
        attention = fusion.compute_attention(params[fusion.name], features)
    if attention is None and TextLagTransform.name in model.effects:
        # Each step's fraction of the notes' effect at each frequency.
        features = TextLagTransform(model.config).sum_notes(
            ((window.text, window.notes), None), window.observed
        )
        single = jnp.einsum(
            "st,btf->bstf", np.eye(lag_count, dtype=np.float32), features[:, -lag_count:]
        )
        lag_filter = LagFilter.from_params(params["transforms"][TextLagTransform.name], lag_count)
        effects = lag_filter.compute_effect(single, before.shape[1])
        amplitudes = jnp.abs(layers.rfft(effects)).swapaxes(1, 2)
        amplitudes *= (window.notes[:, None, -lag_count:] > 0).astype(amplitudes.dtype)
        attention = amplitudes / (amplitudes.sum(-1, keepdims=True) + 1e-12)
    level = before.mean(axis=1, keepdims=True)
    before, after = (layers.rfft(x - level)[..., None] for x in (before, after))
    return {"attention": attention, "before": before, "after": after}
