"""Assigns column roles: by option, by a default name, or as the only candidate."""

import dataclasses
import itertools
import re
from collections.abc import Iterable

import pandas as pd

from spectf_jax.errors import DataWarning, InputError
from spectf_jax.tables.columns.ids import find_id_indices, format_ids
from spectf_jax.tables.columns.type_inference import (
    is_date_column,
    is_date_label_column,
    is_free_text_column,
    is_numeric_column,
    is_quantity_column,
    is_string_column,
    is_suffixed_column,
    is_time_number_column,
    select_single_column,
)
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import UNNAMED_PREFIX, Table, normalize_column_name
from spectf_jax.tables.time import date_parts
from spectf_jax.tables.time.date_parts import DateParts

TIME_NAMES = ("ds", "timestamp", "date", "datetime", "time", "start_date")
END_NAMES = ("end_date", "period_end")
PUBLISHED_NAMES = ("published", "published_at", "publication_date", "publish_date", "pub_date")
_ID_NAMES = ("unique_id", "item_id", "series_id", "series", "store_id", "store", "id")
_TARGET_NAMES = ("y", "target", "OT")
_TEXT_NAMES = ("text", "fact", "note", "notes", "news", "comment", "comments", "headline")
_NUMERIC_TIME_NAMES = ("year", "month", "day", "week", "period", "step", "time_idx", "time_id", "t")
# A numeric column is an id column only if its name matches this.
_ID_NAME_PATTERN = re.compile(
    r"(?i)store|shop|branch|site|location|outlet|item|product|sku|dept|series|station|region"
    r"|(?:^|[\s_])(?:id|no|nr|nbr|number|code|key)$"
)
_TIME_NAME_PATTERN = re.compile(r"(?i)(?:^|[\s_])(?:date|time|unix|epoch|year|yyyy|step)|[a-z]Date")
_MAX_DUPLICATE_FRACTION = 0.05  # Of rows that may repeat an id and a date.
_MAX_ID_COLUMNS = 4


@dataclasses.dataclass(frozen=True)
class SeriesColumns:
    """The roles of a series table's columns. The field names are keys in saved models.

    Attributes:
        ids: The series id columns.
        time: The date column, or the column merged from `time_parts`.
        time_parts: The date components, if the date spans several columns.
        end: The column with the end of each row's period.
        targets: The columns to forecast.
        known: The future-known covariates.
        past: The past-only covariates.
        text: The column of notes.
        published: The column with the notes' publication times.
    """

    ids: tuple[str, ...]
    time: str
    time_parts: DateParts
    end: str | None
    targets: tuple[str, ...]
    known: tuple[str, ...]
    past: tuple[str, ...]
    text: str | None
    published: str | None

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The source columns that contain the date."""
        return tuple(name for _, name in self.time_parts) or (self.time,)


def find_time_columns(table: Table, names: tuple[str, ...], option_name: str) -> tuple[str, ...]:
    """Returns the date column or the date component columns: `names`, if it is not empty."""
    if names:
        return tuple(table.require_column(name, option_name) for name in names)
    unassigned = [
        column for column in table.frame if column != table.find_column(END_NAMES)
    ] or list(table.frame)
    default_column = table.find_column(TIME_NAMES)
    if default_column and is_date_column(table, default_column):
        return date_parts.find_component_columns(table, default_column) or (default_column,)
    if not any(is_date_column(table, column) for column in unassigned):
        if parts := date_parts.find_component_columns(table, table.find_column(["date"])):
            return parts
        has_time_numbers = default_column and is_time_number_column(table, default_column)
        if not has_time_numbers and (parts := date_parts.infer_component_columns(table)):
            return parts
        if named_column := table.find_column((*TIME_NAMES, *_NUMERIC_TIME_NAMES, *END_NAMES)):
            return (named_column,)
        candidates = [name for name in unassigned if _TIME_NAME_PATTERN.search(name)]
        if any(is_time_number_column(table, name) for name in candidates):
            return (
                select_single_column(
                    table, candidates, is_time_number_column, "dates", option_name
                ),
            )
        if unassigned and is_date_label_column(table, unassigned[0]):
            return (unassigned[0],)
    if default_column and normalize_column_name(default_column) != "time":
        return (default_column,)
    date = select_single_column(table, unassigned, is_date_column, "dates", option_name)
    return date_parts.find_component_columns(table, date) or (date,)


def merge_time_columns(
    table: Table, columns: tuple[str, ...], options: ReadOptions
) -> tuple[Table, str, DateParts]:
    """Returns the table with `columns` merged into one date column, its name, and its parts."""
    if len(columns) == 1:
        return table, columns[0], ()
    parts = date_parts.identify_components(table, columns)
    name = next(
        n for n in ("date", "datetime", "timestamp", "joined date") if not table.find_column([n])
    )
    frame = table.frame.assign(**{name: date_parts.join_components(table, parts, options)})
    return table.replace_frame(frame), name, parts


def infer_series_columns(
    table: Table, time: str, parts: DateParts, options: ReadOptions, *, has_inline_text: bool
) -> SeriesColumns:
    """Returns the roles of the columns. With `has_inline_text`, one may contain notes."""
    end = table.find_column(END_NAMES)
    targets, future_covariates, past_covariates = (
        tuple(table.require_column(name, role) for name in getattr(options, role))
        for role in ("target_cols", "known_cols", "past_cols")
    )
    if not targets and (default_column := table.find_column(_TARGET_NAMES)):
        targets = (default_column,)
    roles = {
        "a target": targets,
        "known in advance": future_covariates,
        "a past covariate": past_covariates,
    }
    for (role, names), (other_role, other_names) in itertools.combinations(roles.items(), 2):
        if overlap := set(names) & set(other_names):
            raise InputError(f"{overlap.pop()!r} cannot be both {role} and {other_role}.")
    assigned = (time, end, *dict(parts).values(), *future_covariates, *past_covariates, *targets)
    unassigned = [name for name in table.frame if name not in assigned]
    ids = _infer_id_columns(table, options, time, unassigned)
    unassigned = [
        name for name in unassigned if name not in ids and not name.startswith(UNNAMED_PREFIX)
    ]
    targets = targets or (_infer_target_column(table, unassigned),)
    text = None
    if has_inline_text and options.text_col:
        text = table.require_column(options.text_col, "text_col")
    elif has_inline_text:
        text = table.replace_frame(table.frame[unassigned]).find_column(_TEXT_NAMES)
        if not text and any(is_free_text_column(table, name) for name in unassigned):
            text = select_single_column(table, unassigned, is_free_text_column, "notes", "text_col")
    published = None
    if text and options.text_time_col:
        published = table.require_column(options.text_time_col, "text_time_col")
    elif text:
        published = table.find_column(PUBLISHED_NAMES)
    return SeriesColumns(
        ids, time, parts, end, targets, future_covariates, past_covariates, text, published
    )


def find_text_column(
    table: Table,
    name: str | None,
    assigned: Iterable[str | None] = (),
    default_names: Iterable[str] = (),
) -> str:
    """Returns the text column of a table of notes or events: `name`, if it is set."""
    if name:
        return table.require_column(name, "text_col")
    unassigned = [name for name in table.frame if name not in assigned]
    predicate = (
        is_free_text_column
        if any(is_free_text_column(table, name) for name in unassigned)
        else is_string_column
    )
    return table.find_column((*_TEXT_NAMES, *default_names)) or select_single_column(
        table, unassigned, predicate, "text", "text_col"
    )


def match_id_columns(
    table: Table, keys: pd.DataFrame, id_columns: tuple[str, ...], assigned: Iterable[str]
) -> tuple[dict[str, str], list[str]]:
    """Finds the columns of a table, such as notes, that identify each row's series.

    Args:
        table: The table to search.
        keys: Each series' attributes. A matching column shares values with one of them.
        id_columns: The id columns among `keys`, which also match by name alone.
        assigned: Columns of `table` that have other roles.

    Returns:
        The table's column for each matched column of `keys`, and messages.
    """
    assigned = {*assigned, table.find_column(_TEXT_NAMES) or ""}
    unassigned = [
        name for name in table.frame if name not in assigned and not name.startswith(UNNAMED_PREFIX)
    ]
    matches = {key: name for key in id_columns if (name := table.find_column([key]))}
    if (
        len(id_columns) == 1
        and not matches
        and (name := table.find_column([*_ID_NAMES[:-1], "ticker", "symbol"]))
    ):
        matches[id_columns[0]] = name
    messages: list[str] = []
    for key in (key for key in keys if key not in matches):
        ids = pd.Index(format_ids(keys[key]).unique())
        match_fractions = {
            name: find_id_indices(table.frame[name].dropna(), ids).notna().mean()
            for name in unassigned
            if name not in matches.values()
        }
        for name in sorted(match_fractions, key=lambda name: -match_fractions[name]):
            is_numeric = match_fractions[name] > 0 and is_numeric_column(table, name)
            if match_fractions[name] > 0 and (not is_numeric or _ID_NAME_PATTERN.search(name)):
                matches[key] = name
                break
            if is_numeric and match_fractions[name] > 0.5:
                message = f"{table.name}: {name!r} is not taken for ids. If it is, call it {key!r}."
                messages.append(DataWarning(message))
    return matches, messages


def _infer_target_column(table: Table, unassigned: list[str]) -> str:
    candidates = [
        name
        for name in unassigned
        if is_numeric_column(table, name) or is_quantity_column(table, name)
    ] or [name for name in unassigned if is_suffixed_column(table, name)]
    return select_single_column(
        table, candidates, lambda *_: True, "values to forecast", "target_cols"
    )


def _infer_id_columns(
    table: Table, options: ReadOptions, time: str, unassigned: list[str]
) -> tuple[str, ...]:
    if options.id_col:
        return tuple(table.require_column(name, "id_col") for name in options.id_col)
    frame, default_column = table.frame, table.find_column(_ID_NAMES)
    codes = pd.DataFrame({name: _factorize_cells(frame[name]) for name in unassigned})
    cardinalities = codes.max() + 1
    repeated_columns = [name for name in unassigned if cardinalities[name] <= len(frame) / 2]
    default_ids = (default_column,) if default_column and default_column in repeated_columns else ()
    if not repeated_columns or (default_ids and (options.duplicates or len(repeated_columns) == 1)):
        return default_ids
    codes[time] = _factorize_cells(frame[time])
    date_count = codes[time].max() + 1

    def is_unique_key(*names: str) -> bool:
        is_complete = (codes[list(names)] >= 0).all(axis=None)
        return is_complete and codes.duplicated([*names, time]).mean() < _MAX_DUPLICATE_FRACTION

    if is_unique_key(*default_ids) if default_ids else date_count > 0.75 * len(frame):
        return default_ids
    if not default_ids and (
        single_keys := [name for name in repeated_columns if is_unique_key(name)]
    ):
        smallest = [
            name for name in single_keys if cardinalities[name] == cardinalities[single_keys].min()
        ]
        return (select_single_column(table, smallest, lambda *_: True, "series ids", "id_col"),)
    labels = [
        name
        for name in repeated_columns
        if name not in default_ids and cardinalities[name] > 1 and not options.duplicates
        if _ID_NAME_PATTERN.search(name)
        or (is_string_column(table, name) and not is_free_text_column(table, name))
    ]
    selected = [*default_ids, *labels]
    if not labels or not is_unique_key(*selected):
        return default_ids
    for name in reversed(labels):
        reduced = [other_name for other_name in selected if other_name != name]
        selected = reduced if is_unique_key(*reduced) else selected
    # Enough columns make any transaction unique, so each key must also have most dates.
    is_dense = len(codes[selected].drop_duplicates()) * date_count <= 2 * len(frame)
    is_valid = is_dense and len(selected) <= _MAX_ID_COLUMNS
    return tuple(name for name in frame if name in selected) if is_valid else default_ids


def _factorize_cells(cells: pd.Series) -> pd.Series:
    """Returns an integer code for each of `cells`. Nested JSON values compare as text."""
    is_nested = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("mixed")
    return (cells.astype(str) if is_nested else cells).factorize()[0]
