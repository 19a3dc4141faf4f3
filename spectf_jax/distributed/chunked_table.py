"""Partitions a Parquet dataset or a Dask frame, and draws the sample that a model is fitted on."""

import dataclasses
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from spectf_jax.distributed import partitioning
from spectf_jax.distributed.auxiliary_tables import (
    ALL_PARTITIONS,
    AuxiliaryTable,
    select_partition_tables,
)
from spectf_jax.distributed.partitioning import ChunkLoader, Mapper, PartitionPlan, hash_ids
from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.gridded_table import assign_column_roles
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table, format_names, read_table


class ChunkedTable(Protocol):
    """A table that is read in chunks, each indexed by row number in the table."""

    @property
    def name(self) -> str:
        """The table's name in messages."""

    @property
    def columns(self) -> list[str]:
        """The column names."""

    def split_chunks(self, max_rows: int) -> Sequence[ChunkLoader]:
        """Returns loaders for chunks of about `max_rows` rows."""


class PartitionedTable(NamedTuple):
    """A table's chunks, its partition plan, its series ids, and options that name its columns."""

    name: str
    chunks: Sequence[ChunkLoader]
    plan: PartitionPlan
    series_ids: pd.DataFrame
    options: ReadOptions

    def index_auxiliary_tables(
        self, tables: dict[str, Any], reference_rows: pd.DataFrame | None = None
    ) -> dict[str, Any]:
        """Reads `tables`, and returns them in the form that `select_partition_tables` accepts.

        Rows about the series in `reference_rows` go to every partition.
        """
        id_columns, tables = self.plan.id_columns, dict(tables)
        for name, source in tables.items():
            if name not in ("as_of", "statements") and not isinstance(source, bool | None):
                tables[name] = read_table(source, "notes" if name == "text" else name, self.options)
        if self.plan.partition_count == 1:
            return tables
        partition_ids = self.plan.assign_partitions(self.series_ids)
        if reference_rows is not None:
            reference_hashes = hash_ids(reference_rows, id_columns)
            is_reference = np.isin(hash_ids(self.series_ids, id_columns), reference_hashes)
            partition_ids[is_reference] = ALL_PARTITIONS
        return tables | {
            name: AuxiliaryTable.from_table(table, self.series_ids, partition_ids, self.options)
            for name, table in tables.items()
            if isinstance(table, Table)
        }


class Sample(NamedTuple):
    """The part of a chunked table that a model is fitted on.

    Attributes:
        tables: The arguments of `fit`: the sampled series and their rows of the other tables.
        full_tables: The complete adjustments and events, where `tables` has only some rows.
        is_complete: Whether the sample has every series.
        series_ids: The ids of every series.
    """

    tables: dict[str, Any]
    full_tables: dict[str, Table]
    is_complete: bool
    series_ids: pd.DataFrame


def is_directory(source: object) -> bool:
    """Returns whether `source` is the path of a directory."""
    return isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()


def is_dask_frame(source: object) -> bool:
    """Returns whether `source` is a Dask frame, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(source, module.DataFrame)


def plan_partitions(
    table: ChunkedTable,
    options: ReadOptions,
    horizon: int,
    mapper: Mapper,
    max_rows: int | None = None,
    fitted_columns: SeriesColumns | None = None,
) -> PartitionedTable:
    """Scans the ids of `table`, and returns its division into partitions of about `max_rows` rows.

    Columns keep their roles in `fitted_columns`, unless `options` names others.
    """
    max_rows = max_rows or partitioning.get_default_partition_rows(len(table.columns))
    chunks = table.split_chunks(max_rows)
    if not chunks:
        raise InputError(f"{table.name} has no rows.")
    header = Table(pd.DataFrame(columns=table.columns), table.name)
    if fitted_columns:
        roles = {
            "id_col": fitted_columns.ids,
            "time_col": fitted_columns.time_columns,
            "target_cols": fitted_columns.targets,
        }
        overrides: dict[str, Any] = {
            role: names
            for role, names in roles.items()
            if not getattr(options, role) and all(header.find_column([name]) for name in names)
        }
        options = dataclasses.replace(options, **overrides)
    id_columns = partitioning.infer_id_columns(chunks, header, options)
    if not id_columns:
        plan = PartitionPlan((), np.zeros(0, np.uint64))
        return PartitionedTable(table.name, chunks, plan, pd.DataFrame(), options)
    count_rows = functools.partial(_count_chunk_rows, id_columns=id_columns)
    row_counts = partitioning.sum_row_counts(mapper(count_rows, chunks))
    plan = PartitionPlan.from_row_counts(row_counts, max_rows, horizon)
    options = dataclasses.replace(options, id_col=id_columns)
    return PartitionedTable(table.name, chunks, plan, row_counts.dropna(ignore_index=True), options)


def sample_tables(
    partitioned: PartitionedTable, options: ReadOptions, mapper: Mapper, tables: dict[str, Any]
) -> Sample:
    """Returns `series` and `tables` for partition 0, which is a random sample of the series."""
    plan = partitioned.plan
    rows = pd.concat(
        mapper(functools.partial(_read_first_partition, plan=plan), partitioned.chunks)
    )
    table = partitioning.build_table(rows, partitioned.name)
    if plan.partition_count > 1:
        check_id_columns(
            table, plan, assign_column_roles(table, options, has_inline_text=False)[1].ids
        )
        sample_size, series_count = (
            len(np.unique(hash_ids(frame, plan.id_columns)))
            for frame in (rows, partitioned.series_ids)
        )
        message = (
            f"The model is fitted on a sample of {sample_size:,} of the {series_count:,} series."
        )
        table = table.replace_frame(table.frame, message)
    indexed_tables = partitioned.index_auxiliary_tables(tables)
    full_tables = {
        name: indexed.table
        for name, indexed in indexed_tables.items()
        if name in ("adjustments", "events") and isinstance(indexed, AuxiliaryTable)
    }
    sampled_tables = {"series": table} | select_partition_tables(indexed_tables, 0)
    return Sample(sampled_tables, full_tables, plan.partition_count == 1, partitioned.series_ids)


def check_id_columns(table: Table, plan: PartitionPlan, id_columns: Sequence[str]) -> None:
    """Raises `InputError` if `plan` hashes a column outside the `id_columns` of `table`.

    Such a plan would split a series across partitions.
    """
    if not all(table.find_column([name]) in id_columns for name in plan.id_columns):
        raise InputError(
            f"{table.name} is read in partitions, and not all have the inferred series ids "
            f"{format_names(plan.id_columns)}. Name the ids with {format_option('id_col')}."
        )


def _count_chunk_rows(chunk: ChunkLoader, id_columns: tuple[str, ...]) -> pd.DataFrame:
    return partitioning.count_rows(chunk(id_columns), id_columns)


def _read_first_partition(chunk: ChunkLoader, plan: PartitionPlan) -> pd.DataFrame:
    frame = chunk()
    return frame[plan.assign_partitions(frame) == 0]
