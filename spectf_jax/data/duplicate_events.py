"""Finds events that are listed more than once, so that each counts once."""

import re
import unicodedata

import numpy as np
import pandas as pd

# A hyphen before a digit may be a minus sign, so it is significant.
_PUNCTUATION = re.compile(r"""[.,;:!?'"()\[\]\u2013\u2014\u2018\u2019\u201c\u201d\u3002]|-(?!\d)""")


def normalize_event_text(text: str) -> str:
    """Returns `text` without differences of case, spacing and punctuation."""
    return " ".join(_PUNCTUATION.sub(" ", unicodedata.normalize("NFKC", text).casefold()).split())


def assign_occurrence_ids(
    events: pd.DataFrame, event_indices: np.ndarray, series_indices: np.ndarray
) -> np.ndarray:
    """Returns an id for each pair of an event and a series, which duplicate pairs share.

    Duplicates have the same series, kind and normalized text, and overlapping dates.

    Args:
        events: The events' `text`, `kind`, `first` and `last`, sorted by `first`.
        event_indices: Each pair's index in `events`, in ascending order.
        series_indices: Each pair's series.
    """
    text_codes, texts = pd.factorize(events["text"])
    titles = pd.DataFrame(
        {"text": pd.factorize(texts.map(normalize_event_text))[0][text_codes]}, events.index
    )
    title_ids = titles.groupby(["text", events["kind"]]).ngroup().to_numpy()[event_indices]
    group_ids = series_indices * len(events) + title_ids
    first, last = (events[name].to_numpy(np.int64)[event_indices] for name in ("first", "last"))
    latest_end = pd.Series(last).groupby(group_ids, sort=False).cummax()
    previous_end = latest_end.groupby(group_ids, sort=False).shift(
        fill_value=first.min(initial=0) - 1
    )
    opening_indices = np.where(first > previous_end, np.arange(len(first)), -1)
    return pd.Series(opening_indices).groupby(group_ids, sort=False).cummax().to_numpy()


def merge_duplicate_entries(
    occurrence_ids: np.ndarray, rows: np.ndarray, text_indices: np.ndarray, visible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Selects one entry for each occurrence and row: the one with the most frequent text.

    Args:
        occurrence_ids: Each entry's id from `assign_occurrence_ids`.
        rows: Each entry's panel row.
        text_indices: Each entry's text.
        visible: The first row from which each entry is visible.

    Returns:
        The mask of the selected entries, and `visible` with the earliest row among duplicates.
    """
    keys = pd.Series(occurrence_ids * (rows.max(initial=0) + 1) + rows)
    mask, visible = ~keys.duplicated(keep=False).to_numpy(), visible.copy()
    duplicates = pd.DataFrame(
        {"visible": visible[~mask], "text_count": np.bincount(text_indices)[text_indices[~mask]]},
        keys.index[~mask],
    ).groupby(keys[~mask])
    selected_indices = duplicates["text_count"].idxmax().to_numpy(int)
    mask[selected_indices] = True
    visible[selected_indices] = duplicates["visible"].min()
    return mask, visible
