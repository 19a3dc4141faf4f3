"""Builds batches of windows on the host, each window on its own scale."""

import copy
import functools
import zlib
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.data.step_text import StepText, pool_embeddings
from spectf_jax.data.windows import Window, WindowShape, get_window_rows, scale_history
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.model import BatchHints
from spectf_jax.models.interface import FittedModel

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

_MAX_TABLE_STEPS = 1_500_000  # About 130 MB of the backbone's forecasts for one data set.


class BatchBuilder:
    """The windows of a data set. No statistic is shared, so a window is the same in any split.

    Attributes:
        fitted: The model that takes the windows.
        dataset: Their source.
        lookups: The result of each transform's `prepare_lookup`, by name.
    """

    def __init__(self, fitted: FittedModel["SpecTFPlus"], dataset: Dataset) -> None:
        self.fitted = fitted
        self.dataset = dataset
        self._text = pool_embeddings(dataset.panel, None)
        if projection := fitted.projection:
            has_embeddings = dataset.text.vectors.shape[1] > 0
            text = (
                dataset.text
                if has_embeddings
                else self._text._replace(vectors=projection.mean[None])
            )
            self._text = projection(text)
        self.lookups: dict[str, Any] = {}
        for transform in self.model.transforms:
            arrays = fitted.host_state.get(transform.name, {})
            self.lookups[transform.name] = transform.prepare_lookup(arrays, self)

    @property
    def model(self) -> "SpecTFPlus":
        """The structure of `fitted`."""
        return self.fitted.model

    def remove_transform(self, name: str) -> "BatchBuilder":
        """Returns a builder for the model without one transform, which shares the lookups."""
        effects = tuple(x.reference for x in self.model.transforms if x.name != name)
        builder = copy.copy(self)
        builder.fitted = self.fitted.replace(model=self.model.clone(effects=effects))
        vars(builder).pop("context_key", None)
        return builder

    def build_batch(self, cutoffs: np.ndarray) -> Window:
        """Returns the windows whose last past rows are `cutoffs`."""
        panel, shape = self.dataset.panel, self.model.window_shape
        rows, exists = get_window_rows(panel.series, cutoffs, 1 - shape.lookback, 1 + shape.horizon)
        past = np.s_[:, : shape.lookback]
        recent = np.s_[:, -shape.context - shape.horizon : -shape.horizon]
        values, observed, center, scale = scale_history(panel.values[rows[past]], exists[past])

        def gather_covariates(columns: np.ndarray, steps: Any) -> np.ndarray:
            return np.where(exists[steps][..., None], columns[rows[steps]], np.nan).astype(
                np.float32
            )

        window = Window(
            history=values,
            observed=observed,
            calendar=panel.calendar.take(rows[recent], axis=0) * exists[recent][..., None],
            known=gather_covariates(panel.future_covariates, np.s_[:]),
            center=center,
            spread=scale,
            past=gather_covariates(panel.past_covariates, past),
            ahead=panel.calendar.take(rows[:, shape.lookback :], axis=0),
            **gather_text(panel, self._text, cutoffs, shape),
        )
        if panel.other_targets is not None:
            targets = np.moveaxis(panel.other_targets[rows[past]], -1, 0)
            scaled = [scale_history(target, exists[past])[:2] for target in targets]
            window = window._replace(
                siblings=np.stack([np.where(m, x, np.nan) for x, m in scaled], -1)
            )
        for transform in self.model.transforms:
            features = transform.build_features(self.lookups[transform.name], cutoffs, window)
            custom = {name: features.pop(name) for name in features.keys() - set(Window._fields)}
            window = window._replace(custom=(window.custom or {}) | custom or None, **features)
        return window

    @functools.cached_property
    def context_key(self) -> Hashable:
        """Equal for builders of one evaluation whose base models receive the same contexts."""
        model, fitted = self.model, self.fitted
        transforms = [transform for transform in model.transforms if transform.changes_context]
        states = [
            (fitted.params.get("transforms", {}).get(x.name), fitted.host_state.get(x.name))
            for x in transforms
        ]
        checksums = [zlib.crc32(np.asarray(leaf).tobytes()) for leaf in jax.tree.leaves(states)]
        text = self.dataset.text_token if any(x.reads_text for x in transforms) else None
        return model.lookback, model.horizon, model.link, text, *transforms, *checksums

    def build_hints(self, window: Window, cutoffs: np.ndarray) -> BatchHints:
        """Returns the context lengths, 0 after `len(cutoffs)`, and forecasts from the table."""
        positions, forecasts = np.arange(len(window.observed)), {}
        lengths = window.observed.shape[1] - np.argmax(window.observed, axis=1)
        for model in self.model.pretrained_models:
            table = self.dataset.forecast_table.get((model, self.context_key), {})
            if all(cutoff in table for cutoff in cutoffs.tolist()):
                rows = [table[cutoff] for cutoff in cutoffs.take(positions, mode="clip").tolist()]
                forecasts[model.name] = Distribution(*map(np.stack, zip(*rows, strict=True)))
        return BatchHints(lengths * (positions < len(cutoffs)), forecasts)

    def record_forecasts(self, cutoffs: np.ndarray, forecasts: dict[str, Distribution]) -> None:
        """Adds the backbone's forecasts to the data set's table, until that is full."""
        tables = self.dataset.forecast_table
        for model in self.model.pretrained_models:
            if sum(map(len, list(tables.values()))) * self.model.horizon < _MAX_TABLE_STEPS:
                mean, quantiles = jax.device_get(forecasts[model.name])
                key = (model, self.context_key)
                rows = {
                    x: (mean[i].copy(), quantiles[i].copy()) for i, x in enumerate(cutoffs.tolist())
                }
                tables.setdefault(key, {}).update(rows)


def gather_text(
    panel: Panel, text: StepText, cutoffs: np.ndarray, shape: WindowShape
) -> dict[str, Any]:
    """Returns the fields `text` and `notes` of a window, and the late ones for embeddings."""
    rows, exists = get_window_rows(panel.series, cutoffs, 1 - shape.context, 1 + shape.horizon)
    past, late = np.split(text.slots[rows] * exists, [shape.context], axis=1)
    fields = {"text": text.vectors[past], "notes": text.counts[past]}
    if text.vectors.shape[1]:
        # Only `as_of` puts notes after a series' last value.
        late = late * (cutoffs == panel.last_rows[panel.series[cutoffs]])[:, None]
        fields |= {"late_text": text.vectors[late], "late_notes": text.counts[late]}
    return fields
