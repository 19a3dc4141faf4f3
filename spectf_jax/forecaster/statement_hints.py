"""Detects statements among the notes and events that have no learned effect.

Only a bounded number of texts near the forecast is parsed, so the cost does not depend on how many
notes there are.
"""

import re
from collections.abc import Collection

import numpy as np

from spectf_jax.data.panel import EventKind, Panel
from spectf_jax.data.temporal.expressions import extract_expressions
from spectf_jax.errors import format_count, format_option
from spectf_jax.forecaster.statements import get_latest_row, list_ids
from spectf_jax.inference.predictor import Predictor
from spectf_jax.tables.columns.roles import SeriesColumns

_MAX_TEXTS = 20  # Of the events, and again of the notes.
_MAX_TEXT_CHARACTERS = 500
_MAX_QUOTED_CHARACTERS = 120


def describe_ignored_statements(
    predictor: Predictor, panel: Panel, columns: SeriesColumns, unused_texts: Collection[str]
) -> list[str]:
    """Returns a message if a text with no learned effect would apply as a statement.

    `unused_texts` are those that the model ignores although it uses others of their kind.
    """
    if panel.frequency.unit == "step" or not (panel.events or panel.notes):
        return []
    model, params, unused_texts = predictor.fitted.model, predictor.fitted.params, set(unused_texts)
    uses_notes = model.uses_text(params)
    learned_kinds = [EventKind.LISTED] * model.uses_events + [EventKind.MENTIONED] * uses_notes
    events = _list_ignored_events(panel, model.horizon, learned_kinds, unused_texts)
    notes = [x for x in _list_latest_notes(panel) if not uses_notes or x in unused_texts]
    notes = [x for x in notes if re.search(r"\d", x) or extract_expressions(x)]
    if not (events or notes):
        return []
    from spectf_jax.statements import StatementContext, detect_statements

    text, last_row = " ".join([*events, *notes]).casefold(), get_latest_row(panel)
    context = StatementContext(
        targets=columns.targets,
        frequency=panel.frequency,
        first_date=panel.times.iloc[panel.time_index.argmin()],
        last_date=panel.times.iloc[last_row],
        horizon_end=panel.times.iloc[last_row + model.horizon],
        ids={
            name: [value for value in values if str(value).casefold() in text]
            for name, values in list_ids(panel, columns).items()
        },
    )
    if not (texts := detect_statements(events, notes, context)):
        return []
    return [
        f"{format_count(len(texts), 'note or event states', 'notes or events state')} a change but "
        f"had no learned effect, such as {texts[0][:_MAX_QUOTED_CHARACTERS]!r}. To apply such "
        f"text, give it in {format_option('statements')}."
    ]


def _list_ignored_events(
    panel: Panel, horizon: int, learned_kinds: list[EventKind], unused_texts: set[str]
) -> list[str]:
    """Returns the texts of the events and dated mentions on forecast rows that have no effect."""
    if not (events := panel.events):
        return []
    last_rows = panel.last_rows[panel.series[events.rows]]
    is_forecast = (events.rows > last_rows) & (events.rows <= last_rows + horizon)
    is_candidate = is_forecast & (events.kind != EventKind.HOLIDAY)
    is_learned = np.isin(events.kind, learned_kinds) & (events.visible <= last_rows)
    learned_indices = set(np.unique(events.text_index[is_candidate & is_learned]).tolist())
    texts = [
        events.texts[index]
        for index in np.unique(events.text_index[is_candidate]).tolist()
        if index not in learned_indices or events.texts[index] in unused_texts
    ]
    return [text for text in texts if len(text) <= _MAX_TEXT_CHARACTERS][:_MAX_TEXTS]


def _list_latest_notes(panel: Panel) -> list[str]:
    """Returns the newest short notes from each series' last row on."""
    if not (notes := panel.notes):
        return []
    rows = np.flatnonzero(np.arange(len(panel.values)) >= panel.last_rows[panel.series])
    indices = np.flatnonzero(notes.build_mask(rows))
    indices = indices[np.argsort(notes.times[indices])][-_MAX_TEXTS:]
    texts = dict.fromkeys(notes.texts[index] for index in notes.text_index[indices])
    return [text for text in texts if len(text) <= _MAX_TEXT_CHARACTERS]
