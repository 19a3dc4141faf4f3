"""Parses and validates a table of adjustments."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.data import dated_text
from spectf_jax.data.changes import AMOUNTS
from spectf_jax.data.dated_text import UNDATED, SeriesKeys
from spectf_jax.data.parsed_table import ParsedTable
from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import DataWarning, InputError, format_count
from spectf_jax.tables.columns import roles
from spectf_jax.tables.columns.numbers import parse_numbers
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.columns.type_inference import is_string_column
from spectf_jax.tables.reshaping import drop_grand_total
from spectf_jax.tables.table import Table, format_names

NUMERIC_COLUMNS = (*AMOUNTS, "probability", "exclude")
_START_NAMES = (*roles.TIME_NAMES, "start", "from")
_END_NAMES = (*roles.END_NAMES, "end", "until", "to")
_REASON_NAMES = ("reason", "description", "note", "notes", "comment", "text")
_OPEN_END_VALUES = ("onwards", "onward")
_MAX_INSTANT = np.iinfo(np.int64).max - 1
_MINUTE_MICROSECONDS = 60_000_000
_WORKBOOK_PATTERN = re.compile(r"(?i)\.(xls[xmb]?|ods)\b")


class _Columns(NamedTuple):
    """The roles of the columns other than `NUMERIC_COLUMNS`. Any may be absent."""

    date: str | None
    end: str | None
    published: str | None
    reasons: list[str]
    ids: dict[str, str]


def parse_adjustments(
    table: Table, timeline: Timeline, series_keys: SeriesKeys, series: SeriesColumns
) -> tuple[ParsedTable | None, list[str]]:
    """Returns the parsed table, or None if it has no adjustments, and messages about it.

    Its rows have the `NUMERIC_COLUMNS`; the instants `first`, `last` and `published`; the flags
    `is_single_date` and `adds_in_full`; and the text `reason`.
    """
    messages = [f"{table.name} has no adjustments."]
    if table.frame.empty:
        return None, messages
    table = drop_grand_total(table, series_keys.keys)
    table = table.replace_frame(table.frame.dropna(axis=1, how="all"))
    rules, warnings = _parse_numeric_columns(table, timeline.time_reference.options.decimal)
    table, columns, column_warnings = _find_columns(table, timeline, series_keys, series)
    rules = rules.assign(**_parse_intervals(table, columns, timeline), reason="")
    has_no_date = (rules["first"] == UNDATED) & (rules["last"] == _MAX_INSTANT)
    if (mask := rules["exclude"] & has_no_date).any():
        raise InputError(f"{table.name}, row {mask.idxmax()}: 'exclude' needs a date.")
    for name in columns.reasons:
        texts = table.frame[name].dropna().astype(str)
        rules.loc[texts.index, "reason"] = (rules["reason"] + "; " + texts).str.removeprefix("; ")
    rules = rules[rules["exclude"] | rules[list(AMOUNTS)].notna().any(axis=1)]
    if rules.empty:
        return None, messages
    summary = f"{table.name}: {format_count(len(rules), 'adjustment')}."
    messages = [*warnings, *table.messages, *column_warnings, summary]
    return ParsedTable.from_table(table, columns.ids, rules, timeline), messages


def _parse_numeric_columns(table: Table, decimal: str | None) -> tuple[pd.DataFrame, list[str]]:
    names = {column: name for column in NUMERIC_COLUMNS if (name := table.find_column([column]))}
    required = [*AMOUNTS, "exclude"]
    if names.keys().isdisjoint(required):
        raise InputError(
            f"{table.name} needs numbers in one of the columns {format_names(required)}."
        )
    rules = pd.DataFrame({key: parse_numbers(table, name, decimal) for key, name in names.items()})
    rules = rules.reindex(columns=NUMERIC_COLUMNS)
    if (is_empty := rules[required].isna().all(axis=1)).any():
        raise InputError(
            f"{table.name}, row {is_empty.idxmax()}: give one of {format_names(required)}."
        )
    if "probability" in names:
        rules["probability"] /= np.where(_mask_percent_signs(table, names["probability"]), 100, 1)
    probability, exclude = rules["probability"].fillna(1), rules["exclude"].fillna(0)
    for column, is_invalid, reason in (
        ("percent", rules["percent"] < -100, "is under -100."),
        ("at_least", rules["at_least"] > rules["at_most"], "is above the row's 'at_most'."),
        ("probability", ~probability.between(0, 1), "is not from 0 to 1. Write 0.6 or '60%'."),
        ("exclude", ~exclude.isin([0, 1]), "is not true or false."),
        ("probability", (probability < 1) & (exclude == 1), "cannot be combined with 'exclude'."),
    ):
        if is_invalid.any():
            raise table.build_cell_error(names[column], is_invalid, reason)
    rules = rules.assign(probability=probability, exclude=exclude == 1)
    sizes = rules["percent"].abs()
    if not 0 < sizes.max() <= 1 or _mask_percent_signs(table, names["percent"]).any():
        return rules, []
    if _WORKBOOK_PATTERN.search(table.name):
        reason = (
            "is ambiguous, as a cell that shows 10% holds 0.1. Write 10 in a cell with no percent "
            "format, or give the text '0.1%'."
        )
        raise table.build_cell_error(names["percent"], sizes > 0, reason)
    warning = DataWarning(f"{table.name}: no 'percent' is over 1. For a tenth more, write 10.")
    return rules, [warning]


def _mask_percent_signs(table: Table, column: str) -> pd.Series:
    return table.frame[column].astype(str).str.contains("%", na=False)


def _find_columns(
    table: Table, timeline: Timeline, series_keys: SeriesKeys, series: SeriesColumns
) -> tuple[Table, _Columns, list[str]]:
    """Returns the column roles. An unassigned date or number column raises `InputError`.

    To ignore such a column would apply an adjustment to more steps than intended.
    """
    times = tuple(filter(None, (table.find_column([name]) for name in series.time_columns)))
    date = table.find_column([series.time, *_START_NAMES])
    if len(times) == len(series.time_columns):
        table, date, _ = roles.merge_time_columns(table, times, timeline.time_reference.options)
    end, published = table.find_column(_END_NAMES), table.find_column(roles.PUBLISHED_NAMES)
    id_names = [table.find_column([name]) for name in series_keys.id_columns]
    reasons = [
        name
        for name in map(table.find_column, (_REASON_NAMES, ["source"]))
        if name and name not in id_names
    ]
    assigned_columns = [*times, *reasons, *filter(None, (date, end, published))]
    assigned_columns += filter(None, (table.find_column([name]) for name in NUMERIC_COLUMNS))
    ids, _ = roles.match_id_columns(
        table, series_keys.keys, series_keys.id_columns, assigned_columns
    )
    ignored = [name for name in table.frame if name not in (*assigned_columns, *ids.values())]
    for name in ignored:
        if not is_string_column(table, name):
            allowed = format_names(
                [*series_keys.id_columns, "date", "end_date", "published", *NUMERIC_COLUMNS]
            )
            raise InputError(
                f"{table.name}: the column {name!r} has no meaning here. Remove it, or call it one "
                f"of {allowed}."
            )
    warning = DataWarning(
        f"{table.name}: ignored {format_names(ignored)}, which names none of the series."
    )
    return table, _Columns(date, end, published, reasons, ids), [warning] * bool(ignored)


def _parse_intervals(table: Table, columns: _Columns, timeline: Timeline) -> dict[str, np.ndarray]:
    """Returns the columns of `parse_adjustments` that depend on dates. `last` is inclusive."""
    index, time_reference = table.frame.index, timeline.time_reference
    is_subdaily = timeline.panel.frequency.is_subdaily
    end_cells = table.frame[columns.end] if columns.end else pd.Series(np.nan, index)
    is_open = end_cells.astype(str).str.lower().isin(_OPEN_END_VALUES).to_numpy()
    if columns.end:
        table = table.replace_frame(table.frame.assign(**{columns.end: end_cells.mask(is_open)}))
    first = dated_text.parse_instants(table, index, time_reference, [columns.date], "first")
    end, last = (
        dated_text.parse_instants(table, index, time_reference, [columns.end, columns.date], side)
        for side in ("first", "last")
    )
    is_open = is_open | (last == UNDATED)
    has_end = end_cells.notna().to_numpy()
    is_within_day = np.zeros(len(index), bool)
    if not time_reference.is_step_indexed:
        start_day, end_day = (
            timeline.compute_day_bounds(days, days)
            for days in (
                timeline.get_local_days(np.where(x == UNDATED, 0, x)) for x in (first, end)
            )
        )
        has_time = (first != UNDATED) & (first != start_day["first"])
        is_end_timed = end != end_day["first"]
        # Workbooks and datetime columns give a bare date the time 00:00, so that time counts only
        # if the row starts at another, or if it is written as text for a series of times.
        is_written = np.array([isinstance(cell, str) and ":" in cell for cell in end_cells])
        is_written &= is_subdaily and not _WORKBOOK_PATTERN.search(table.name)
        is_end_timed |= (
            (has_time | is_written) & (end > first) & end_cells.map(_has_time).to_numpy(bool)
        )
        # In a list of single times, 00:00 is one of them.
        is_end_timed |= ~has_end & (end == last) & (has_time & ~has_end).any()
        is_instant = is_end_timed & (end == first) & ~is_open
        # An end time is exclusive, and 23:59 stands for the end of its day.
        is_day_end = end > end_day["last"] - _MINUTE_MICROSECONDS
        last = np.select(
            [is_instant & is_subdaily, is_instant | is_day_end, is_end_timed],
            [first, end_day["last"], end - 1],
            np.maximum(last, end_day["last"]),
        )
        first = np.where(is_instant & (not is_subdaily), start_day["first"], first)
        is_within_day = ~is_open & (first != UNDATED) & (last <= start_day["last"])
    last = np.where(is_open, _MAX_INSTANT, last)
    if (last < first).any():
        raise table.build_cell_error(
            str(columns.end), pd.Series(last < first, index), "is before the start."
        )
    return {
        "first": first,
        "last": last,
        "published": dated_text.parse_instants(
            table, index, time_reference, [columns.published], "last"
        ),
        "is_single_date": is_within_day & ~has_end,
        "adds_in_full": is_within_day & (not is_subdaily),
    }


def _has_time(cell: object) -> bool:
    return ":" in str(cell)
