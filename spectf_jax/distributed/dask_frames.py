"""Partitions and forecasts Dask frames. It needs Dask, but not the `distributed` package."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from spectf_jax.distributed.auxiliary_tables import ALL_PARTITIONS, select_partition_tables
from spectf_jax.distributed.chunked_table import plan_partitions
from spectf_jax.distributed.partitioning import PartitionPlan
from spectf_jax.distributed.tasks import PartitionResult, PredictCall

_log = logging.getLogger(__name__)

_PARTITION_COLUMN, _ROW_COLUMN = "__spectf_partition__", "__spectf_row__"


class DaskChunk(NamedTuple):
    """One Dask partition of the caller's frame."""

    frame: dd.DataFrame

    def __call__(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Computes and returns `columns`, by default all."""
        return (self.frame if columns is None else self.frame[list(columns)]).compute()


@dataclasses.dataclass(frozen=True)
class DaskTable:
    """A Dask frame that is indexed by row number."""

    frame: dd.DataFrame
    name: str = "The series frame"

    @classmethod
    def from_frame(cls, frame: dd.DataFrame) -> "DaskTable":
        """Returns `frame` indexed by row number. An index of dates or ids becomes a column."""
        index = frame.index
        has_data = index.name not in (None, "__null_dask_index__") or index.dtype.kind == "M"
        frame = frame.reset_index(drop=not has_data or index.name in frame.columns)
        first_rows = np.cumsum([1, *frame.map_partitions(len).compute()])
        return cls(frame.map_partitions(_set_row_numbers, first_rows, meta=frame._meta))

    @property
    def columns(self) -> list[str]:
        """The column names."""
        return list(self.frame.columns)

    def split_chunks(self, max_rows: int) -> list[DaskChunk]:
        """Returns the frame's Dask partitions, ignoring `max_rows`."""
        return [DaskChunk(partition) for partition in self.frame.partitions]


def map_chunks(function: Callable[[Any], Any], chunks: Sequence[DaskChunk]) -> Iterator[Any]:
    """Yields `function` of each of `chunks`, run where the chunk is computed. It is a `Mapper`."""
    frames = [chunk.frame.to_delayed()[0] for chunk in chunks]
    return iter(dask.compute(*(dask.delayed(_apply_to_chunk)(function, frame) for frame in frames)))


def predict(call: PredictCall, series: dd.DataFrame) -> dd.DataFrame:
    """Scans the ids and dates of `series` eagerly, and returns the forecast as a lazy frame."""
    table = DaskTable.from_frame(series)
    partitioned = plan_partitions(
        table, call.options, call.horizon, map_chunks, fitted_columns=call.fitted_columns
    )
    plan = partitioned.plan
    meta = table.frame._meta.assign(**{_ROW_COLUMN: 0, _PARTITION_COLUMN: 0})
    shuffled = table.frame.map_partitions(_add_shuffle_columns, plan, meta=meta).set_index(
        _PARTITION_COLUMN, divisions=[*range(plan.partition_count + 1)]
    )
    partitions = [dask.delayed(_restore_row_order)(rows) for rows in shuffled.to_delayed()]
    find_candidates = dask.delayed(call.build_candidate_finder(partitioned))
    job, tables = call.build_job(partitioned, dask.compute(*map(find_candidates, partitions)))
    # Forecasting only the reference series gives the output schema, and raises common errors early.
    reference_result = job.forecast_partition(
        ALL_PARTITIONS, job.reference_rows.head(0), select_partition_tables(tables, ALL_PARTITIONS)
    )
    forecast_partition = dask.delayed(job.forecast_partition, traverse=False)
    results = [
        forecast_partition(
            index, rows, dask.delayed(select_partition_tables(tables, index), traverse=False)
        )
        for index, rows in enumerate(partitions)
    ]
    forecasts = [
        dask.delayed(_extract_forecast)(result, results[0].reference_dates) for result in results
    ]
    return dd.from_delayed(forecasts, reference_result.forecast.head(0), verify_meta=False)


def _set_row_numbers(
    frame: pd.DataFrame, first_rows: np.ndarray, partition_info: Any = None
) -> pd.DataFrame:
    return frame.set_axis(first_rows[partition_info["number"]] + np.arange(len(frame)))


def _apply_to_chunk(function: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
    return function(lambda columns=None: frame)


def _add_shuffle_columns(frame: pd.DataFrame, plan: PartitionPlan) -> pd.DataFrame:
    partition_ids = plan.assign_partitions(frame)
    return frame.assign(**{_ROW_COLUMN: frame.index, _PARTITION_COLUMN: partition_ids})


def _restore_row_order(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_index(_ROW_COLUMN).rename_axis(None).sort_index()


def _extract_forecast(result: PartitionResult, expected_dates: pd.DataFrame) -> pd.DataFrame:
    result.check_reference_dates(expected_dates)
    for warning in result.warnings:
        _log.warning("%s", warning)
    return result.forecast
