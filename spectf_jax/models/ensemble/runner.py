"""Runs a fitted ensemble on the windows of a data set, from the host."""

from typing import Any

import numpy as np

from spectf_jax.data.windows import Window
from spectf_jax.models import history
from spectf_jax.models.ablation import Ablation, apply_ablations, list_note_ablations
from spectf_jax.models.batches import map_batches
from spectf_jax.models.distribution import LEVELS, Distribution
from spectf_jax.models.ensemble.batching import BatchBuilder
from spectf_jax.models.ensemble.explanation import build_output
from spectf_jax.models.ensemble.model import (
    EnsembleState,
    apply_transforms,
    invert_transforms,
    predict_batch,
)
from spectf_jax.models.interface import Output


class EnsembleRunner(BatchBuilder):
    """The `BatchRunner` of SpecTF+."""

    def run_batch(
        self, params: Any, window: Window, cutoffs: np.ndarray, is_edited: bool, with_spectra: bool
    ) -> Output:
        """Runs `predict_batch`. The table of the backbone's forecasts serves unedited windows."""
        state, hints = EnsembleState(params, self.model), self.build_hints(window, cutoffs)
        output = predict_batch(
            state, window, hints._replace(base_forecasts={}) if is_edited else hints
        )
        if not is_edited:
            self.record_forecasts(cutoffs, output.base_forecasts)
        return build_output(state, window, output, with_spectra=with_spectra)

    def list_ablations(self, cutoff: int) -> list[Ablation]:
        """Returns the causes that may move the forecast from `cutoff`."""
        window, model, lookups = self.build_batch(np.array([cutoff])), self.model, self.lookups
        ablations = [
            a for x in model.transforms for a in x.list_ablations(lookups[x.name], cutoff, window)
        ]
        if "notes" not in model.effects:  # A base model may still read the notes.
            lag_count, projection = model.config.text_lags.lag_count, self.fitted.projection
            ablations += list_note_ablations(self.dataset, cutoff, window, lag_count, projection)
        return ablations

    def rank_ablations(self, ablations: list[Ablation]) -> list[Ablation]:
        """Sorts the ablations of one cutoff by their effect on a forecast of the recent level."""
        state = EnsembleState(self.fitted.params, self.model)
        variants = [ablations[0]._replace(edits=[]), *ablations]

        def predict_level(indices: np.ndarray) -> Any:
            window = self.build_batch(np.full(len(indices), ablations[0].cutoff))
            apply_ablations(window, [variants[index] for index in indices])
            batch, effects = apply_transforms(state, window)
            level = history.compute_masked_mean(
                batch.values, history.compute_recency_weights(batch.observed, 4)
            )
            quantiles = np.zeros((1, batch.horizon, len(LEVELS)), np.float32) + level[:, None, None]
            return invert_transforms(effects, batch, Distribution.from_quantiles(quantiles)).mean

        means = map_batches(predict_level, np.arange(len(variants)))
        return [
            ablations[i]
            for i in np.argsort(-np.abs(means[1:] - means[0]).max(axis=1), kind="stable")
        ]

    def find_unused_texts(self, cutoffs: np.ndarray) -> list[str]:
        """Returns the texts near `cutoffs` that resemble no training text of any transform."""
        checks = [
            c for x in self.model.transforms for c in x.check_texts(self.lookups[x.name], cutoffs)
        ]
        return sorted({text for text, _ in checks} - {text for text, is_used in checks if is_used})
