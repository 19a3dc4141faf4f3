"""Reads a directory of Parquet files in chunks, and shuffles its rows into partitions on disk."""

import collections
import contextlib
import dataclasses
import itertools
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from spectf_jax.distributed.partitioning import PartitionPlan
from spectf_jax.errors import InputError
from spectf_jax.files import replace_atomically

_INDEX_COLUMN_PATTERN = re.compile(r"__index_level_\d+__|__null_dask_index__")
# Fits in int64, and is not zero-padded.
_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,17}|__HIVE_DEFAULT_PARTITION__")


class ParquetChunk(NamedTuple):
    """Consecutive row groups with the dataset's schema, and the number of their first row."""

    row_groups: pa.dataset.Dataset
    first_row: int

    def __call__(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Returns `columns`, by default all, indexed by row number in the dataset."""
        with _translate_arrow_errors(self.row_groups.files[0]):
            table = self.row_groups.to_table(columns=columns and list(columns))
        row_numbers = range(self.first_row, self.first_row + table.num_rows)
        return table.to_pandas(ignore_metadata=True).set_axis(row_numbers)


class StagedPartition(NamedTuple):
    """A partition on disk: the record batch at index `partition_id` in each of `paths`."""

    paths: list[Path]
    partition_id: int

    def __call__(self) -> pd.DataFrame:
        """Returns the partition's rows in dataset order."""
        tables = []
        for path in self.paths:
            with pa.ipc.open_file(path) as file:
                tables.append(pa.table(file.get_batch(self.partition_id)))
        # A column that is entirely null in one chunk may have a different type there.
        return pa.concat_tables(tables, promote_options="permissive").to_pandas()


@dataclasses.dataclass(frozen=True)
class ParquetDataset:
    """The Parquet files under a directory. Hive subdirectories such as `store=7/` add columns."""

    name: str
    dataset: pa.dataset.Dataset

    @classmethod
    def from_directory(cls, path: Path) -> "ParquetDataset":
        """Returns the dataset under `path`, ignoring names that start with `.` or `_`."""
        if (path / "_delta_log").exists():
            raise InputError(
                f"{path} is a Delta Lake table, whose files may include deleted and outdated rows. "
                "Export it as plain Parquet, or pass it as a frame."
            )
        root = path.resolve()
        with _translate_arrow_errors(path):
            dataset = pa.dataset.dataset(root, format="parquet")
            schemas = [file.physical_schema for file in dataset.get_fragments()]
            if not schemas:
                raise InputError(f"The directory {path} has no Parquet files.")
            # Polars stores a partition key in the files too, with its exact type.
            hive_fields = [
                field
                for field in _infer_hive_fields(root, dataset.files)
                if not all(field.name in schema.names for schema in schemas)
            ]
            hive_names = {field.name for field in hive_fields}
            file_fields = [
                _normalize_dictionary(field)
                for field in pa.unify_schemas(schemas, promote_options="permissive")
                if field.name not in hive_names and not _is_row_index(field)
            ]
            schema = pa.schema(hive_fields + file_fields)
            hive = pa.dataset.partitioning(pa.schema(hive_fields), flavor="hive")
            return cls(str(path), pa.dataset.dataset(root, schema, "parquet", partitioning=hive))

    @property
    def columns(self) -> list[str]:
        """The column names."""
        return self.dataset.schema.names

    def split_chunks(self, max_rows: int) -> list[ParquetChunk]:
        """Returns chunks of at most `max_rows` rows, or of one row group if that is larger."""
        chunks: list[tuple[list[pa.dataset.Fragment], int]] = [([], 1)]
        dataset, row_count = self.dataset, 0
        with _translate_arrow_errors(self.name):
            for file in dataset.get_fragments():
                for row_group in file.row_groups:
                    if row_count and row_count + row_group.num_rows > max_rows:
                        chunks.append(([], chunks[-1][1] + row_count))
                        row_count = 0
                    chunks[-1][0].append(file.subset(row_group_ids=[row_group.id]))
                    row_count += row_group.num_rows
        arguments = (dataset.schema, dataset.format, dataset.filesystem)
        return [
            ParquetChunk(pa.dataset.FileSystemDataset(row_groups, *arguments), first_row)
            for row_groups, first_row in chunks
            if row_groups
        ]


def stage_chunk(chunk: ParquetChunk, plan: PartitionPlan, staging_directory: Path) -> Path:
    """Writes `chunk` with one record batch for each partition of `plan`, and returns the path."""
    frame = chunk()
    partition_ids = plan.assign_partitions(frame)
    order = np.argsort(partition_ids, kind="stable")
    offsets = np.searchsorted(partition_ids[order], np.arange(plan.partition_count + 1))
    table = pa.Table.from_pandas(frame.iloc[order], preserve_index=True)
    # pandas keeps text in chunked arrays, and a record batch needs contiguous ones.
    batch = pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)
    path = staging_directory / f"rows-{chunk.first_row}.arrow"
    with (
        replace_atomically(path) as temporary_path,
        pa.ipc.new_file(temporary_path, batch.schema) as file,
    ):
        for start, stop in itertools.pairwise(offsets):
            file.write_batch(batch.slice(start, stop - start))
    return path


def _is_row_index(field: pa.Field) -> bool:
    return bool(_INDEX_COLUMN_PATTERN.fullmatch(field.name)) and pa.types.is_integer(field.type)


def _normalize_dictionary(field: pa.Field) -> pa.Field:
    """Returns `field` with signed dictionary indices. pandas cannot read Polars' unsigned ones."""
    if not pa.types.is_dictionary(field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type))


def _infer_hive_fields(root: Path, file_paths: list[str]) -> list[pa.Field]:
    """Returns a field for each key of the `key=value` directories between `root` and its files.

    A key with a zero-padded value such as `store=007` is a string, though Arrow would infer 7.
    """
    values_by_key = collections.defaultdict(set)
    for file_path in file_paths:
        for name in Path(file_path).parent.relative_to(root).parts:
            key, separator, value = name.partition("=")
            if separator:
                values_by_key[urllib.parse.unquote(key)].add(value)
    return [
        pa.field(key, pa.int64() if all(map(_INTEGER_PATTERN.fullmatch, values)) else pa.string())
        for key, values in values_by_key.items()
    ]


@contextlib.contextmanager
def _translate_arrow_errors(path: object) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as part of a Parquet dataset: {error}") from error
