"""Fits SpecTF+ on the training rows, validates it, and refits it on both."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Split
from spectf_jax.errors import InputError
from spectf_jax.models.ensemble import validation
from spectf_jax.models.ensemble.base_models.statistical import StatisticalModel
from spectf_jax.models.ensemble.batching import BatchBuilder
from spectf_jax.models.ensemble.sampling import (
    WindowSample,
    sample_training_cutoffs,
    sample_validation_cutoffs,
)
from spectf_jax.models.ensemble.structure import infer_model_config
from spectf_jax.models.ensemble.transforms.fitting import fit_transforms
from spectf_jax.models.interface import FitResult, FittedModel
from spectf_jax.training.loop import TrainConfig

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

_LINKS = ("multiply", "add")


def fit_ensemble(
    model: "SpecTFPlus", dataset: Dataset, config: TrainConfig, seed: int
) -> FitResult:
    """Returns the fit. The validation rows decide the weights, shrinkages and calibration."""
    panel, observed = dataset.panel, ~np.isnan(dataset.panel.values)
    training_mask, history_mask = dataset.splits == Split.TRAIN, dataset.splits != Split.TEST
    if not (history_mask & observed).any():
        raise InputError("The series is too short: it has no values to train on.")
    training_mask = training_mask if (training_mask & observed).any() else history_mask
    model = infer_model_config(model, dataset, training_mask, history_mask)
    cutoffs = sample_training_cutoffs(model, panel, history_mask)
    validation_cutoffs = sample_validation_cutoffs(model, panel, history_mask & ~training_mask)

    shrinkages: dict[str, float] = {}
    while True:  # A rejected transform that changed the contexts invalidates the base models.
        rejected = {name: 0.0 for name, shrinkage in shrinkages.items() if not shrinkage}
        held_out = fit_transforms(model, dataset, training_mask, _LINKS, rejected, is_refit=False)
        sample = WindowSample(BatchBuilder(held_out, dataset), cutoffs, training_mask)
        held_out = fit_base_models(sample, config, seed)
        result = validation.validate_ensemble(held_out, dataset, validation_cutoffs, history_mask)
        shrinkages = validation.assess_absent_transforms(model) | result.shrinkages | rejected
        if all(shrinkages[x.name] or not x.changes_context for x in held_out.model.transforms):
            break

    held_out = result.fitted
    has_link = any(x.uses_link and x.evidence for x in held_out.model.transforms)
    links = (held_out.model.link,) if has_link else _LINKS
    model = model.clone(members=held_out.model.members)
    final = fit_transforms(model, dataset, history_mask, links, shrinkages, is_refit=True)
    final_sample = WindowSample(BatchBuilder(final, dataset), cutoffs, history_mask)
    final_sample.share_features(sample)
    final = fit_base_models(final_sample, config, seed)
    params = final.params | {name: held_out.params[name] for name in ("weights", "calibration")}
    return FitResult(final.replace(params=params), held_out, validation_cutoffs, result.forecast)


def fit_base_models(
    sample: WindowSample, config: TrainConfig, seed: int
) -> FittedModel["SpecTFPlus"]:
    """Returns the sample's model with fitted base models, less those with too little data."""
    fitted = sample.builder.fitted
    results: list[Any] = [(x, x.fit(sample, config, seed)) for x in fitted.model.base_models]
    results = [(base_model, params) for base_model, params in results if params is not None]
    replaced = {name for base_model, _ in results for name in base_model.replaces}
    results = [result for result in results if result[0].name not in replaced]
    if not results:
        fallback = StatisticalModel.from_model(fitted.model)
        results = [(fallback, fallback.fit(sample, config, seed))]
    return fitted.replace(
        model=fitted.model.clone(members=tuple(base_model.reference for base_model, _ in results)),
        params=fitted.params | {x.name: jax.device_get(params) for x, params in results if params},
    )
