"""Assigns each series to a partition by a hash of its ids."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.columns.ids import format_ids
from spectf_jax.tables.gridded_table import assign_column_roles
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table, format_names, read_table

PARTITION_ROWS = 1_000_000
_REFERENCE_COLUMN_COUNT = 6  # A table with more columns gets proportionally fewer rows.
_ID_INFERENCE_CHUNK_COUNT = 4

#: Applies a function to each item, locally or on workers, and yields the results in order.
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


class ChunkLoader(Protocol):
    """Reads one chunk of a table. A series may span several chunks."""

    def __call__(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Returns the chunk's rows with at least `columns`, by default all."""


@dataclasses.dataclass(frozen=True)
class PartitionPlan:
    """The id columns, and the lowest hash of each partition after the first."""

    id_columns: tuple[str, ...]
    hash_bounds: np.ndarray

    @property
    def partition_count(self) -> int:
        """The number of partitions."""
        return len(self.hash_bounds) + 1

    def assign_partitions(self, frame: pd.DataFrame) -> np.ndarray:
        """Returns the partition id of each row of `frame`."""
        if self.partition_count == 1:
            return np.zeros(len(frame), int)
        return np.searchsorted(self.hash_bounds, hash_ids(frame, self.id_columns), side="right")

    @classmethod
    def from_row_counts(
        cls, row_counts: pd.DataFrame, max_rows: int, horizon: int
    ) -> "PartitionPlan":
        """Returns a plan whose partitions have about `max_rows` rows.

        Args:
            row_counts: The result of `count_rows` for the complete table.
            max_rows: The target size of a partition.
            horizon: The number of forecast rows that each series adds.
        """
        id_columns = tuple(row_counts.columns)
        hashes = hash_ids(row_counts, id_columns)
        sizes = (row_counts.index + horizon).to_series().groupby(hashes).sum()
        partition_ids = (sizes.cumsum() - sizes) // max_rows
        return cls(id_columns, sizes.index[partition_ids.diff() > 0].to_numpy(np.uint64))


def get_default_partition_rows(column_count: int) -> int:
    """Returns the default number of rows in a partition of a table with `column_count` columns."""
    return PARTITION_ROWS * _REFERENCE_COLUMN_COUNT // max(column_count, _REFERENCE_COLUMN_COUNT)


def normalize_ids(ids: pd.Series) -> pd.Series:
    """Returns `ids` as text that is equal for ids that may be merged, such as `A` and `a.`."""
    codes, unique_ids = ids.factorize(use_na_sentinel=False)
    unique_ids = pd.Series(np.asarray(unique_ids))
    text = (
        format_ids(unique_ids).where(unique_ids.notna(), "").astype(str).str.strip().str.casefold()
    )
    text = text.str.replace(r"\s+", " ", regex=True)
    return text.str.replace(r"(\.0?)+$", "", regex=True).iloc[codes].set_axis(ids.index)


def hash_ids(frame: pd.DataFrame, id_columns: Sequence[str]) -> np.ndarray:
    """Returns a hash of each row's normalized `id_columns` that is stable across processes."""
    normalized_ids = pd.DataFrame({name: normalize_ids(frame[name]) for name in id_columns})
    return pd.util.hash_pandas_object(normalized_ids, index=False).to_numpy()


def count_rows(frame: pd.DataFrame, id_columns: Sequence[str]) -> pd.DataFrame:
    """Returns the distinct values of `id_columns` in `frame`, indexed by their row counts."""
    return sum_row_counts([frame[list(id_columns)].set_axis(np.ones(len(frame), int))])


def sum_row_counts(row_counts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Returns the sum of several results of `count_rows`, with two in memory at a time."""
    total = None
    for chunk_counts in row_counts:
        combined = chunk_counts if total is None else pd.concat([total, chunk_counts])
        columns = [combined[name].to_numpy() for name in combined]
        sums = pd.Series(combined.index).groupby(columns, dropna=False, sort=False).sum()
        names = list(combined) if len(columns) > 1 else combined.columns[0]
        total = sums.index.to_frame(name=names).set_axis(sums.to_numpy())
    return total


def build_table(frame: pd.DataFrame, name: str) -> Table:
    """Returns `frame` as a `Table` called `name`, keeping its row numbers for error messages."""
    table = read_table(frame.reset_index(drop=True), "series")
    if not frame.index.is_unique:  # Dask may reorder a shuffled frame on each computation.
        return dataclasses.replace(table, name=name)
    indexed_frame = table.frame.set_axis(frame.index[table.frame.index - 1].to_numpy())
    return dataclasses.replace(table, frame=indexed_frame, name=name)


def infer_id_columns(
    chunks: Sequence[ChunkLoader], header: Table, options: ReadOptions
) -> tuple[str, ...]:
    """Returns the columns of `header` in `options.id_col`, or the ids of the first `chunks`."""
    if options.id_col:
        return tuple(header.require_column(name, "id_col") for name in options.id_col)
    rows = pd.concat([chunk() for chunk in chunks[:_ID_INFERENCE_CHUNK_COUNT]], ignore_index=True)
    table = dataclasses.replace(read_table(rows, "series"), name=header.name)
    id_columns = assign_column_roles(table, options, has_inline_text=False)[1].ids
    if not id_columns and len(chunks) > _ID_INFERENCE_CHUNK_COUNT:
        raise InputError(
            f"{header.name} is too large to read at once, and its first rows have no series ids. "
            f"Name them with {format_option('id_col')}. Its columns are "
            f"{format_names(header.frame)}."
        )
    return tuple(header.require_column(name, "id_col") for name in id_columns)
