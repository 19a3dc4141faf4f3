"""The windows on which the ensemble is trained and validated."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from spectf_jax.compilation import run_method
from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import Window, get_window_rows
from spectf_jax.models.batches import map_batches
from spectf_jax.models.ensemble.batching import BatchBuilder
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.model import EnsembleState, apply_transforms
from spectf_jax.training.loop import subsample
from spectf_jax.training.significance import count_independent_windows

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

RowMask = Bool[np.ndarray, " rows"]


class WindowSample:
    """Windows after the transforms, and the values that followed them.

    Attributes:
        builder: Builds the windows.
        cutoffs: Their last past rows.
        actual: The values that followed, in the user's units.
        scored: Which of them are observed and may be read.
        time_indices: The index of each cutoff among the panel's timestamps.
        has_min_history: Whether each window is past its series' cold start.
        effective_sample_size: The number of non-overlapping windows that these are worth.
    """

    def __init__(self, builder: BatchBuilder, cutoffs: np.ndarray, fit_mask: RowMask) -> None:
        panel, model = builder.dataset.panel, builder.model
        self.builder, self.cutoffs, self.time_indices = builder, cutoffs, panel.time_index[cutoffs]
        rows, exists = get_window_rows(panel.series, cutoffs, 1, 1 + model.horizon)
        self.scored = exists & fit_mask[rows] & ~np.isnan(panel.values[rows])
        self.has_min_history = panel.steps[cutoffs] + 1 >= get_min_history(model, panel, fit_mask)
        scored_cutoffs = cutoffs[self.scored.any(axis=1)]
        self.effective_sample_size = count_independent_windows(
            panel.series, scored_cutoffs, model.horizon
        )
        self.actual, self._cache = panel.values[rows], dict[Any, Any]()

    @property
    def target(self) -> Float[np.ndarray, "windows horizon"]:
        """The transformed values that followed, on each window's scale, and 0 where not scored."""
        if "target" not in self._cache:
            self.map_batches(lambda *_: ())
        return np.where(self.scored, self._cache["target"], 0)

    def share_features(self, other: "WindowSample") -> None:
        """Uses the features of `other`, a sample of the same cutoffs, if its inputs are equal."""
        if (
            self.builder.context_key == other.builder.context_key
            and not self.builder.fitted.projection
        ):
            self._cache = other._cache

    def get_features(self, model: Any) -> Any:
        """Returns the result of `model.extract_features` for every window."""
        if model not in self._cache:
            self._cache[model] = self.map_batches(
                lambda window, batch: run_method(
                    model.extract_features, model.select_inputs(batch, window)
                )
            )
        return self._cache[model]

    def map_batches(self, function: Callable[[Window, AdjustedBatch], Any]) -> Any:
        """Returns the concatenated results of `function` on each batch."""
        return self.map_cutoffs(lambda _, window, batch: function(window, batch))

    def map_cutoffs(self, function: Callable[[np.ndarray, Window, AdjustedBatch], Any]) -> Any:
        """Does the same, and also passes the batch's cutoffs without its padding."""
        state = EnsembleState(jax.device_put(self.builder.fitted.params), self.builder.model)

        def run_batch(indices: np.ndarray) -> Any:
            window = self.builder.build_batch(self.cutoffs[indices])
            cutoffs = self.cutoffs[np.unique(indices)]
            target = (self.actual[indices] - window.center[:, None]) / window.spread[:, None]
            batch, _ = apply_transforms(state, window, jax.device_put(target.astype(np.float32)))
            return function(cutoffs, window, batch._replace(target=None)), batch.target

        results, self._cache["target"] = map_batches(run_batch, np.arange(len(self.cutoffs)))
        return results


def find_cutoffs(panel: Panel, mask: RowMask) -> Int[np.ndarray, " windows"]:
    """Returns the observed rows whose next row is observed and under `mask`."""
    observed = ~np.isnan(panel.values)
    return np.flatnonzero(observed[:-1] & (observed & mask & (panel.steps > 0))[1:])


def get_min_history(model: "SpecTFPlus", panel: Panel, mask: RowMask) -> int:
    """Returns the steps after which a window is representative of later ones."""
    config, lengths = model.config.structure, np.bincount(panel.series[mask])
    steps = max([config.min_history_steps, *(config.min_history_cycles * s for s in model.seasons)])
    return int(max(1, min(steps, np.median(lengths[lengths > 0]) // 2)))


def sample_training_cutoffs(model: "SpecTFPlus", panel: Panel, mask: RowMask) -> np.ndarray:
    """Returns evenly spaced windows and, for a global model, some cold starts."""
    config, cutoffs = model.config.structure, find_cutoffs(panel, mask)
    has_history = panel.steps[cutoffs] + 1 >= get_min_history(model, panel, mask)
    count = int(np.clip(config.max_training_targets // model.horizon, *config.training_windows))
    cold_starts = np.random.default_rng(0).permutation(
        cutoffs[~has_history & any(model.cold_start_mask)]
    )
    cold_starts = cold_starts[: min(config.max_cold_start_windows, count // 4)]
    cutoffs = np.sort(np.concatenate([subsample(cutoffs[has_history], count), cold_starts]))
    return cutoffs if cutoffs.size else np.flatnonzero(mask & ~np.isnan(panel.values))[:1]


def sample_validation_cutoffs(model: "SpecTFPlus", panel: Panel, mask: RowMask) -> np.ndarray:
    """Returns as many windows as the backbone's token budget allows."""
    config, cutoffs = model.config.structure, find_cutoffs(panel, mask)
    count = config.validation_windows[1]
    if model.pretrained_models and cutoffs.size:
        ends = np.minimum(cutoffs + model.horizon, len(mask) - 1)
        has_full_horizon = mask[ends] & (panel.series[ends] == panel.series[cutoffs])
        steps = min(int(panel.steps[cutoffs].mean()) + 1, model.lookback)
        rows = (
            1
            + len(model.category_counts)
            + (0 if panel.other_targets is None else panel.other_targets.shape[1])
        )
        tokens = sum(
            x.load_backbone().count_tokens(min(steps, x.context_length), model.horizon)
            for x in model.pretrained_models
        )
        count = int(
            np.clip(config.validation_tokens // (rows * tokens), *config.validation_windows)
        )
        cutoffs = cutoffs[has_full_horizon] if has_full_horizon.sum() >= count else cutoffs
    if len(cutoffs) <= count:
        return cutoffs
    # Stratified sampling, so that the windows do not all fall on one phase of a season.
    indices = (np.arange(count) + np.random.default_rng(0).random(count)) * len(cutoffs) / count
    return np.unique(cutoffs[indices.astype(int)])
