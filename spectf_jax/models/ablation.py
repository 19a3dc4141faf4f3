"""Leave-one-out ablations: edits that remove one cause from a window."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.step_text import Projection, StepText
from spectf_jax.data.windows import Window

_MAX_NOTES = 256


class Ablation(NamedTuple):
    """One cause that may move a forecast.

    Attributes:
        cutoff: The window's last past row.
        kind: `input`, `event`, `holiday`, `date`, `notes`, or the name of a custom transform.
        name: Its text, or the column index of a covariate.
        edits: For each, a field of `Window` or a key of `Window.custom`, an index into one
            window's array, and the amount to subtract there.
        row: The row that a note is on, or that an event is about.
    """

    cutoff: int
    kind: str
    name: str | int
    edits: list[tuple[str, Any, Any]]
    row: int = -1


def apply_ablations(window: Window, ablations: Sequence[Ablation]) -> None:
    """Edits each window of a batch of NumPy arrays in place, by its item of `ablations`."""
    arrays = window._asdict() | (window.custom or {})
    for position, ablation in enumerate(ablations):
        for field, index, amount in ablation.edits:
            arrays[field][position][index] -= amount


def list_note_ablations(
    dataset: Dataset,
    cutoff: int,
    window: Window,
    lag_count: int,
    projection: Projection | None,
    text_mask: np.ndarray | None = None,
) -> Iterator[Ablation]:
    """Yields the notes that are pooled in `window`, the batch of `cutoff` alone, latest first.

    Args:
        dataset: Has the notes and their embeddings.
        cutoff: The last past row. Notes after it count if the window has late notes.
        window: Its `text` and `notes` are edited.
        lag_count: The number of past steps to cover.
        projection: Was applied to the window's embeddings.
        text_mask: The distinct texts that the window contains, by default all.
    """
    notes, embeddings = dataset.panel.notes, dataset.embeddings
    if notes is None or embeddings is None or not window.text.size:
        return
    first = cutoff - min(lag_count - 1, window.notes.shape[1] - 1, dataset.panel.steps[cutoff])
    last = cutoff + (0 if window.late_notes is None else window.late_notes.shape[1])
    pairs = [(row, note) for row in range(first, last + 1) for note in notes.get_indices(row)]
    for row, note in pairs[: -_MAX_NOTES - 1 : -1]:
        text_ids = notes.text_index[[other for other in notes.get_indices(row) if other != note]]
        text_ids = text_ids if text_mask is None else text_ids[text_mask[text_ids]]
        vector = embeddings[text_ids].mean(axis=0) if text_ids.size else embeddings[-1]
        pooled = StepText(vector[None], np.full(1, len(text_ids), np.float32), np.zeros(1, int))
        pooled = projection(pooled) if projection else pooled
        step, prefix = row - cutoff - 1, "late_" * (row > cutoff)
        if getattr(window, f"{prefix}notes")[0, step] > len(text_ids):
            edits = [
                (field, step, getattr(window, field)[0, step] - values[0])
                for field, values in (
                    (f"{prefix}text", pooled.vectors),
                    (f"{prefix}notes", pooled.counts),
                )
            ]
            yield Ablation(cutoff, "notes", notes.texts[notes.text_index[note]], edits, row)
