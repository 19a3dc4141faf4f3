"""Mean-pools the note embeddings of each row, and projects them onto principal components."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int

from spectf_jax.data.panel import Panel

NO_TEXT = "No information available"
_MAX_PROJECTION_SAMPLES = 8192


class StepText(NamedTuple):
    """The pooled note embeddings of a panel. Rows with the same notes share a slot.

    Attributes:
        vectors: The mean embedding of each slot. Slot 0 has no notes, and embeds `NO_TEXT`.
        counts: The note count of each slot.
        slots: The slot of each row.
    """

    vectors: Float[np.ndarray, "slots embed"]
    counts: Float[np.ndarray, " slots"]
    slots: Int[np.ndarray, " rows"]


def list_texts(panel: Panel) -> list[str]:
    """Returns the notes' texts, then the events', then `NO_TEXT`."""
    return [
        *(text for source in (panel.notes, panel.events) if source for text in source.texts),
        NO_TEXT,
    ]


def pool_embeddings(
    panel: Panel,
    embeddings: Float[np.ndarray, "texts embed"] | None,
    text_mask: Bool[np.ndarray, " note_texts"] | None = None,
) -> StepText:
    """Returns the mean embedding of each row's notes, of those in `text_mask` if it is set.

    If `embeddings` is None, the vectors have dimension 0.
    """
    if embeddings is None:
        embeddings = np.zeros((1, 0), np.float32)
    if panel.notes is None or not embeddings.size:
        empty_slots = np.zeros(len(panel.values), np.int32)
        return StepText(embeddings[-1:], np.zeros(1, np.float32), empty_slots)
    notes = panel.notes
    radix = len(notes.text_index) + 1
    starts, stops = notes.spans.astype(np.int64).transpose(2, 0, 1)
    span_indices, spans = pd.factorize(
        np.append(0, (starts * radix + stops) * (stops > starts)), sort=True
    )
    starts, stops = np.divmod(spans, radix)
    offsets = np.concatenate([[0], np.cumsum(stops - starts)])
    note_indices = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)
    text_indices = notes.text_index[note_indices]
    weights = (
        np.ones(len(text_indices), np.float32)
        if text_mask is None
        else np.float32(text_mask[text_indices])
    )
    text_incidence = scipy.sparse.csr_array(
        (weights, text_indices, offsets), (len(spans), len(embeddings))
    )
    sums, sizes = text_incidence @ embeddings, text_incidence.sum(axis=1)

    series_spans, shared_spans = span_indices[1:].reshape(-1, 2).T
    slots, pairs = pd.factorize(np.append(0, series_spans * len(spans) + shared_spans), sort=True)
    series_spans, shared_spans = np.divmod(pairs, len(spans))
    counts = sizes[series_spans] + sizes[shared_spans]
    vectors = (sums[series_spans] + sums[shared_spans]) / counts.clip(min=1)[:, None]
    vectors[0] = embeddings[-1]
    return StepText(vectors, counts, slots[1:].astype(np.int32))


class Projection(NamedTuple):
    """A whitening PCA of embeddings.

    Raw GPT-2 embeddings are nearly parallel; the projection separates dissimilar notes.
    """

    mean: Float[np.ndarray, " encoder_dim"]
    matrix: Float[np.ndarray, "encoder_dim features"]

    @classmethod
    def fit(
        cls, text: StepText, mask: Bool[np.ndarray, " rows"], feature_count: int
    ) -> "Projection":
        """Fits to the notes of the rows in `mask`. Features beyond their rank are zero."""
        slots = text.slots[mask & (text.slots > 0)]
        slots = slots[:: 1 + len(slots) // _MAX_PROJECTION_SAMPLES]
        embedding_dim = text.vectors.shape[1]
        mean, matrix = np.zeros(embedding_dim), np.zeros((embedding_dim, feature_count))
        if slots.size:
            unique_slots, counts = np.unique(slots, return_counts=True)
            vectors, weights = text.vectors[unique_slots].astype(np.float64), counts / len(slots)
            mean = weights @ vectors
            # Unscaled, a few large coordinates of GPT-2 would dominate the components.
            std = np.sqrt(weights @ (vectors - mean) ** 2) + 1e-6 * np.abs(vectors).max()
            vectors = (vectors - mean) / std
            variances, axes = np.linalg.eigh(vectors.T * weights @ vectors)
            components = np.flatnonzero(variances > 1e-3)[::-1][:feature_count]
            axes = axes[:, components] * np.sign(axes[:, components].sum(axis=0))
            matrix[:, : len(components)] = axes / np.sqrt(variances[components]) / std[:, None]
        return cls(mean.astype(np.float32), matrix.astype(np.float32))

    def __call__(self, text: StepText) -> StepText:
        """Returns `text` with projected vectors. A slot with no notes gets zeros."""
        vectors = (text.vectors - self.mean) @ self.matrix
        return text._replace(vectors=vectors * (text.counts > 0)[:, None])
