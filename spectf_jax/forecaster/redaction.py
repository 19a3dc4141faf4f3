"""Replaces the text of a model's stored events by its features, and reads such events."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from spectf_jax.data.duplicate_events import normalize_event_text
from spectf_jax.data.panel import Panel
from spectf_jax.data.parsed_table import ParsedTable
from spectf_jax.text.encoder import EncoderConfig, embed
from spectf_jax.text.ngrams import EXTRACTORS, hash_strings
from spectf_jax.text.redacted import RedactedText
from spectf_jax.text.status import extract_status_features


def redact_events(events: ParsedTable, encoder: EncoderConfig) -> ParsedTable:
    """Returns `events` with a `RedactedText` in place of each text."""
    if list_redacted_texts([events]):
        return events
    texts = pd.Series(sorted(set(events.rows["text"])), dtype=object)
    # Spellings of one title get labels that differ only in punctuation, so they stay duplicates.
    titles = texts.groupby(texts.map(normalize_event_text), sort=False)
    labels = [
        f"Stored event {number + 1}{'.' * spelling_index}"
        for number, spelling_index in zip(titles.ngroup(), titles.cumcount(), strict=True)
    ]
    embeddings = embed(list(texts), encoder)
    redacted = {
        text: RedactedText.from_features(
            label,
            {name: hash_strings(extract(text)) for name, extract in EXTRACTORS.items()}
            | dict(extract_status_features(text))
            | {"embedding": embedding},
        )
        for text, label, embedding in zip(texts, labels, embeddings, strict=True)
    }
    return _replace_texts(events, [redacted[text] for text in events.rows["text"]])


def restore_table_features(events: ParsedTable, texts: Sequence[RedactedText]) -> ParsedTable:
    """Returns `events`, whose texts are plain labels, with `texts` in their place."""
    return _replace_texts(events, _restore_features(events.rows["text"], texts))


def restore_panel_features(panel: Panel, stored_events: Sequence[ParsedTable]) -> Panel:
    """Returns `panel` with the features of `stored_events`, which alignment drops."""
    if not panel.events or not (texts := list_redacted_texts(stored_events)):
        return panel
    events = dataclasses.replace(panel.events, texts=_restore_features(panel.events.texts, texts))
    return dataclasses.replace(panel, events=events)


def list_redacted_texts(tables: Sequence[ParsedTable]) -> list[RedactedText]:
    """Returns the distinct redacted texts in `tables` of events."""
    texts = dict.fromkeys(text for table in tables for text in table.rows["text"].tolist())
    return [text for text in texts if isinstance(text, RedactedText)]


def embed_texts(texts: Sequence[str], encoder: EncoderConfig, progress: bool) -> np.ndarray:
    """Returns the embeddings of `texts`. Those of redacted texts are not computed."""
    plain_texts = [text for text in texts if not isinstance(text, RedactedText)]
    embeddings = embed(plain_texts, encoder, progress=progress)
    if len(plain_texts) == len(texts):
        return embeddings
    rows = iter(embeddings)
    return np.stack(
        [x.features["embedding"] if isinstance(x, RedactedText) else next(rows) for x in texts]
    )


def _restore_features(labels: Iterable[str], texts: Sequence[RedactedText]) -> list[str]:
    lookup: dict[str, str] = {text: text for text in texts}
    return [lookup.get(label, label) for label in labels]


def _replace_texts(events: ParsedTable, texts: Sequence[str]) -> ParsedTable:
    column = pd.Series(texts, events.rows.index, dtype=object)
    return dataclasses.replace(events, rows=events.rows.assign(text=column))
