"""Fits the transforms in order, each on the residuals of those before it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.step_text import Projection
from spectf_jax.models.ensemble.transforms.base import TargetTransform, TransformState
from spectf_jax.models.ensemble.transforms.segments import Segments
from spectf_jax.models.interface import FittedModel

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus


@dataclasses.dataclass
class TrainingData:
    """The argument of `TargetTransform.fit_state`.

    Attributes:
        dataset: The series and their text. Only the values under `fit_mask` may be read.
        fit_mask: The rows to fit on.
        is_refit: Whether those include the validation rows.
        fitted: The model with the transforms that have been fitted so far.
        segments: The rows of `fit_mask`, without the effects of those transforms.
        states: Their states, by name.
        cache: Keeps a transform's work from one link to the next.
    """

    dataset: Dataset
    fit_mask: Bool[np.ndarray, " rows"]
    is_refit: bool
    fitted: FittedModel["SpecTFPlus"]
    segments: Segments
    states: dict[str, TransformState]
    cache: dict[str, Any]

    @functools.cached_property
    def projection(self) -> Projection | None:
        """The principal components of the notes' embeddings, or None without notes."""
        text, config = self.dataset.text, self.fitted.model.config.text_lags
        has_notes = text.slots[self.fit_mask].any()
        return Projection.fit(text, self.fit_mask, config.component_count) if has_notes else None

    def add_transform(self, transform: TargetTransform, shrinkage: float) -> None:
        """Fits `transform`, scales its effect by `shrinkage`, and adds it to `fitted`."""
        state = transform.fit_state(self)
        if state is None:
            return
        params, arrays = (
            {
                k: x * np.float32(shrinkage) if k in transform.effect_keys else x
                for k, x in d.items()
            }
            for d in state[:2]
        )
        if state.effect is not None:
            effect = state.effect * (shrinkage if transform.effect_keys else 1)
            state = state._replace(effect=effect)
            self.segments = self.segments.remove_effect(effect)
        self.states[transform.name], fitted = state, self.fitted
        self.fitted = fitted.replace(
            model=fitted.model.clone(effects=(*fitted.model.effects, transform.reference)),
            params={"transforms": fitted.params["transforms"] | {transform.name: params}},
            host_state={**fitted.host_state, transform.name: arrays},
            projection=self.projection if transform.reads_embeddings else fitted.projection,
        )


def fit_transforms(
    model: "SpecTFPlus",
    dataset: Dataset,
    fit_mask: Bool[np.ndarray, " rows"],
    links: tuple[str, ...],
    shrinkages: Mapping[str, float],
    *,
    is_refit: bool,
) -> FittedModel["SpecTFPlus"]:
    """Returns `model` with fitted transforms, under the link that leaves the smallest residuals.

    A transform with a shrinkage of 0 is skipped. One with no shrinkage keeps its whole effect.
    """
    transforms = [x for x in model.transforms if shrinkages.get(x.name, 1)]
    cache: dict[str, Any] = {}
    candidates = []
    for link in links:
        fitted = FittedModel(
            model.clone(effects=(), link=link), {"transforms": {}}, dataset.scaling
        )
        segments = Segments.from_panel(dataset.panel, fit_mask, fitted.model)
        candidates.append(
            data := TrainingData(dataset, fit_mask, is_refit, fitted, segments, {}, cache)
        )
        for transform in transforms:
            if transform.uses_link:
                data.add_transform(transform, shrinkages.get(transform.name, 1))
        has_effect = any(state.effect is not None for state in data.states.values())
        if not (has_effect and segments.is_logarithmic.any()):
            break
    if len(candidates) > 1:
        data = min(candidates, key=lambda candidate: candidate.segments.relative_error)
    for transform in transforms:
        if not transform.uses_link:
            data.add_transform(transform, shrinkages.get(transform.name, 1))
    if any(base_model.reads_embeddings for base_model in model.base_models):
        return data.fitted.replace(projection=data.projection)
    return data.fitted
