"""Forecasts a Parquet dataset one partition at a time, into a frame or another directory."""

import contextlib
import functools
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from spectf_jax.distributed.auxiliary_tables import select_partition_tables
from spectf_jax.distributed.chunked_table import plan_partitions
from spectf_jax.distributed.parquet import ParquetDataset, StagedPartition, stage_chunk
from spectf_jax.distributed.partitioning import Mapper
from spectf_jax.distributed.tasks import ForecastJob, PartitionResult, PredictCall
from spectf_jax.errors import format_count
from spectf_jax.files import parse_local_path
from spectf_jax.outputs import check_output_directory, check_output_paths
from spectf_jax.progress import track_progress
from spectf_jax.tables.columns.ids import factorize_ids
from spectf_jax.tables.formats.writers import write_table

_log = logging.getLogger(__name__)

_STAGING_NAME, _WARNINGS_NAME, _SUCCESS_NAME = "_unfinished", "_warnings.txt", "_SUCCESS"
_MAX_LOGGED_WARNINGS = 10


def predict_to_frame(call: PredictCall, input_directory: Path) -> pd.DataFrame:
    """Returns the forecast of all series in `input_directory`, sorted by id.

    Its `attrs` has `fallback`, `adjustments`, `statements`, and the warnings under `remarks`.
    """
    with tempfile.TemporaryDirectory(prefix="spectf-") as staging_directory:
        results = _forecast_partitions(call, input_directory, Path(staging_directory))
    forecast = pd.concat([result.forecast for result in results], ignore_index=True)
    # Ids that share a date are never merged, so a constant date keeps these ids distinct.
    series_indices = factorize_ids(forecast[results[0].id_columns], pd.Series(0, forecast.index))[0]
    forecast = forecast.iloc[series_indices.argsort(kind="stable")].reset_index(drop=True)
    adjustments = {repr(rule): rule for result in results for rule in result.adjustments}
    forecast.attrs = {
        "fallback": list(dict.fromkeys(key for result in results for key in result.fallback)),
        "remarks": _log_warnings(results),
        "adjustments": [*adjustments.values()],
        "statements": results[0].statements,
    }
    return forecast


def predict_to_directory(
    call: PredictCall,
    input_directory: Path,
    output_directory: Path,
    mapper: Mapper = map,
    max_rows: int | None = None,
) -> None:
    """Writes one Parquet file for each partition of about `max_rows` rows.

    The files are moved into `output_directory` only after all have been written.
    """
    check_output_paths([output_directory], [input_directory, *call.tables.values()])
    check_output_directory(output_directory)
    output_directory = parse_local_path(output_directory).resolve()
    with _create_staging_directory(output_directory) as staging_directory:
        results = _forecast_partitions(
            call, input_directory, staging_directory, mapper, max_rows, staging_directory
        )
        if warnings := _log_warnings(results):
            (output_directory / _WARNINGS_NAME).write_text("\n".join(warnings) + "\n", "utf-8")
        paths = sorted(staging_directory.glob("part-*.parquet"))
        for path in paths:
            path.rename(output_directory / path.name)
    (output_directory / _SUCCESS_NAME).touch()
    _log.info("Wrote %s in %s.", format_count(len(paths), "file"), output_directory)


def _forecast_partitions(
    call: PredictCall,
    input_directory: Path,
    staging_directory: Path,
    mapper: Mapper = map,
    max_rows: int | None = None,
    forecast_directory: Path | None = None,
) -> list[PartitionResult]:
    """Shuffles the rows by series, selects the reference series, and returns each result.

    With a `forecast_directory`, forecasts are written there and omitted from the results.
    Tasks are idempotent, since `mapper` may retry them.
    """
    dataset = ParquetDataset.from_directory(input_directory.expanduser().resolve())
    partitioned = plan_partitions(
        dataset, call.options, call.horizon, mapper, max_rows, call.fitted_columns
    )

    def run_tasks(function: Callable[[Any], Any], items: Any, description: str) -> Any:
        return track_progress(mapper(function, items), len(items), description)

    plan = partitioned.plan
    task = functools.partial(stage_chunk, plan=plan, staging_directory=staging_directory)
    paths = list(run_tasks(task, partitioned.chunks, "Grouping the series"))
    partitions = [StagedPartition(paths, index) for index in range(plan.partition_count)]
    scan = functools.partial(_apply_to_rows, function=call.build_candidate_finder(partitioned))
    job, tables = call.build_job(partitioned, run_tasks(scan, partitions, "Reading the dates"))
    task_inputs = [
        (partition, select_partition_tables(tables, partition.partition_id))
        for partition in partitions
    ]
    forecast = functools.partial(_forecast_partition, job=job, directory=forecast_directory)
    results = []
    for result in run_tasks(forecast, task_inputs, "Forecasting partitions"):
        results.append(result)
        result.check_reference_dates(results[0].reference_dates)
    return results


def _apply_to_rows(partition: StagedPartition, function: Callable[[pd.DataFrame], Any]) -> Any:
    return function(partition())


def _forecast_partition(
    task_input: tuple[StagedPartition, dict[str, Any]], job: ForecastJob, directory: Path | None
) -> PartitionResult:
    partition, tables = task_input
    result = job.forecast_partition(partition.partition_id, partition(), tables)
    if directory is None:
        return result
    if len(result.forecast):
        write_table(result.forecast, directory / f"part-{partition.partition_id:05}.parquet")
    return result._replace(forecast=pd.DataFrame(), fallback=[], adjustments=[], statements=None)


def _log_warnings(results: list[PartitionResult]) -> list[str]:
    """Logs the first distinct warnings in `results`, and returns all. Counts are per partition."""
    warnings = list(dict.fromkeys(warning for result in results for warning in result.warnings))
    for warning in warnings[:_MAX_LOGGED_WARNINGS]:
        _log.warning("%s%s", "In one partition: " * (len(results) > 1), warning)
    if omitted_count := len(warnings[_MAX_LOGGED_WARNINGS:]):
        _log.warning(
            "%s not shown.", format_count(omitted_count, "more warning is", "more warnings are")
        )
    return warnings


@contextlib.contextmanager
def _create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yields a temporary subdirectory of `output_directory`, which also locks out other runs."""
    staging_directory = output_directory / _STAGING_NAME
    staging_directory.mkdir(parents=True)
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
