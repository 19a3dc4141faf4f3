"""Parses notes, and aligns each with the first row whose cutoff is at or after its time.

Before alignment, notes are a frame indexed by table row, which repeats for a note about several
series. Its columns are `text`; `series`; the `time` from which the note is visible; the panel `row`
that contains it, or -1; and the `first` and `last` instants of its dates, if it also has a
publication date.
"""

import numpy as np
import pandas as pd

from spectf_jax.data import dated_text
from spectf_jax.data.dated_text import UNDATED, SeriesKeys, read_texts
from spectf_jax.data.panel import Notes
from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import DataWarning, InputError, format_count, format_option
from spectf_jax.tables.columns.ids import EVERY_SERIES, NO_SERIES
from spectf_jax.tables.gridded_table import GriddedTable
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.dates import MICROSECOND


def read_notes(
    table: Table, timeline: Timeline, series_keys: SeriesKeys
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the notes of `table`, and messages."""
    time_reference, options = timeline.time_reference, timeline.time_reference.options
    table, columns, assigned_columns = dated_text.find_date_columns(
        table, time_reference, options.text_time_col
    )
    column, notes, scope, messages, _ = dated_text.read_text_rows(
        table, series_keys, assigned_columns, options.text_col
    )
    time_columns = columns[:1] if options.text_time_col else columns
    notes["time"] = dated_text.parse_instants(
        table, notes.index, time_reference, time_columns, "last"
    )
    if (notes["time"] == UNDATED).any():
        raise table.build_cell_error(column, notes["time"] == UNDATED, "has no date.")
    notes = notes.assign(row=-1, first=UNDATED, last=UNDATED)
    if columns.published:
        notes["first"] = dated_text.parse_instants(
            table, notes.index, time_reference, [columns.date, columns.end], "first"
        )
        notes["last"] = dated_text.parse_instants(
            table, notes.index, time_reference, [columns.end, columns.date], "last"
        )
    messages.append(
        f"{table.name}: notes in {column!r}, dated by {next(filter(None, columns))!r}, {scope}."
    )
    if empty_count := len(table.frame) - notes.index.nunique():
        messages[-1] += f" {format_count(empty_count, 'row has', 'rows have')} no text."
    return notes, messages


def read_inline_notes(
    gridded: GriddedTable, timeline: Timeline, grid_rows: np.ndarray
) -> pd.DataFrame:
    """Returns the notes in a column of the series. `grid_rows` maps panel rows to grid rows."""
    table, columns = gridded.table, gridded.columns
    table_grid_rows = pd.Series(gridded.grid.rows, gridded.rows.times.index, name="grid_row")
    notes = read_texts(table, str(columns.text)).to_frame("text").join(table_grid_rows, how="inner")
    notes = notes.join(pd.Series(range(len(grid_rows)), grid_rows, name="row"), "grid_row", "inner")
    rows = notes.pop("row").to_numpy()
    published = dated_text.parse_instants(
        table, notes.index, timeline.time_reference, [columns.published], "last"
    )
    return notes[["text"]].assign(
        series=timeline.panel.series[rows],
        time=np.where(published == UNDATED, timeline.cutoffs[rows], published),
        row=np.where(published == UNDATED, rows, -1),
        first=np.where(published == UNDATED, UNDATED, timeline.first[rows]),
        last=timeline.last[rows],
    )


def align_notes(notes: pd.DataFrame, timeline: Timeline) -> tuple[Notes | None, list[str]]:
    """Returns the aligned notes, if any is usable, and messages with the count per status."""
    panel, delay = timeline.panel, parse_text_delay(timeline)
    notes = notes[["text", "series", "row"]].assign(time=notes["time"] + delay).drop_duplicates()
    notes = notes.sort_values(["time", "row", "text"])
    ends = np.minimum(timeline.cutoffs, timeline.live_cutoffs[panel.series])
    previous_ends = np.roll(ends, 1)
    start_rows, end_rows = panel.starts[:-1], panel.starts[1:] - 1
    previous_ends[start_rows] = ends[start_rows] - panel.frequency.max_step_duration // MICROSECOND

    series_indices, times = (
        notes["series"].clip(lower=EVERY_SERIES).to_numpy(),
        notes["time"].to_numpy(),
    )
    is_unmatched = notes["series"].to_numpy() == NO_SERIES
    is_early = (
        times
        <= np.append(previous_ends[start_rows], previous_ends[start_rows].min())[series_indices]
    )
    is_late = times > np.append(ends[end_rows], ends[end_rows].max())[series_indices]
    statuses = np.select([is_unmatched, is_late, is_early], [3, 2, 1], 0)
    counts = np.bincount(pd.Series(statuses).groupby(notes.index).min(), minlength=4)
    status_messages = (
        "within the dates of the series.",
        "older than the first row, and cannot be used.",
        f"newer than the last row, and cannot be used. Give text about future dates as "
        f"{format_option('events')}; for notes that are known already, set "
        f"{format_option('as_of')}.",
        "about a series that is not in the data, and cannot be used.",
    )
    messages = [
        (DataWarning if status else str)(
            f"{format_count(count, 'note is', 'notes are')} {status_messages[status]}"
        )
        for status, count in enumerate(counts)
        if count
    ]
    notes = notes[statuses == 0]
    if notes.empty:
        return None, [*messages, "No note can be used, so the forecast uses only the series."]

    shared_notes, series_notes = (
        notes[notes["series"] == EVERY_SERIES],
        notes[notes["series"] != EVERY_SERIES],
    )
    series = series_notes["series"].to_numpy()
    # Consecutive rows may share a date. A note from the later of them must stay on it.
    source_rows = np.where(series_notes["row"] <= panel.last_rows[series], series_notes["row"], -1)
    rows = np.maximum(
        timeline.find_first_rows(ends, series, series_notes["time"].to_numpy()), source_rows
    )
    series_notes = series_notes.assign(row=rows).sort_values("row", kind="stable")
    series_spans = np.searchsorted(
        series_notes["row"], np.arange(len(ends))[:, None] + np.array([0, 1])
    )
    shared_spans = np.searchsorted(
        shared_notes["time"], np.stack([previous_ends, ends], 1), side="right"
    )
    notes = pd.concat([series_notes, shared_notes])
    text_index, texts = pd.factorize(notes["text"], sort=True)
    timestamps = pd.DatetimeIndex(notes["time"].to_numpy().astype("datetime64[us]"))
    if panel.times.dt.tz:
        timestamps = timestamps.tz_localize("UTC").tz_convert(panel.times.dt.tz)
    spans = np.stack([series_spans, len(series_notes) + shared_spans], axis=1).astype(np.int32)
    return Notes(list(texts), text_index, timestamps, spans), messages


def parse_text_delay(timeline: Timeline) -> int:
    """Returns the option `text_delay` in microseconds."""
    delay = timeline.time_reference.options.text_delay
    if delay and timeline.time_reference.is_step_indexed and delay.isdigit():
        delay += "s"  # Numbered steps are stored as seconds.
    invalid_delay_error = InputError(
        f"{format_option('text_delay')} must be a time such as 7D or 12h, not {delay!r}."
    )
    try:
        duration = pd.Timedelta(delay or 0)
    except ValueError as error:
        raise invalid_delay_error from error
    if delay and not (duration >= pd.Timedelta(1, "s") or duration == pd.Timedelta(0)):
        raise invalid_delay_error
    return duration // MICROSECOND
