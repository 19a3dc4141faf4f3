"""The kernel between events: the similarity of their texts times that of their contexts."""

import zlib
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import EventKind, Panel
from spectf_jax.models.ensemble.config import EventConfig
from spectf_jax.tables.columns.ids import format_ids
from spectf_jax.text.index import EmbeddedTexts, Similarities


class EventContext(NamedTuple):
    """A hash of each event's series id, its weekday, and its bin of hours."""

    series: Int[np.ndarray, " events"]
    weekday: Int[np.ndarray, " events"]
    hour_bin: Int[np.ndarray, " events"]

    @classmethod
    def from_rows(
        cls, panel: Panel, rows: np.ndarray, by_series: bool, step_days: float, config: EventConfig
    ) -> "EventContext":
        """Returns the context of `rows`. Without `by_series`, all series have the hash 0."""
        series = np.zeros(len(rows), np.int32)
        if by_series:
            keys = zip(*(format_ids(panel.keys[name]) for name in panel.keys), strict=True)
            hashes = [zlib.crc32("\0".join(key).casefold().encode()) >> 1 for key in keys]
            series = np.asarray(hashes, np.int32)[panel.series[rows]]
        hour, weekday = np.round((panel.calendar[rows, :2] + 0.5) * (23, 6)).astype(np.int32).T
        return cls(
            series, weekday * (step_days < 2), hour // config.hours_per_bin * (step_days < 1)
        )

    def select_events(self, index: np.ndarray | slice) -> "EventContext":
        """Returns the events at `index`."""
        return EventContext(*(array[index] for array in self))

    def compute_kernel(
        self, other: "EventContext", config: EventConfig
    ) -> Float[np.ndarray, "events others"]:
        """Returns the similarity of each context to each of `other`."""
        day_types = np.arange(7).clip(min=4)  # Monday to Friday, Saturday, Sunday.
        by_day = 1 - config.day_type_fraction * (day_types[:, None] != day_types)
        by_day -= config.weekday_fraction * (1 - np.eye(7))
        kernel = by_day.astype(np.float32)[self.weekday][:, other.weekday]
        for left, right, fraction in (
            (self.series, other.series, config.series_fraction),
            (self.hour_bin, other.hour_bin, config.hour_fraction),
        ):
            kernel *= np.where(left[:, None] == right, np.float32(1), np.float32(1 - fraction))
        return kernel


def compute_text_kernel(similarities: Similarities, config: EventConfig) -> np.ndarray:
    """Returns a kernel whose constant term gives a new title the mean effect of its status."""
    char_ngrams, word_ngrams, embedding, has_same_status = similarities
    semantic = np.exp(config.embedding_sharpness * (embedding - 1))
    total = 1 + char_ngrams + config.word_weight * word_ngrams + semantic
    return has_same_status * total / (3 + config.word_weight)


def get_event_texts(dataset: Dataset, kind: EventKind) -> EmbeddedTexts:
    """Returns the distinct texts. Holidays are told apart by n-grams, and need no encoder."""
    assert dataset.panel.events is not None
    strings, embeddings = dataset.panel.events.texts, dataset.embeddings
    if embeddings is None or kind == EventKind.HOLIDAY:
        embeddings = np.zeros((len(strings) + 1, 0), np.float32)
    return EmbeddedTexts(strings, embeddings[-1 - len(strings) : -1], embeddings[-1])
