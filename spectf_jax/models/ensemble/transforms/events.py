"""The effect of listed events, holidays and dates inside notes, on their steps and around them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import EVENT_LEAD, EventKind, Events, Panel
from spectf_jax.data.windows import Window
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.transforms import event_kernel
from spectf_jax.models.ensemble.transforms.base import TargetTransform, TransformState
from spectf_jax.models.ensemble.transforms.event_kernel import EventContext
from spectf_jax.models.ensemble.transforms.event_regression import LAGS, EventRegression
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.text.index import TextIndex, TextMatchConfig
from spectf_jax.text.status import find_cancellations

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.batching import BatchBuilder

_QUERY_CHUNK_SIZE = 2048


class EventEffects(NamedTuple):
    """Events of one kind, each with its effect at `LAGS` and whether it resembles a known text."""

    panel: Panel
    events: Events
    effects: Float[np.ndarray, "entries lags"]
    in_distribution: Bool[np.ndarray, " entries"]

    def find_visible_entries(self, cutoff: int, lookback: int, horizon: int) -> np.ndarray:
        """Returns the entries that `cutoff` may see and that are near enough to have an effect."""
        series, rows = self.panel.series[cutoff], self.events.rows
        bounds = np.array([cutoff - lookback + 1 - EVENT_LEAD, cutoff + horizon + 1 + EVENT_LEAD])
        bounds = bounds.clip(*self.panel.starts[series : series + 2]).astype(rows.dtype)
        entries = np.arange(*np.searchsorted(rows, bounds))
        return entries[self.events.visible[entries] <= cutoff]

    def sum_effects(self, entries: np.ndarray, first_row: int, steps: int) -> np.ndarray:
        """Returns the total effect of `entries` on `steps` rows from `first_row`."""
        indices = (self.events.rows[entries] - first_row)[:, None] + LAGS
        inside = (indices >= 0) & (indices < steps)
        return np.bincount(indices[inside], self.effects[entries][inside], steps).astype(np.float32)

    def get_texts(self, entries: np.ndarray) -> list[str]:
        """Returns the text of each of `entries`."""
        return [self.events.texts[index] for index in self.events.text_index[entries]]


@dataclasses.dataclass(frozen=True)
class EventTransform(TargetTransform):
    """The effect of listed events. Subclasses read the other kinds."""

    horizon: int
    step_days: float
    config: EnsembleConfig

    name = window_field = "events"
    effect_keys = ("weights",)
    reads_text = True
    kind: ClassVar[EventKind] = EventKind.LISTED
    ablation_kind: ClassVar[str] = "event"

    @property
    def match_config(self) -> TextMatchConfig:
        """The rules for matching texts. Names of holidays have no status and no paraphrases."""
        return self.config.text_match if self.reads_text else TextMatchConfig(is_semantic=False)

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether there are events of this kind."""
        return bool(dataset.panel.events and (dataset.panel.events.kind == self.kind).any())

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Fits a kernel ridge regression, whose kernel serves each link."""
        if self.name not in data.cache:
            assert data.dataset.panel.events is not None
            mask = self._select_entries(data.dataset.panel.events)
            data.cache[self.name] = EventRegression(
                data.dataset,
                mask,
                data.segments,
                self.step_days,
                self.config.events,
                self.match_config,
            )
        return data.cache[self.name].fit(data.segments)

    def prepare_lookup(self, arrays: Mapping[str, Any], builder: "BatchBuilder") -> Any:
        """Returns `EventEffects`, or None without events. Each text and context is scored once."""
        panel, config = builder.dataset.panel, self.config.events
        events = panel.events and panel.events.select(self._select_entries(panel.events))
        if events is None:
            return None
        by_series, index = arrays["series"].any(), TextIndex(arrays["index"], self.match_config)
        context = EventContext.from_rows(panel, events.rows, by_series, self.step_days, config)
        keys = pd.DataFrame({"text": events.text_index} | context._asdict())
        groups = keys.groupby(list(keys)).ngroup().to_numpy()
        queries = np.unique(groups, return_index=True)[1]
        texts = event_kernel.get_event_texts(builder.dataset, self.kind)
        training_context = EventContext(*(arrays[name] for name in EventContext._fields))
        effects, masks = [], []
        for chunk in np.array_split(queries, -(-len(queries) // _QUERY_CHUNK_SIZE)):
            text_ids, inverse = np.unique(events.text_index[chunk], return_inverse=True)
            similarities, _ = index.resolve_paraphrases(texts.select_texts(text_ids))
            kernel = event_kernel.compute_text_kernel(similarities, config)[:, arrays["text"]][
                inverse
            ]
            kernel *= context.select_events(chunk).compute_kernel(training_context, config)
            is_known = np.take(index.find_matches(similarities).any(axis=1), inverse)
            masks.append(is_known | (self.kind == EventKind.HOLIDAY))
            effects.append(kernel @ arrays["weights"] * masks[-1][:, None])
        lookup = EventEffects(panel, events, np.vstack(effects)[groups], np.hstack(masks)[groups])
        if self.match_config.is_semantic:
            # The offset applies from the cutoff at which the cancellation becomes visible.
            entries, cancelled = find_cancellations(events)
            lookup.effects[entries], lookup.in_distribution[entries] = 0, True
            np.subtract.at(lookup.effects, entries, lookup.effects[cancelled])
        return lookup

    def build_features(self, lookup: Any, cutoffs: np.ndarray, window: Window) -> dict[str, Any]:
        """Returns the total effect on each step of the events that each cutoff may see."""
        lookback = window.history.shape[1]
        totals = np.zeros((len(cutoffs), lookback + self.horizon), np.float32)
        for total, cutoff in zip(totals, cutoffs if lookup else (), strict=False):
            entries = lookup.find_visible_entries(cutoff, lookback, self.horizon)
            total += lookup.sum_effects(entries, cutoff - lookback + 1, len(total))
        return {self.name: totals}

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Yields each event's effect on the horizon."""
        for entry in lookup.find_visible_entries(cutoff, 0, self.horizon) if lookup else ():
            effect = lookup.sum_effects(np.array([entry]), cutoff + 1, self.horizon)
            if effect.any():
                (text,), edit = (
                    lookup.get_texts([entry]),
                    (self.name, np.s_[-self.horizon :], effect),
                )
                yield Ablation(cutoff, self.ablation_kind, text, [edit], lookup.events.rows[entry])

    def check_texts(self, lookup: Any, cutoffs: np.ndarray) -> Iterable[tuple[str, bool]]:
        """Yields the events near each horizon that resemble no training text."""
        for cutoff in cutoffs if lookup and not lookup.in_distribution.all() else ():
            entries = lookup.find_visible_entries(cutoff, 0, self.horizon)
            yield from (
                (x, False) for x in lookup.get_texts(entries[~lookup.in_distribution[entries]])
            )

    def _select_entries(self, events: Events) -> Bool[np.ndarray, " entries"]:
        return events.kind == self.kind


@dataclasses.dataclass(frozen=True)
class HolidayTransform(EventTransform):
    """The effect of public holidays."""

    name = window_field = "holidays"
    reads_text = False
    kind = EventKind.HOLIDAY
    ablation_kind = "holiday"


@dataclasses.dataclass(frozen=True)
class MentionTransform(EventTransform):
    """The effect of future dates inside notes."""

    name = window_field = "mentions"
    evidence = "inferred"
    kind = EventKind.MENTIONED
    ablation_kind = "notes"

    def _select_entries(self, events: Events) -> Bool[np.ndarray, " entries"]:
        """Excludes near dates: a past day would have many such mentions, and a future day few."""
        lead_days = (events.rows - events.visible) * self.step_days
        return (events.kind == self.kind) & (lead_days >= self.config.events.min_mention_days)
