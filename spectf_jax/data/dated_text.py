"""Parses the text, date and id columns of a table of notes or events."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.tables.columns import roles
from spectf_jax.tables.columns.ids import match_series
from spectf_jax.tables.columns.numbers import MISSING_VALUE_TOKENS
from spectf_jax.tables.table import Table, format_names
from spectf_jax.tables.time.dates import TimeReference

MAX_NOTE_CHARACTERS = 1_000_000
UNDATED = np.iinfo(np.int64).min


class SeriesKeys(NamedTuple):
    """The `keys` by which a table may identify series. `id_columns` are the explicit ids."""

    keys: pd.DataFrame
    id_columns: tuple[str, ...]


class TextColumns(NamedTuple):
    """The date columns of a table of notes or events. At least one is set."""

    published: str | None
    end: str | None
    date: str | None


def read_texts(table: Table, column: str) -> pd.Series:
    """Returns the normalized texts of `column`, without empty cells and tokens such as NA."""
    texts = table.frame[column].dropna().astype(str).str.strip()
    texts = texts[~texts.str.lower().isin(("", *MISSING_VALUE_TOKENS))]
    texts = texts.str.normalize("NFC").str.replace("\r\n", "\n").str.replace("\u00a0", " ")
    is_too_long = texts.str.len() > MAX_NOTE_CHARACTERS
    if is_too_long.any():
        raise table.build_cell_error(
            column, is_too_long, f"is over {MAX_NOTE_CHARACTERS:,} characters long."
        )
    return texts


def find_date_columns(
    table: Table, time_reference: TimeReference, published: str | None
) -> tuple[Table, TextColumns, list[str]]:
    """Returns `table` with date components merged, its date columns, and all columns used."""
    options = time_reference.options
    published = (
        table.require_column(published, "text_time_col")
        if published
        else table.find_column(roles.PUBLISHED_NAMES)
    )
    end = table.find_column(roles.END_NAMES)
    series_time_columns = tuple(
        filter(None, (table.find_column([name]) for name in options.time_col))
    )
    remaining = table.replace_frame(table.frame.drop(columns=list({published, end} - {None})))
    times: tuple[str, ...] = ()
    if remaining.find_column(roles.TIME_NAMES) or not (published or end):
        named_columns = () if remaining.find_column(roles.TIME_NAMES) else series_time_columns
        times = roles.find_time_columns(remaining, named_columns, "text_time_col")
    date = None
    if times:
        table, date, _ = roles.merge_time_columns(table, times, options)
    columns = TextColumns(published, end, date)
    return table, columns, [*times, *filter(None, columns)]


def parse_instants(
    table: Table,
    rows: pd.Index,
    time_reference: TimeReference,
    columns: Iterable[str | None],
    side: str,
) -> np.ndarray:
    """Returns each row's `side` instant (`first` or `last`) in the first non-empty column."""
    instants = pd.Series(UNDATED, table.frame.index)
    for column in filter(None, columns):
        if ((instants == UNDATED) & table.frame[column].notna()).any():
            parsed = time_reference.parse_intervals(table, column)[side].reindex(
                instants.index, fill_value=UNDATED
            )
            instants = instants.where(instants != UNDATED, parsed)
    return instants[rows].to_numpy()


def read_text_rows(
    table: Table,
    series_keys: SeriesKeys,
    assigned_columns: list[str],
    text: str | None,
    default_names: Iterable[str] = (),
) -> tuple[str, pd.DataFrame, str, list[str], dict[str, str]]:
    """Parses the text column and the id columns of `table`.

    Returns:
        The name of the text column; a frame of each row's `text` and `series`, as `match_series`
        codes them; a phrase that says which series the rows apply to; messages; and the result of
        `match_id_columns`.
    """
    named_columns = [table.require_column(text, "text_col")] if text else []
    ids, messages = roles.match_id_columns(
        table, series_keys.keys, series_keys.id_columns, [*assigned_columns, *named_columns]
    )
    column = roles.find_text_column(table, text, [*assigned_columns, *ids.values()], default_names)
    series = match_series(table, ids, series_keys.keys).rename("series")
    rows = read_texts(table, column).to_frame("text").join(series, how="inner")
    scope = (
        f"belong to the series in {format_names(ids.values())}" if ids else "apply to every series"
    )
    return column, rows, scope, [*table.messages, *messages], ids
