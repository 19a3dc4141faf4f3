"""Collects events from tables and notes, and aligns each with the panel rows that it covers.

Before alignment, events are a frame of `text`, `series`, `kind`, the `first` and `last` instants of
their dates, and the `published` instant or `UNDATED`.
"""

import numpy as np
import pandas as pd

from spectf_jax.data import dated_text
from spectf_jax.data.dated_text import UNDATED, SeriesKeys
from spectf_jax.data.duplicate_events import assign_occurrence_ids, merge_duplicate_entries
from spectf_jax.data.mentions import find_mentioned_days
from spectf_jax.data.notes import parse_text_delay
from spectf_jax.data.panel import EventKind, Events
from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import DataWarning, InputError, format_count
from spectf_jax.tables.columns.ids import NO_SERIES, count_series_pairs, expand_series_pairs
from spectf_jax.tables.ranges import expand_ranges
from spectf_jax.tables.table import Table

MAX_EVENT_ENTRIES = 20_000_000
_COLUMNS = ["text", "series", "kind", "first", "last", "published"]
_DEFAULT_TEXT_COLUMNS = ("event", "event_name", "title", "name", "description", "holiday")


def read_events(
    table: Table, timeline: Timeline, series_keys: SeriesKeys
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """Returns the events of `table`, its column for each series id column, and messages."""
    if table.frame.empty:
        return pd.DataFrame(columns=_COLUMNS), {}, [f"{table.name} has no events."]
    time_reference, options = timeline.time_reference, timeline.time_reference.options
    published = table.find_column([options.text_time_col or ""])
    if published == table.find_column(["date", "start_date", "ds"]):
        published = None
    table, columns, assigned_columns = dated_text.find_date_columns(
        table, time_reference, published
    )
    if not (columns.date or columns.end):
        raise InputError(f"{table.name} needs a column 'date' that says when each event is.")
    text = table.find_column([options.text_col or ""])
    column, events, scope, messages, id_columns = dated_text.read_text_rows(
        table, series_keys, assigned_columns, text, _DEFAULT_TEXT_COLUMNS
    )
    events["first"] = dated_text.parse_instants(
        table, events.index, time_reference, [columns.date, columns.end], "first"
    )
    events["last"] = dated_text.parse_instants(
        table, events.index, time_reference, [columns.end, columns.date], "last"
    )
    events["published"] = dated_text.parse_instants(
        table, events.index, time_reference, [columns.published], "last"
    )
    for is_invalid, reason in (
        (events["first"] == UNDATED, "has no date."),
        (events["last"] < events["first"], "ends before it begins."),
    ):
        if is_invalid.any():
            raise table.build_cell_error(column, is_invalid, reason)
    visibility = f"from {columns.published!r}" if columns.published else "a horizon ahead"
    count = format_count(events.index.nunique(), "event")
    messages.append(f"{table.name}: {count} in {column!r}, known {visibility}, {scope}.")
    if unmatched_count := (events["series"] == NO_SERIES).sum():
        count = format_count(unmatched_count, "event names", "events name")
        messages.append(
            DataWarning(f"{count} a series that is not in the data, and cannot be used.")
        )
    is_out_of_range = (events["last"] < timeline.first.min()) | (
        events["first"] > timeline.last.max()
    )
    if is_out_of_range.any():
        count = format_count(events.index[is_out_of_range].nunique(), "event lies", "events lie")
        messages.append(f"{count} before the series or after the forecast.")
    return events.assign(kind=EventKind.LISTED), id_columns, messages


def extract_note_events(
    notes: pd.DataFrame, timeline: Timeline
) -> tuple[list[pd.DataFrame], list[str]]:
    """Returns events for notes published before their dates and for mentions, and messages."""
    notes = notes[notes["series"] != NO_SERIES].reset_index(drop=True)
    notes["published"] = notes["time"] + parse_text_delay(timeline)
    frames = [notes[notes["first"] > notes["time"]].assign(kind=EventKind.LISTED)]
    if timeline.time_reference.is_step_indexed:
        return frames, []
    rows = notes["row"].to_numpy()
    labels = timeline.time_reference.to_microseconds(timeline.panel.times.iloc[rows])
    days = find_mentioned_days(
        notes["text"], timeline.get_local_days(np.where(rows < 0, notes["time"], labels))
    )
    mentions = notes.loc[days.index].assign(
        kind=EventKind.MENTIONED, **timeline.compute_day_bounds(days["first"], days["last"])
    )
    if _count_pairs(mentions, timeline) > MAX_EVENT_ENTRIES / 4:
        return frames, [
            DataWarning("The notes mention too many dates for so many series to use them.")
        ]
    messages = [f"The notes mention {format_count(len(days), 'future date')}."] * bool(len(days))
    return [*frames, mentions], messages


def align_events(frames: list[pd.DataFrame], timeline: Timeline, horizon: int) -> Events | None:
    """Returns an entry for each event of `frames` on each row whose period overlaps it."""
    frames = [frame[_COLUMNS] for frame in frames if len(frame)]
    if not frames:
        return None
    panel, events = timeline.panel, pd.concat(frames, ignore_index=True)
    is_in_range = (events["last"] >= timeline.first.min()) & (
        events["first"] <= timeline.last.max()
    )
    events = events[is_in_range & (events["series"] != NO_SERIES)].drop_duplicates()
    events = events.sort_values(["first", "kind", "text", "last", "published"], ignore_index=True)
    _check_entry_count(_count_pairs(events, timeline))
    event, series = expand_series_pairs(events["series"].to_numpy(int), len(panel.keys))
    first, last, published, kind = (
        events[name].to_numpy(np.int64)[event] for name in ("first", "last", "published", "kind")
    )
    start = timeline.find_first_rows(timeline.last, series, first)
    lengths = (timeline.find_first_rows(timeline.first, series, last + 1) - start).clip(min=0)
    _check_entry_count(lengths.sum())

    publication_rows = np.minimum(
        timeline.find_first_rows(timeline.cutoffs, series, published), panel.last_rows[series]
    )
    # A live forecast may use every listed event, except a past one of a series that has ended: a
    # backtest's fit reads that series to its last row, and the event may be published later.
    has_ended = panel.time_index[panel.last_rows[series]] < panel.time_index[panel.last_rows].max()
    is_live = (kind == EventKind.LISTED) & ~(has_ended & (start <= panel.last_rows[series]))
    is_published = is_live | (published <= timeline.live_cutoffs[series])
    visible = np.select(
        [kind == EventKind.HOLIDAY, published == UNDATED, is_published],
        [0, start - horizon, publication_rows],
        panel.starts[series + 1],
    ).clip(min=panel.starts[series])
    pair, step = expand_ranges(lengths)
    text_codes, texts = pd.factorize(events["text"], sort=True)
    text_index = text_codes[event[pair]]
    rows, occurrence_ids = start[pair] + step, assign_occurrence_ids(events, event, series)
    mask, visible = merge_duplicate_entries(occurrence_ids[pair], rows, text_index, visible[pair])
    used_indices, text_index[mask] = np.unique(text_index[mask], return_inverse=True)
    intervals = events[["first", "last"]].to_numpy(np.int64)
    return Events(
        list(texts[used_indices]), rows, text_index, visible, kind[pair], event[pair], intervals
    ).select(mask)


def _count_pairs(events: pd.DataFrame, timeline: Timeline) -> int:
    """Returns the number of pairs of an event and a series that it applies to."""
    return count_series_pairs(events["series"].to_numpy(), len(timeline.panel.keys))


def _check_entry_count(entry_count: int) -> None:
    if entry_count > MAX_EVENT_ENTRIES:
        raise InputError(
            f"The events cover {entry_count:,} steps over all series, past the limit of "
            f"{MAX_EVENT_ENTRIES:,}. Give them ids, or forecast fewer series at a time."
        )
