"""Builds a panel from tables of series, notes, events and adjustments."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from spectf_jax.data import events as events_lib
from spectf_jax.data import notes as notes_lib
from spectf_jax.data.adjustment_spans import align_adjustments
from spectf_jax.data.adjustment_table import parse_adjustments
from spectf_jax.data.dated_text import SeriesKeys
from spectf_jax.data.panel import EVENT_LEAD, Panel
from spectf_jax.data.parsed_table import CompiledStatements, ParsedTable, StoredTables
from spectf_jax.data.public_holidays import build_holiday_events
from spectf_jax.data.stored_events import list_omitted_events, store_events
from spectf_jax.data.timeline import Timeline, infer_dates_mark
from spectf_jax.errors import DataWarning, format_count
from spectf_jax.tables.calendar_events import expand_calendar
from spectf_jax.tables.columns.blanks import BlankRules
from spectf_jax.tables.columns.categories import NO_LEVEL, Levels
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.gridded_table import GriddedTable, assign_column_roles, build_gridded_table
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table, TableSource, format_names, read_table
from spectf_jax.tables.time.duplicates import format_date
from spectf_jax.tables.time.frequency import Frequency
from spectf_jax.tables.trailing_zeros import describe_trailing_zeros

# The backbone's cost is quadratic in the number of targets that it forecasts jointly.
MAX_JOINT_TARGETS = 4

StatementHook = Callable[[Timeline, SeriesColumns], CompiledStatements]


@dataclasses.dataclass(frozen=True, eq=False)
class LoadedPanel:
    """The result of `read_panel`. It unpacks as `panel, columns, messages`.

    Attributes:
        panel: The series, with their text and adjustments.
        columns: The roles of the series' columns.
        messages: Info messages and warnings on how the tables were parsed.
        tables: The adjustments and the events that were read, for a model to store.
        blank_rules: How the blank cells of each covariate were read.
    """

    panel: Panel
    columns: SeriesColumns
    messages: list[str]
    tables: StoredTables
    blank_rules: BlankRules

    def __iter__(self) -> Iterator[Any]:
        return iter((self.panel, self.columns, self.messages))


def read_panel(
    series: TableSource,
    text: TableSource | bool | None = None,
    options: ReadOptions | None = None,
    *,
    events: TableSource | None = None,
    adjustments: TableSource | ParsedTable | None = None,
    statements: CompiledStatements | StatementHook | None = None,
    stored_events: Sequence[ParsedTable] = (),
    horizon: int = 0,
    as_of: object = None,
    frequency: Frequency | None = None,
    categories: tuple[Levels, ...] | None = None,
    blank_rules: BlankRules = (),
    notes_as_events: bool = True,
) -> LoadedPanel:
    """Reads series, notes and events.

    Args:
        series: The series. Rows after the last value give the future covariates.
        text: A table of notes. If None, a column of `series` may hold them; if False, none do.
        options: The parsing options.
        events: A table of text about dates that is known in advance.
        adjustments: A table of adjustments, raw or parsed.
        statements: Compiled statements, or a function that compiles them. Their adjustments apply.
        stored_events: Earlier tables of events, newest first, for past events that `events` omits.
        horizon: The number of future rows per series. If positive, events add `EVENT_LEAD` more.
        as_of: The last date whose notes are assigned to future rows.
        frequency: The step that a fitted model expects.
        categories: The levels of a fitted model's categorical covariates.
        blank_rules: A fitted model's rule for the blank cells of each covariate.
        notes_as_events: Whether to extract events from the future dates that notes refer to.
    """
    options = options or ReadOptions()
    table = read_table(series, "series", options)
    table, columns = assign_column_roles(
        table, options, has_inline_text=text is None or text is True
    )
    notes = None if text is None or isinstance(text, bool) else read_table(text, "notes", options)
    events_table = None if events is None else read_table(events, "events", options)
    has_text = bool(columns.text or notes or events_table or stored_events or options.holidays)
    lead_steps = EVENT_LEAD if has_text and horizon else 0
    gridded = build_gridded_table(
        table,
        columns,
        options,
        horizon=horizon + lead_steps,
        frequency=frequency,
        categories=categories,
        blank_rules=blank_rules,
    )
    panel, grid_rows, messages = _build_panel(gridded)
    messages = [*_describe_table(gridded, panel), *gridded.table.messages, *messages]
    parsed_adjustments = parsed_events = compiled_statements = None
    if has_text or adjustments is not None or statements:
        timeline = Timeline.from_panel(panel, gridded, grid_rows, as_of)
        listed_events, parsed_events = _list_events(
            gridded, timeline, events_table, stored_events, messages
        )
        panel = _attach_text(
            gridded, timeline, grid_rows, notes, listed_events, horizon, messages, notes_as_events
        )
        if adjustments is not None:
            parsed_adjustments = _parse_adjustments(
                gridded, timeline, adjustments, options, messages
            )
        compiled_statements = statements(timeline, columns) if callable(statements) else statements
        stated_adjustments = compiled_statements.adjustments if compiled_statements else None
        if parsed_tables := [x for x in (parsed_adjustments, stated_adjustments) if x]:
            merged = functools.reduce(ParsedTable.append_rows, parsed_tables)
            keys = _build_series_keys(gridded, panel, merged.ids).keys
            # Stored and stated rows may be about other series and dates, but not other columns.
            checked_count = len(merged.rows)
            if len(merged.match_id_columns(keys)) == merged.ids.frame.shape[1]:
                is_new = parsed_adjustments and not isinstance(adjustments, ParsedTable)
                checked_count = len(parsed_tables[0].rows) if is_new else 0
            aligned, warnings = align_adjustments(merged, timeline, keys, horizon, checked_count)
            panel = panel.attach_adjustments(aligned)
            messages += warnings
    messages += describe_trailing_zeros(
        np.where(gridded.has_row[grid_rows], panel.values, np.nan),
        panel.starts,
        panel.format_name,
        lambda row: format_date(panel.times.iloc[row], gridded.rows.kind),
    )
    if lead_steps and panel.events is None:
        grid = gridded.grid
        last_input_rows = grid.rows[np.searchsorted(grid.rows, grid.starts[1:]) - 1]
        last_required_rows = np.maximum(grid.last + horizon, last_input_rows)[grid.series]
        panel = panel.take(np.flatnonzero(grid_rows <= last_required_rows[grid_rows]))
    tables = StoredTables(parsed_adjustments, parsed_events, compiled_statements)
    return LoadedPanel(panel, columns, messages, tables, gridded.rows.blank_rules)


def _parse_adjustments(
    gridded: GriddedTable,
    timeline: Timeline,
    source: TableSource | ParsedTable,
    options: ReadOptions,
    messages: list[str],
) -> ParsedTable | None:
    """Returns the parsed adjustments, if there are any, and appends to `messages`."""
    if isinstance(source, ParsedTable):
        count = format_count(len(source.rows), "adjustment")
        messages.append(
            f"Using {count} from the fit. To use none, set --no-adjustments (adjustments=False in "
            "Python)."
        )
        return source
    table = read_table(source, "adjustments", options)
    series_keys = _build_series_keys(gridded, timeline.panel, table)
    parsed, step_messages = parse_adjustments(table, timeline, series_keys, gridded.columns)
    messages += step_messages
    return parsed


def _list_events(
    gridded: GriddedTable,
    timeline: Timeline,
    table: Table | None,
    stored_tables: Sequence[ParsedTable],
    messages: list[str],
) -> tuple[pd.DataFrame | None, ParsedTable | None]:
    """Returns the events of `table` plus the stored ones that it omits, and `table` parsed."""
    events = parsed = None
    if table:
        table = expand_calendar(
            table, timeline.time_reference, timeline.first.min(), timeline.last.max()
        )
        series_keys = _build_series_keys(gridded, timeline.panel, table)
        events, id_columns, step_messages = events_lib.read_events(table, timeline, series_keys)
        parsed = store_events(table, id_columns, events, timeline)
        messages += step_messages
    for stored in stored_tables:
        keys = _build_series_keys(gridded, timeline.panel, stored.ids).keys
        omitted = list_omitted_events(stored, events, keys, timeline)
        if len(omitted):
            events = omitted if events is None or events.empty else pd.concat([events, omitted])
            messages.append(f"{stored.ids.name}: added the past events that the new table omits.")
    return events, parsed


def _build_panel(gridded: GriddedTable) -> tuple[Panel, np.ndarray, list[str]]:
    """Returns a panel with a series per id and target, its rows' grid rows, and warnings."""
    columns, grid, frame = gridded.columns, gridded.grid, gridded.values
    targets, row_count, keys = list(columns.targets), len(grid.times), gridded.rows.keys
    if not columns.ids:
        keys = pd.DataFrame({"unique_id": targets})
    elif len(targets) > 1:
        keys = pd.concat([keys.assign(target_name=name) for name in targets], ignore_index=True)
    starts = [grid.starts[:-1] + target_index * row_count for target_index in range(len(targets))]
    rows = np.tile(np.arange(row_count), len(targets))
    panel = Panel(
        keys=keys,
        starts=np.concatenate([*starts, [len(rows)]]),
        times=pd.concat([grid.times] * len(targets), ignore_index=True),
        values=frame[targets].to_numpy().T.flatten(),
        future_covariates=_build_future_covariates(gridded)[rows],
        frequency=gridded.frequency,
        past_covariates=_build_past_covariates(gridded)[rows],
        categories=tuple(gridded.rows.levels.values()),
        other_targets=_build_other_targets(frame[targets].to_numpy()),
        is_percentage=np.concatenate([gridded.is_percentage(name) for name in targets]),
        zero_filled_columns=gridded.rows.zero_filled_columns,
        dates_mark=infer_dates_mark(gridded),
    )
    if columns.past:
        panel.past_covariates[np.arange(len(rows)) > panel.last_rows[panel.series]] = np.nan
    if len(targets) == 1 or (panel.last_rows >= 0).all():
        return panel, rows, []
    empty_names = ", ".join(map(panel.format_name, np.flatnonzero(panel.last_rows < 0)[:10]))
    selected_rows = np.flatnonzero(panel.last_rows[panel.series] >= 0)
    warning = DataWarning(f"These series have no values and are left out: {empty_names}.")
    return panel.take(selected_rows), rows[selected_rows], [warning]


def _build_other_targets(values: np.ndarray) -> np.ndarray | None:
    """Returns the other columns of `values` for each target, in the row order of the panel."""
    target_count = values.shape[1]
    if not 1 < target_count <= MAX_JOINT_TARGETS:
        return None
    return np.concatenate([np.delete(values, target, axis=1) for target in range(target_count)])


def _build_future_covariates(gridded: GriddedTable) -> np.ndarray:
    """Returns the future covariates, with gaps filled in the history and NaN in the horizon."""
    covariates = gridded.values[list(gridded.columns.known)]
    if covariates.empty or covariates.notna().all(axis=None):
        return covariates.to_numpy(float)
    series = gridded.grid.series
    history_mask = np.arange(len(covariates)) <= gridded.grid.last[series]
    filled = covariates.groupby(series).ffill().groupby(series).bfill().fillna(0)
    # The user cannot supply a value for a time that daylight saving skips.
    is_fillable = history_mask | gridded.grid.skipped_mask
    for name in covariates:
        if gridded.rows.levels[name]:
            filled[name] = covariates[name].fillna(NO_LEVEL)
    values = np.where(is_fillable[:, None], filled.to_numpy(float), covariates.to_numpy(float))
    for index, name in enumerate(covariates):
        # If empty cells are `NO_LEVEL` in the history, they are in the horizon too.
        is_empty = gridded.has_row & covariates[name].isna().to_numpy()
        if gridded.rows.levels[name] and (is_empty & history_mask).any():
            values[is_empty, index] = NO_LEVEL
    return values


def _build_past_covariates(gridded: GriddedTable) -> np.ndarray:
    covariates = gridded.values[list(gridded.columns.past)].to_numpy(float, copy=True)
    for index, name in enumerate(gridded.columns.past):
        if gridded.rows.levels[name]:
            covariates[gridded.has_row & np.isnan(covariates[:, index]), index] = NO_LEVEL
    return covariates


def _attach_text(
    gridded: GriddedTable,
    timeline: Timeline,
    grid_rows: np.ndarray,
    notes_table: Table | None,
    listed_events: pd.DataFrame | None,
    horizon: int,
    messages: list[str],
    notes_as_events: bool,
) -> Panel:
    """Returns `timeline.panel` with notes, events and holidays, and appends to `messages`."""
    panel, aligned = timeline.panel, None
    events: list[pd.DataFrame] = []
    grid_series = gridded.grid.series[grid_rows[panel.starts[:-1]]]
    notes = None
    if notes_table:
        series_keys = _build_series_keys(gridded, panel, notes_table)
        notes, step_messages = notes_lib.read_notes(notes_table, timeline, series_keys)
        messages += step_messages
    elif gridded.columns.text:
        notes = notes_lib.read_inline_notes(gridded, timeline, grid_rows)
    if notes is not None:
        aligned, step_messages = notes_lib.align_notes(notes, timeline)
        messages += step_messages
        if notes_as_events:
            events, step_messages = events_lib.extract_note_events(notes, timeline)
            messages += step_messages
    if listed_events is not None:
        events.append(listed_events)
    if timeline.time_reference.options.holidays:
        holidays, step_messages = build_holiday_events(gridded, timeline, grid_series)
        events.append(holidays)
        messages += step_messages
    aligned_events = events_lib.align_events(events, timeline, horizon)
    return dataclasses.replace(panel, notes=aligned, events=aligned_events)


def _build_series_keys(gridded: GriddedTable, panel: Panel, table: Table) -> SeriesKeys:
    """Returns the columns by which `table` may identify a series: ids, target or constants."""
    columns, frame = gridded.columns, gridded.table.frame
    if columns.ids:
        return SeriesKeys(panel.keys, columns.ids)
    keys = panel.keys if len(columns.targets) > 1 else panel.keys[[]]
    for name in frame:
        is_common_string_column = (
            table.find_column([name]) and pd.api.types.infer_dtype(frame[name]) == "string"
        )
        if is_common_string_column and frame[name].nunique(dropna=False) == 1:
            keys = keys.assign(**{name: frame[name].iloc[0]})
    return SeriesKeys(keys, ())


def _describe_table(gridded: GriddedTable, panel: Panel) -> list[str]:
    table, columns, grid = gridded.table, gridded.columns, gridded.grid
    roles = {
        "series ids": columns.ids,
        "dates": [*columns.time_columns, columns.end],
        "targets": columns.targets,
        "future covariates": columns.known,
        "past covariates": columns.past,
        "notes": [columns.text, columns.published],
        "holidays": [table.find_column([gridded.time_reference.options.holidays or ""])],
    }
    used_columns = {columns.time, *(name for names in roles.values() for name in names)}
    roles["ignored"] = [name for name in table.frame if name not in used_columns]
    formatted_roles = {role: format_names(filter(None, names)) for role, names in roles.items()}
    gap_count = (panel.last_rows + 1 - panel.starts[:-1]).sum() - np.count_nonzero(
        ~np.isnan(panel.values)
    )
    gap_message = (
        f" {format_count(gap_count, 'step has', 'steps have')} no value." if gap_count else ""
    )
    return [
        f"{table.name}: {len(grid.last):,} series in {format_count(gridded.has_row.sum(), 'row')}, "
        f"at a step of {panel.frequency}.{gap_message}",
        "Columns: "
        + "; ".join(f"{role} {names}" for role, names in formatted_roles.items() if names)
        + ".",
    ]
