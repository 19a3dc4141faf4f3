"""A table with a clean header, from a frame or a file. Cells are parsed later, by role."""

import dataclasses
import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.formats.readers import read_file
from spectf_jax.tables.options import ReadOptions

UNNAMED_PREFIX = "Unnamed: "


class MeltSource(NamedTuple):
    """The row numbers and date columns of a wide table, and the long columns made of them."""

    row_numbers: pd.Index
    date_columns: list[str]
    melted_columns: tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows under named columns.

    Attributes:
        frame: The cells, indexed by row number. Text is stripped, and empty cells are missing.
        name: The table's name in messages.
        separator: The field separator of a text file, which hints at its decimal mark.
        messages: Descriptions of how the rows were read.
        categorical: Columns that had a categorical dtype in the source frame.
        melt_source: Where the cells were in a table that had dates as columns.
    """

    frame: pd.DataFrame
    name: str
    separator: str | None = None
    messages: tuple[str, ...] = ()
    categorical: frozenset[str] = frozenset()
    melt_source: MeltSource | None = None

    def get_row_number(self, row: int) -> int:
        """Returns the source's row number for the index `row` of `frame`."""
        if not self.melt_source:
            return row
        return self.melt_source.row_numbers[(row - 1) % len(self.melt_source.row_numbers)]

    def build_cell_error(self, column: str, invalid_mask: pd.Series, reason: str) -> InputError:
        """Returns an error that quotes the first cell of `column` where `invalid_mask` is true."""
        row = invalid_mask.idxmax()
        cell = str(self.frame[column][row])[:60]
        if (source := self.melt_source) and column in source.melted_columns:
            column = source.date_columns[(row - 1) // len(source.row_numbers)]
        return InputError(
            f"{self.name}, row {self.get_row_number(row)}, column {column!r}: {cell!r} {reason}"
        )

    def replace_frame(self, frame: pd.DataFrame, *messages: str) -> "Table":
        """Returns the table with the cells of `frame`, and with `messages` appended."""
        return dataclasses.replace(self, frame=frame, messages=(*self.messages, *messages))

    def find_column(self, names: Iterable[str]) -> str | None:
        """Returns the column that matches the first of `names`, ignoring case and spacing."""
        for name in names:
            matches = [
                column
                for column in self.frame
                if normalize_column_name(column) == normalize_column_name(name)
            ]
            if matches:
                return name if name in matches else matches[0]
        return None

    def require_column(self, name: str, option_name: str) -> str:
        """Returns the column `name`, or raises an `InputError` that names `option_name`."""
        if column := self.find_column([name]):
            return column
        raise InputError(
            f"{self.name} has no column {name!r} for {format_option(option_name)}. "
            f"Its columns are {format_names(self.frame)}."
        )


class ArrowStream(Protocol):
    """A Polars frame, an Arrow table or any other that Arrow can read."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


TableSource: TypeAlias = pd.DataFrame | pd.Series | ArrowStream | str | os.PathLike[str] | Table


def read_table(source: TableSource, role: str, options: ReadOptions | None = None) -> Table:
    """Returns `source` as a table; `-` is standard input. `role` names it, such as `notes`."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        contents = read_file(source, role, options or ReadOptions())
        frame = contents.frame if contents.has_row_numbers else _assign_row_numbers(contents.frame)
        return _clean_table(Table(frame, contents.name, contents.separator, contents.messages))
    if isinstance(source, pd.Series):
        source = source.to_frame("y" if source.name is None else source.name)
    elif not isinstance(source, pd.DataFrame):
        if not hasattr(source, "__arrow_c_stream__"):
            raise InputError(f"The {role} must be a frame or a path, not {type(source)}.")
        source = _convert_arrow_table(pa.table(source))
    return _clean_table(Table(_assign_row_numbers(source), f"The {role} frame"))


def normalize_column_name(name: str) -> str:
    """Returns `name` in lower case, without spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def format_names(names: Iterable[object], max_count: int = 30) -> str:
    """Returns up to `max_count` of `names`, quoted for a message."""
    quoted = [repr(name) for name in names]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def _convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    # Polars' categories have unsigned codes and string views, which pandas cannot take.
    for column_index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            cells = pa.array(table.column(column_index).to_pylist()).dictionary_encode()
            table = table.set_column(column_index, field.name, cells)
    return table.to_pandas()


def _assign_row_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Returns `frame` indexed from 1. An index of dates or ids becomes columns."""
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis(_join_column_levels(frame.columns), axis=1)
    index = frame.index
    has_data = any(index.names) or not pd.api.types.is_numeric_dtype(index)
    if has_data and not set(index.names) & set(frame.columns):
        names = [
            name or _name_index_level(index.get_level_values(level), level, frame.columns)
            for level, name in enumerate(index.names)
        ]
        frame = frame.reset_index(names=names)
    return frame.set_axis(range(1, len(frame) + 1))


def _name_index_level(index: pd.Index, level: int, existing_names: pd.Index) -> str:
    is_datetime = index.dtype.kind == "M" or index.inferred_type in ("period", "date", "datetime")
    return (
        "date" if is_datetime and "date" not in existing_names else f"{UNNAMED_PREFIX}index {level}"
    )


def _join_column_levels(columns: pd.MultiIndex) -> list[str]:
    """Returns column names joined from the levels of `columns` that vary."""
    levels = [columns.get_level_values(level).astype(str) for level in range(columns.nlevels)]
    varying_levels = [level for level in levels if level[level != ""].nunique() > 1] or levels[:1]
    return [" ".join(parts) for parts in zip(*varying_levels, strict=True)]


def _clean_table(table: Table) -> Table:
    columns, categorical = {}, set()
    for column_index, (label, column) in enumerate(table.frame.items()):
        label = " ".join(str(label).split()) or f"{UNNAMED_PREFIX}{column_index}"
        if str(column.dtype).startswith(("category", "dictionary")):
            categorical.add(label)
        column = _convert_to_default_dtype(column)
        if pd.api.types.infer_dtype(column) == "string":
            column = column.str.strip()
            column = column.mask(is_empty) if (is_empty := column == "").any() else column
        if label in columns:
            raise InputError(f"{table.name} has two columns named {label!r}.")
        if not label.startswith(UNNAMED_PREFIX) or column.notna().any():
            columns[label] = column
    frame = pd.DataFrame(columns)
    if not any(column.notna().all() for column in columns.values()):
        frame = frame.dropna(how="all")
    return dataclasses.replace(table, frame=frame, categorical=frozenset(categorical))


def _convert_to_default_dtype(column: pd.Series) -> pd.Series:
    """Returns a categorical, nullable-string or Arrow-backed `column` in a default dtype."""
    if isinstance(column.dtype, pd.ArrowDtype):
        converted = _convert_arrow_table(pa.table({"cells": pa.array(column)}))["cells"]
        column = converted.set_axis(column.index)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Series(column.to_numpy(object, na_value=np.nan), column.index).infer_objects()
    if isinstance(column.dtype, pd.StringDtype) and column.dtype.na_value is pd.NA:
        return pd.Series(column.to_numpy(object, na_value=np.nan), column.index)
    return column.infer_objects()
