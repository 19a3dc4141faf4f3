"""The forecast of one partition, which runs in this process or on a worker."""

import contextlib
import dataclasses
import functools
import logging
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.distributed import reference_series
from spectf_jax.distributed.chunked_table import PartitionedTable, check_id_columns
from spectf_jax.distributed.partitioning import PartitionPlan, build_table, hash_ids
from spectf_jax.distributed.reference_series import ReferenceCandidate
from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table

_model_cache_lock = threading.Lock()
_model_cache: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True)
class SerializedForecaster:
    """The contents of the `files` that `Forecaster.save` writes. Each process loads them once."""

    model_class: Any
    files: dict[str, bytes]
    cache_key: str
    components: dict[str, Any]  # The user's own objects, which a saved model only names.

    @classmethod
    def from_model(cls, model: Any) -> "SerializedForecaster":
        """Returns `model` serialized. Its encoder and backbone are referenced by name."""
        with tempfile.TemporaryDirectory() as directory:
            model.save(directory)
            paths = [path for path in Path(directory).rglob("*") if path.is_file()]
            files = {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
        return cls(
            type(model),
            files,
            uuid.uuid4().hex,
            {"members": model.members, "effects": model.effects},
        )

    def predict(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Returns `Forecaster.predict(*args, **kwargs)` of the deserialized model."""
        with _model_cache_lock:
            if self.cache_key not in _model_cache:
                _model_cache.clear()
                _model_cache[self.cache_key] = self._load_model()
            model = _model_cache[self.cache_key]
        return model.predict(*args, **kwargs)

    def _load_model(self) -> Any:
        with tempfile.TemporaryDirectory() as directory:
            for name, data in self.files.items():
                path = Path(directory, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            return self.model_class.load(directory, **self.components)


class PartitionResult(NamedTuple):
    """The result of forecasting one partition.

    Attributes:
        forecast: The forecast of the series that are assigned to the partition.
        id_columns: The id columns of `forecast`.
        warnings: The warnings that `predict` logged.
        fallback: The ids of the series that were too short for the model.
        adjustments: The adjustments that were applied.
        reference_dates: The forecast dates of the reference series.
        statements: The applied and unused statements, which are the same in every partition.
    """

    forecast: pd.DataFrame
    id_columns: list[str]
    warnings: list[str]
    fallback: list[Any]
    adjustments: list[dict[str, Any]]
    reference_dates: pd.DataFrame
    statements: dict[str, Any] | None = None

    def check_reference_dates(self, expected: pd.DataFrame) -> None:
        """Raises `InputError` unless `reference_dates` equals `expected`, another partition's."""
        if self.reference_dates.to_numpy().tolist() != expected.to_numpy().tolist():
            raise InputError(
                "The partitions were read with different calendars, so their forecasts would not "
                f"agree. Set {format_option('freq')} and {format_option('missing')}, or use larger "
                "partitions."
            )


class ModelBinding(NamedTuple):
    """A model, and how to call its `predict` and interpret the result.

    Attributes:
        model: A `Forecaster` or a `SerializedForecaster`.
        arguments: The keyword arguments of `predict` other than tables.
        mean_column: The result's first forecast column. Those before it are ids and dates.
        logger_name: The logger on which `predict` reports on its inputs.
    """

    model: Any
    arguments: dict[str, Any]
    mean_column: str
    logger_name: str


@dataclasses.dataclass(frozen=True)
class ForecastJob:
    """The state that is sent to the task of every partition."""

    binding: ModelBinding
    table_name: str
    plan: PartitionPlan
    reference_rows: pd.DataFrame

    def forecast_partition(
        self, partition_id: int, rows: pd.DataFrame, tables: dict[str, Any]
    ) -> PartitionResult:
        """Returns the result for the series in `rows`, given the partition's auxiliary `tables`."""
        plan, reference_rows, binding = self.plan, self.reference_rows, self.binding
        copied_rows = reference_rows[plan.assign_partitions(reference_rows) != partition_id]
        table = build_table(pd.concat([rows, copied_rows]), self.table_name)
        with _capture_warnings(binding.logger_name) as warnings:
            forecast = binding.model.predict(table, **tables, **binding.arguments)
        attributes, forecast.attrs = forecast.attrs, {}
        id_columns = [table.require_column(name, "id_col") for name in plan.id_columns]
        reference_dates = pd.DataFrame()
        if plan.partition_count > 1:
            check_id_columns(table, plan, list(forecast))
            ids = forecast[id_columns].set_axis(plan.id_columns, axis=1)
            reference_hashes = hash_ids(reference_rows, plan.id_columns)
            is_reference = np.isin(hash_ids(ids, plan.id_columns), reference_hashes)
            reference_dates = forecast.loc[is_reference, : binding.mean_column].drop(
                columns=[*id_columns, binding.mean_column]
            )
            forecast = forecast[plan.assign_partitions(ids) == partition_id].reset_index(drop=True)
        fallback, adjustments = attributes["fallback"], attributes["adjustments"]
        return PartitionResult(
            forecast,
            id_columns,
            warnings,
            fallback,
            adjustments,
            reference_dates,
            attributes["statements"],
        )


@dataclasses.dataclass(frozen=True)
class PredictCall:
    """A call of `predict` on a chunked table.

    Attributes:
        binding: The model and its arguments.
        options: How to read the tables.
        horizon: The number of steps to forecast.
        fitted_columns: The column roles that the model was fitted with.
        has_integer_steps: Whether the time column holds step numbers rather than dates.
        tables: The auxiliary tables, by argument name.
        compile_statements: Maps the reference series and all ids to the argument `statements`, so
            that statements are parsed once, in this process.
    """

    binding: ModelBinding
    options: ReadOptions
    horizon: int
    fitted_columns: SeriesColumns
    has_integer_steps: bool
    tables: dict[str, Any]
    compile_statements: Callable[[Table, pd.DataFrame], Any] | None = None

    def serialize_model(self) -> "PredictCall":
        """Returns a copy whose model can be sent to other processes."""
        model = SerializedForecaster.from_model(self.binding.model)
        return dataclasses.replace(self, binding=self.binding._replace(model=model))

    def build_candidate_finder(
        self, partitioned: PartitionedTable
    ) -> Callable[[pd.DataFrame], list[ReferenceCandidate]]:
        """Returns a function from the rows of a partition of `partitioned` to its candidates."""
        return functools.partial(
            reference_series.find_candidates,
            table_name=partitioned.name,
            options=partitioned.options,
            has_integer_steps=self.has_integer_steps,
        )

    def build_job(
        self, partitioned: PartitionedTable, candidates: Iterable[list[ReferenceCandidate]]
    ) -> tuple[ForecastJob, dict[str, Any]]:
        """Returns the job and the indexed auxiliary tables, given each partition's `candidates`."""
        reference_rows = reference_series.select_reference_rows(candidates)
        if reference_rows is None:
            raise InputError(f"{partitioned.name} has no values.")
        job = ForecastJob(self.binding, partitioned.name, partitioned.plan, reference_rows)
        tables = partitioned.index_auxiliary_tables(self.tables, reference_rows)
        if self.compile_statements:
            reference_table = build_table(reference_rows, partitioned.name)
            tables["statements"] = self.compile_statements(reference_table, partitioned.series_ids)
        return job, tables


@contextlib.contextmanager
def _capture_warnings(logger_name: str) -> Iterator[list[str]]:
    """Suppresses this thread's records on `logger_name`, and yields a list of its warnings."""
    warnings, thread_id = [], threading.get_ident()

    def filter_record(record: logging.LogRecord) -> bool:
        if record.thread == thread_id and record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return record.thread != thread_id

    logger = logging.getLogger(logger_name)
    logger.addFilter(filter_record)
    try:
        yield warnings
    finally:
        logger.removeFilter(filter_record)
