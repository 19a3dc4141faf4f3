"""Loads statements from strings, a table or a file, and enforces the size limits."""

import os
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import pandas as pd

from spectf_jax.data.dated_text import read_texts
from spectf_jax.errors import InputError
from spectf_jax.files import parse_local_path
from spectf_jax.statements.claims import Statement
from spectf_jax.statements.context import StatementContext, convert_to_wall_time
from spectf_jax.tables.columns import roles
from spectf_jax.tables.columns.ids import find_id_indices, format_ids
from spectf_jax.tables.formats.readers import decode_text
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table, TableSource, read_table
from spectf_jax.tables.time.dates import parse_dates

MAX_STATEMENT_CHARACTERS = 50_000
MAX_TOTAL_CHARACTERS = 2_000_000
_TEXT_SUFFIXES = ("", ".txt", ".md", ".text")

StatementSource: TypeAlias = Sequence[str | os.PathLike[str] | Table] | TableSource


def read_statement_files(source: StatementSource, options: ReadOptions) -> list[str | Table]:
    """Returns the texts and the tables of `source`, with all its files read.

    A string is a text if it is in a list, and otherwise a path. A text file is one statement.
    """
    if isinstance(source, list | tuple):
        if not all(isinstance(item, str | os.PathLike | Table) for item in source):
            raise InputError("Each item of a list of statements must be a string or a Path.")
        return [x if isinstance(x, str) else _read_source(x, options) for x in source]
    return [_read_source(source, options)]


def _read_source(source: Any, options: ReadOptions) -> str | Table:
    is_path = isinstance(source, str | os.PathLike) and str(source) != "-"
    if not (is_path and _is_text_file(source)):
        return read_table(source, "statements", options)
    with parse_local_path(source).open("rb") as file:
        # A character has at most 4 bytes, so a longer file fails the length check.
        data = file.read(4 * (MAX_STATEMENT_CHARACTERS + 2))
    return decode_text(data, options.encoding).unicode_markup or ""


def load_statements(
    source: StatementSource, context: StatementContext, options: ReadOptions
) -> list[Statement]:
    """Returns the statements of `source`. Raises `InputError` if they are over a size limit."""
    statements: list[Statement] = []
    for item in read_statement_files(source, options):
        statements += (
            [Statement(item)] if isinstance(item, str) else _read_rows(item, context, options)
        )
    _check_lengths(statements)
    return [x._replace(text=unicodedata.normalize("NFC", x.text)) for x in statements]


def _is_text_file(source: str | os.PathLike[str]) -> bool:
    path = parse_local_path(source)
    # `Path.is_file` raises an error if a statement is too long to be a file name.
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(
            f"There is no file {str(source)[:80]!r}. To give the text itself, use --statement, "
            "or in Python put it in a list."
        )
    return path.suffix.lower() in _TEXT_SUFFIXES


def _check_lengths(statements: list[Statement]) -> None:
    for number, statement in enumerate(statements, 1):
        if len(statement.text) > MAX_STATEMENT_CHARACTERS:
            raise InputError(
                f"Statement {number} is over the limit of {MAX_STATEMENT_CHARACTERS:,} characters. "
                "Split it into the rows of a table."
            )
    if sum(len(statement.text) for statement in statements) > MAX_TOTAL_CHARACTERS:
        raise InputError(
            f"The statements are over the limit of {MAX_TOTAL_CHARACTERS:,} characters."
        )


def _read_rows(table: Table, context: StatementContext, options: ReadOptions) -> list[Statement]:
    if table.frame.empty:
        return []
    published_column = table.find_column(roles.PUBLISHED_NAMES)
    if not published_column and (date_column := table.find_column(roles.TIME_NAMES)):
        raise InputError(
            f"{table.name}: the column {date_column!r} is ambiguous. Call it 'published' if it is "
            "when each statement was written, or else put the dates in the text."
        )
    id_columns = {name: column for name in context.ids if (column := table.find_column([name]))}
    taken = [published_column, *id_columns.values()]
    texts = read_texts(
        table, roles.find_text_column(table, None, taken, ("statement", "statements"))
    )
    published = pd.Series(pd.NaT, table.frame.index)
    if published_column:
        published = parse_dates(table, published_column, options).first
    ids = {
        name: _match_ids(table, column, context.ids[name]) for name, column in id_columns.items()
    }
    return [
        Statement(
            text,
            None
            if pd.isna(published[row])
            else convert_to_wall_time(published[row], context.timezone),
            {name: (values[row],) for name, values in ids.items() if row in values},
        )
        for row, text in texts.items()
    ]


def _match_ids(table: Table, column: str, values: Sequence[Any]) -> dict[Any, Any]:
    """Returns the id that each row names. An unknown id is returned as it is written."""
    cells, values = table.frame[column].dropna(), list(values)
    indices = find_id_indices(cells, pd.Index(format_ids(pd.Series(values))))
    return {
        row: cells[row] if pd.isna(index) else values[int(index)]
        for row, index in indices.items()
        if pd.notna(index) or str(cells[row]).lower() not in ("all", "(all)", "*")
    }
