"""Routes `fit` and `predict` to `spectf_jax.distributed` for a directory or a Dask frame.

`pyarrow.dataset` and Dask are imported on demand, since both are slow to import.
"""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from spectf_jax.distributed import chunked_table
from spectf_jax.distributed.partitioning import Mapper
from spectf_jax.distributed.tasks import ModelBinding, PredictCall
from spectf_jax.errors import DataWarning, InputError, format_option
from spectf_jax.forecaster import inputs
from spectf_jax.forecaster.frames import MODEL_NAME
from spectf_jax.forecaster.live import format_adjustment
from spectf_jax.forecaster.loader import InputLoader
from spectf_jax.forecaster.request import Request
from spectf_jax.forecaster.statements import describe_statements, format_reading
from spectf_jax.tables.table import Table
from spectf_jax.text.encoder import EncoderConfig

if TYPE_CHECKING:
    from spectf_jax.forecaster.api import Forecaster


def is_partitioned(series: object) -> bool:
    """Returns whether `series` is a directory or a Dask frame."""
    return chunked_table.is_directory(series) or chunked_table.is_dask_frame(series)


def sample_tables(series: Any, loader: InputLoader, tables: dict[str, Any]) -> chunked_table.Sample:
    """Returns one partition of `series` and its rows of `tables`. Statements see all ids."""
    table: chunked_table.ChunkedTable
    mapper: Mapper = map
    if chunked_table.is_directory(series):
        from spectf_jax.distributed.parquet import ParquetDataset

        table = ParquetDataset.from_directory(Path(series).expanduser())
    else:
        from spectf_jax.distributed import dask_frames

        table, mapper = dask_frames.DaskTable.from_frame(series), dask_frames.map_chunks
    partitioned = chunked_table.plan_partitions(table, loader.options, loader.horizon, mapper)
    sample = chunked_table.sample_tables(partitioned, loader.options, mapper, tables)
    if compiler := loader.create_compiler(tables.get("statements")):
        sample.tables["statements"] = dataclasses.replace(compiler, series_ids=sample.series_ids)
    return sample


def allow_unsampled_text(
    sample: inputs.Inputs, tables: dict[str, Any], encoder: EncoderConfig
) -> inputs.Inputs:
    """Returns `sample` with a schema that accepts the text in `tables`, even if it has none."""
    has_text = any(not isinstance(tables.get(name), bool | None) for name in ("text", "events"))
    if sample.schema.encoder or not has_text:
        return sample
    warning = DataWarning("No sampled series has a note or an event, so the fit learns no effect.")
    inputs.log_messages([warning])
    return sample._replace(
        schema=sample.schema._replace(encoder=encoder), messages=[*sample.messages, warning]
    )


def check_all_series(model: "Forecaster", series: object) -> None:
    """Raises `InputError` if `series` is None and `model` holds only a sample of its fit's."""
    if series is None and not model.has_all_series:
        raise InputError(
            "The model holds only a sample of the series that `fit` was given, so the result would "
            "omit the others. Pass `series` as a file or a pandas frame."
        )


def build_predict_call(
    model: "Forecaster", loader: InputLoader, tables: dict[str, Any], request: Request
) -> PredictCall:
    """Returns the call of `model` on `tables`. Raises `InputError` if `request` has sums."""
    if request.totals or request.over_horizon:
        raise InputError(
            f"{format_option('totals')} and {format_option('over_horizon')} need all series at "
            "once, so give them as a file or as a pandas frame. The mean of a sum is the sum of "
            "the means."
        )
    arguments = {"level": request.levels, "quantiles": request.quantiles}
    schema, compiler = loader.schema, loader.create_compiler(tables.get("statements"))

    def compile_statements(reference_table: Table, series_ids: pd.DataFrame) -> Any:
        sources = {
            "series": reference_table,
            "statements": compiler,
            "as_of": tables.get("as_of"),
        }
        compiled = loader.compile_statements(sources, series_ids=series_ids)
        assert compiled
        messages = describe_statements(compiled, is_stored=False)
        inputs.log_messages(x for x in messages if not isinstance(x, DataWarning))
        return compiled  # Each partition reports the warnings.

    return PredictCall(
        ModelBinding(model, arguments, MODEL_NAME, inputs.__name__),
        model.options,
        model.horizon,
        schema.columns,
        has_integer_steps=schema.frequency.unit == "step",
        tables={name: table for name, table in tables.items() if name != "series"},
        compile_statements=compile_statements if compiler else None,
    )


def predict(call: PredictCall, series: Any) -> Any:
    """Returns a pandas frame if `series` is a directory, and else a Dask frame."""
    if chunked_table.is_directory(series):
        from spectf_jax.distributed import streaming

        forecast = streaming.predict_to_frame(call, Path(series))
        forecast.attrs["remarks"] += [
            format_reading(**applied) for applied in forecast.attrs["statements"]["applied"]
        ]
        forecast.attrs["remarks"] += map(format_adjustment, forecast.attrs["adjustments"])
        return forecast
    from spectf_jax.distributed import dask_frames

    return dask_frames.predict(call.serialize_model(), series)
