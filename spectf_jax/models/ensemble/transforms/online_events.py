"""Learns from the events that have passed since the fit, within each window and with no refit.

The residuals of the fitted effects on a series' new events are regressed on the event kernel.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from spectf_jax.data.windows import Window
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.ensemble.link import remove_trend_and_seasonality
from spectf_jax.models.ensemble.model import EnsembleState, apply_transforms
from spectf_jax.models.ensemble.transforms import event_kernel
from spectf_jax.models.ensemble.transforms.base import TransformState
from spectf_jax.models.ensemble.transforms.events import EventEffects, EventTransform
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.kernel_ridge import KernelRidge
from spectf_jax.models.ensemble.transforms.selection import estimate_shrinkage
from spectf_jax.tables.time.zones import to_microseconds
from spectf_jax.text.index import TextIndex, TextVectors

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.batching import BatchBuilder


class _NewEvents(NamedTuple):
    """`text_ids` has each entry's index in `vectors`, or -1 if it was in the fit's period."""

    builder: "BatchBuilder"  # Of windows without this transform.
    fitted: EventEffects
    text_ids: Int[np.ndarray, " entries"]
    vectors: TextVectors
    text_index: TextIndex


@dataclasses.dataclass(frozen=True)
class OnlineEventUpdate(EventTransform):
    """Adds to the features of `EventTransform`, which then applies them."""

    name = "new_events"
    uses_link = False
    evidence = None

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Records the time of the last row of the final fit, if that has an effect of events."""
        if not (data.is_refit and EventTransform.name in data.states):
            return None
        times = to_microseconds(data.dataset.panel.times[data.fit_mask])
        return TransformState(arrays={"until": np.array(times.max())})

    def prepare_lookup(self, arrays: Mapping[str, Any], builder: "BatchBuilder") -> Any:
        """Returns the new events, or None if too few have passed in every series."""
        fitted, dataset = builder.lookups[EventTransform.name], builder.dataset
        if fitted is None:
            return None
        rows, panel = fitted.events.rows, dataset.panel
        is_new = to_microseconds(panel.times.iloc[rows]) > arrays["until"]
        counts = np.bincount(
            panel.series[rows[is_new & ~np.isnan(panel.values[rows])]], minlength=1
        )
        if counts.max() < self.config.events.online_min_steps:
            return None
        text_ids = np.full(len(rows), -1)
        unique_ids, text_ids[is_new] = np.unique(
            fitted.events.text_index[is_new], return_inverse=True
        )
        index = TextIndex(
            builder.fitted.host_state[EventTransform.name]["index"], self.match_config
        )
        texts = event_kernel.get_event_texts(dataset, self.kind).select_texts(unique_ids)
        builder = builder.remove_transform(self.name)
        return _NewEvents(builder, fitted, text_ids, index.vectorize_texts(texts), index)

    def build_features(self, lookup: Any, cutoffs: np.ndarray, window: Window) -> dict[str, Any]:
        """Returns the fitted effects plus the updates."""
        if lookup is None:
            return {}
        totals, lookback = np.array(window.events), window.history.shape[1]
        updates = self._compute_updates(lookup, cutoffs, window)
        for total, cutoff in zip(totals, cutoffs.tolist(), strict=True):
            entries, effects = updates[cutoff]
            np.add.at(total, lookup.fitted.events.rows[entries] - cutoff + lookback - 1, effects)
        return {"events": totals}

    def select_features(self, window: Window) -> None:
        """Returns None: there is no separate pure stage."""

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Yields the update of each event in the horizon."""
        for entry, effect in self._list_updates(lookup, cutoff):
            if (row := lookup.fitted.events.rows[entry]) > cutoff:
                edit = ("events", row - cutoff - 1 - self.horizon, effect)
                yield Ablation(cutoff, "event", lookup.fitted.get_texts([entry])[0], [edit], row)

    def check_texts(self, lookup: Any, cutoffs: np.ndarray) -> Iterable[tuple[str, bool]]:
        """Yields the events that the updates use although the fit did not know them."""
        for cutoff in cutoffs.tolist() if lookup else ():
            entries = lookup.fitted.find_visible_entries(cutoff, 0, self.horizon)
            if not lookup.fitted.in_distribution[entries].all():
                entries = [entry for entry, _ in self._list_updates(lookup, cutoff)]
                yield from ((text, True) for text in lookup.fitted.get_texts(entries))

    def _list_updates(self, lookup: _NewEvents | None, cutoff: int) -> list[tuple[int, float]]:
        if lookup is None:
            return []
        window = lookup.builder.build_batch(cutoffs := np.array([cutoff]))
        return list(zip(*self._compute_updates(lookup, cutoffs, window)[cutoff], strict=True))

    def _compute_updates(
        self, lookup: _NewEvents, cutoffs: np.ndarray, window: Window
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Returns some entries and the update of each, by cutoff."""
        model, params = lookup.builder.model, lookup.builder.fitted.params
        batch = jax.device_get(apply_transforms(EnsembleState(params, model), window)[0])
        values = batch.link.linearize_values(batch.values, batch.observed)
        residuals = remove_trend_and_seasonality(
            values, batch.observed, model.seasons, model.config.link
        )
        by_cutoff = dict(zip(cutoffs.tolist(), residuals, strict=True))
        return {cutoff: self._fit_update(lookup, cutoff, x) for cutoff, x in by_cutoff.items()}

    def _fit_update(
        self, lookup: _NewEvents, cutoff: int, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        config, fitted = self.config.events, lookup.fitted
        entries = fitted.find_visible_entries(cutoff, len(residuals), self.horizon)
        entries = entries[lookup.text_ids[entries] >= 0]
        leads, no_update = fitted.events.rows[entries] - cutoff, (entries[:0], np.zeros(0))
        is_past = (
            (leads <= 0)
            & (leads > -len(residuals))
            & ~np.isnan(fitted.panel.values[cutoff + leads])
        )
        past = entries[is_past][-config.online_max_events :]
        if len(past) < config.online_min_steps:
            return no_update
        entries, kernel = self._build_kernel(
            lookup, past, entries[(leads > 0) & (leads <= self.horizon)]
        )
        rows, inverse = np.unique(
            fitted.events.rows[entries[: kernel.shape[1]]], return_inverse=True
        )
        if len(rows) < config.online_min_steps:
            return no_update
        incidence = np.eye(len(rows), dtype=np.float32)[inverse]  # A step sums its events.
        kernel, blocks = kernel @ incidence, (cutoff - rows) // self.horizon
        step_kernel, target = incidence.T @ kernel[: len(incidence)], residuals[rows - cutoff - 1]
        ridge = KernelRidge(
            step_kernel, np.ones(len(rows)), blocks % config.fold_count, config.l2_penalties
        )
        weights, held_out = ridge.cross_validate(target)
        shrinkage = estimate_shrinkage(held_out, target, blocks, config.event_min_t)
        return entries, kernel @ weights * shrinkage

    def _build_kernel(
        self, lookup: _NewEvents, past: np.ndarray, future: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the usable entries, past ones first, and their kernel with the past ones.

        A text that the fit did not know is usable once a similar one has passed on another step.
        """
        entries, count, config = np.concatenate([past, future]), len(past), self.config.events
        panel, rows = lookup.fitted.panel, lookup.fitted.events.rows[entries]
        similarities = lookup.vectors.compare_texts(lookup.text_ids[entries], lookup.text_ids[past])
        repeats = lookup.text_index.find_matches(similarities) & (rows[:, None] != rows[:count])
        mask = lookup.fitted.in_distribution[entries] | repeats.any(axis=1)
        mask[:count] |= repeats.any(axis=0)
        context = event_kernel.EventContext.from_rows(panel, rows, False, self.step_days, config)
        kernel = event_kernel.compute_text_kernel(similarities, config)
        kernel *= context.compute_kernel(context.select_events(np.s_[:count]), config)
        return entries[mask], kernel[mask][:, mask[:count]]
