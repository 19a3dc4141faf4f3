"""Stores a table of events, and adds its past events to a newer table that omits them."""

import numpy as np
import pandas as pd

from spectf_jax.data.panel import EventKind
from spectf_jax.data.parsed_table import ParsedTable
from spectf_jax.data.timeline import Timeline
from spectf_jax.tables.columns.ids import NO_SERIES, expand_series_pairs
from spectf_jax.tables.table import Table


def store_events(
    table: Table, id_columns: dict[str, str], events: pd.DataFrame, timeline: Timeline
) -> ParsedTable | None:
    """Returns the results of `read_events` as a table that other panels can use, if not empty."""
    if events.empty:
        return None
    rows = events.loc[~events.index.duplicated(), ["text", "first", "last", "published"]]
    rows = rows.assign(is_past=rows["first"] <= timeline.last[timeline.panel.last_rows].max())
    return ParsedTable.from_table(table, id_columns, rows, timeline)


def list_omitted_events(
    stored: ParsedTable, events: pd.DataFrame | None, keys: pd.DataFrame, timeline: Timeline
) -> pd.DataFrame:
    """Returns the `stored` events that `events` omits, clipped to the history, for each series.

    A series' event that starts at the same instant supersedes a stored one. A stored event that
    was still upcoming when it was stored may since have been cancelled, so it is returned only if
    it starts before all of the series' `events`.
    """
    series = stored.match_series(keys, timeline).rename("series")
    omitted = stored.rows.join(series[series != NO_SERIES], how="inner")
    if events is not None and len(events):
        events = events[events["series"] != NO_SERIES]
        omitted = _drop_superseded(omitted, events)  # Saves expanding a table that is repeated.
    omitted = _expand_series(omitted, len(keys))
    if events is not None and len(events) and len(omitted):
        events = _expand_series(events[["series", "first"]], len(keys))
        omitted = _drop_superseded(omitted, events)
        earliest_starts = omitted["series"].map(events.groupby("series")["first"].min())
        omitted = omitted[omitted["is_past"] | ~(omitted["first"] >= earliest_starts)]
    history_ends = timeline.last[timeline.panel.last_rows][omitted["series"]]
    omitted = omitted.assign(last=np.minimum(omitted["last"], history_ends), kind=EventKind.LISTED)
    return omitted[omitted["first"] <= omitted["last"]].drop(columns="is_past")


def _drop_superseded(stored_events: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    stored_keys, new_keys = (
        pd.MultiIndex.from_frame(frame[["series", "first"]]) for frame in (stored_events, events)
    )
    return stored_events[~stored_keys.isin(new_keys)]


def _expand_series(events: pd.DataFrame, series_count: int) -> pd.DataFrame:
    indices, series = expand_series_pairs(events["series"].to_numpy(int), series_count)
    return events.iloc[indices].assign(series=series).reset_index(drop=True)
