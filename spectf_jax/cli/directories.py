"""`spectf forecast` and `spectf predict` on a directory of Parquet files."""

import argparse
import importlib.util
from pathlib import Path
from typing import Any

from spectf_jax.distributed.chunked_table import is_directory
from spectf_jax.errors import InputError
from spectf_jax.forecaster.api import Forecaster
from spectf_jax.tables.formats.writers import FORMATS


def add_flags(command: argparse.ArgumentParser) -> None:
    """Adds the flags that apply when a directory is forecast into a directory."""
    group = command.add_argument_group("when SERIES and --output are directories of Parquet files")
    executors = group.add_mutually_exclusive_group()
    executors.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    executors.add_argument(
        "--workers", type=_parse_positive_integer, help="run on this many local Dask workers"
    )
    group.add_argument(
        "--partition-rows", type=_parse_positive_integer, help="rows to read at once (1000000)"
    )


def is_directory_output(args: argparse.Namespace) -> bool:
    """Returns whether `args.output` is a directory. Raises `InputError` on conflicting flags."""
    output, is_directory_input = (
        getattr(args, "output", None),
        is_directory(getattr(args, "series", None)),
    )
    if is_directory_input and args.command not in ("forecast", "predict"):
        raise InputError(f"{args.series} is a directory. Give `spectf {args.command}` a file.")
    if is_directory_input and (args.report or args.totals or args.over_horizon):
        raise InputError(
            "--report, --totals and --over-horizon need all series at once, in a file."
        )
    if not output or output.suffix.lower() in FORMATS:
        if any(getattr(args, name, None) for name in ("scheduler", "workers", "partition_rows")):
            raise InputError(
                "--scheduler, --workers and --partition-rows need directories to read and write."
            )
        return False
    if not is_directory_input:
        raise InputError(f"--output: the name must end in {', '.join(FORMATS)}.")
    if (args.scheduler or args.workers) and not importlib.util.find_spec("distributed"):
        raise InputError("--scheduler and --workers need Dask. Install the `dask` extra.")
    return True


def write_forecast(model: Forecaster, tables: dict[str, Any], args: argparse.Namespace) -> None:
    """Forecasts each partition, in this process or on a cluster."""
    from spectf_jax.distributed.streaming import predict_to_directory

    call = model.build_predict_call(level=args.level, quantiles=args.quantiles, **tables)
    paths = (Path(args.series), args.output)
    if not (args.scheduler or args.workers):
        predict_to_directory(call, *paths, max_rows=args.partition_rows)
        return
    from spectf_jax.distributed.dask_cluster import connect_cluster

    call = call.serialize_model()
    with connect_cluster(args.scheduler, args.workers) as mapper:
        predict_to_directory(call, *paths, mapper=mapper, max_rows=args.partition_rows)


def _parse_positive_integer(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a positive integer")
    return int(text)
