"""Splits the notes, events, adjustments and future covariates by partition."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.data.adjustment_table import NUMERIC_COLUMNS
from spectf_jax.distributed.partitioning import normalize_ids
from spectf_jax.tables.columns import roles
from spectf_jax.tables.columns.ids import EVERY_SERIES, NO_SERIES, match_series
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table

ALL_PARTITIONS = -1


class AuxiliaryTable(NamedTuple):
    """A table, and its row indices by partition id or `ALL_PARTITIONS`."""

    table: Table
    row_indices: dict[int, np.ndarray]

    @classmethod
    def from_table(
        cls, table: Table, series_ids: pd.DataFrame, partition_ids: np.ndarray, options: ReadOptions
    ) -> "AuxiliaryTable":
        """Returns `table` matched against the ids of all series, which no one partition has.

        Args:
            table: Rows that may name series. Those with unknown ids go to partition 0.
            series_ids: The ids of every series.
            partition_ids: The partition of each row of `series_ids`.
            options: How to read the tables.
        """
        named = (options.text_col, options.text_time_col, *options.time_col, *options.known_cols)
        non_id_names = (
            *filter(None, named),
            *roles.TIME_NAMES,
            *roles.END_NAMES,
            *roles.PUBLISHED_NAMES,
            *NUMERIC_COLUMNS,
        )
        non_id_columns = filter(None, (table.find_column([name]) for name in non_id_names))
        id_columns, messages = roles.match_id_columns(
            table, series_ids, tuple(series_ids), non_id_columns
        )
        frame = table.frame.rename(columns={column: name for name, column in id_columns.items()})
        row_ids = pd.DataFrame(
            {name: normalize_ids(frame[name]) for name in id_columns}, frame.index
        )
        row_ids = row_ids.where(frame[list(id_columns)].notna()).reset_index(drop=True)
        series_indices = match_series(
            table.replace_frame(row_ids),
            {name: name for name in id_columns},
            series_ids.apply(normalize_ids),
        )
        row_partition_ids = np.select(
            [series_indices == EVERY_SERIES, series_indices == NO_SERIES],
            [ALL_PARTITIONS, 0],
            partition_ids[series_indices.clip(lower=0)],
        )
        row_indices = series_indices.index.to_series().groupby(row_partition_ids).unique()
        return cls(table.replace_frame(frame, *messages), row_indices.to_dict())

    def select_rows(self, partition_id: int) -> Table | None:
        """Returns the rows that apply to the partition `partition_id`, or None if none do."""
        keys = self.row_indices.keys() & {partition_id, ALL_PARTITIONS}
        if not keys:
            return None
        indices = np.unique(np.concatenate([self.row_indices[key] for key in keys]))
        return dataclasses.replace(self.table, frame=self.table.frame.iloc[indices])


def select_partition_tables(tables: dict[str, Any], partition_id: int) -> dict[str, Any]:
    """Returns `tables` with each `AuxiliaryTable` reduced to its rows for `partition_id`.

    A table with no such rows becomes False, or None in the case of `future`.
    """
    return {
        name: table.select_rows(partition_id) or (None if name == "future" else False)
        if isinstance(table, AuxiliaryTable)
        else table
        for name, table in tables.items()
    }
