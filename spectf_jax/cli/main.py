"""Runs the `spectf` command."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spectf_jax.cli import directories, flags, output
from spectf_jax.data.dated_text import read_texts
from spectf_jax.data.step_text import NO_TEXT
from spectf_jax.distributed.chunked_table import is_directory
from spectf_jax.errors import InputError, exit_on_error
from spectf_jax.files import enable_compilation_cache
from spectf_jax.forecaster.api import Forecaster
from spectf_jax.forecaster.inputs import open_sources
from spectf_jax.forecaster.request import Request
from spectf_jax.forecaster.scenarios import SCENARIO_TABLES
from spectf_jax.inference.checkpoint import check_destination
from spectf_jax.outputs import check_output_directory, check_output_file, check_output_paths
from spectf_jax.progress import show_progress
from spectf_jax.tables.columns.roles import find_text_column
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import read_table
from spectf_jax.text.encoder import MULTILINGUAL, EncoderConfig, embed

_log = logging.getLogger(__name__)

_TABLES = ("series", "text", "events", "adjustments", "statements", "future")
_REQUEST = ("level", "quantiles", "totals", "over_horizon")
_DEFAULT_PARSE_DAYS = 365
_BASELINE = tuple(f"baseline_{name}" for name in SCENARIO_TABLES)


def main(arguments: Sequence[str] | None = None) -> None:
    """Parses `arguments` and runs the subcommand. Tables go to files, and messages to stderr."""
    args = flags.build_parser().parse_args(arguments)
    with exit_on_error(), output.log_to_stderr(quiet=args.quiet), show_progress(not args.quiet):
        if getattr(args, "no_statements", False):
            if args.statements:
                raise InputError("--no-statements cannot be combined with statements.")
            args.statements = False
        args.is_directory_output = directories.is_directory_output(args)
        _check_paths(args)
        enable_compilation_cache()
        Request.from_arguments(getattr(args, "level", None), getattr(args, "quantiles", None))
        commands = {
            "forecast": _run_forecast,
            "backtest": _run_backtest,
            "predict": _run_predict,
            "what-if": _run_what_if,
            "parse": _run_parse,
            "embed": _run_embed,
        }
        commands[args.command](args)


def _check_paths(args: argparse.Namespace) -> None:
    """Raises `InputError`, before any work, if an output in `args` would overwrite other data."""
    inputs = _select_flags(args, *_TABLES, *_BASELINE, "saved", "encoder", "backbone").values()
    outputs = _select_flags(args, "output", "report", "by_series", "by_step")
    if model_directory := getattr(args, "save", None):
        check_destination(model_directory)
        check_output_paths([model_directory], inputs)
        # The other outputs may be written beside the model's files.
        outputs["save"] = Path(model_directory, "model.json")
    check_output_paths(outputs.values(), inputs)
    for name, path in outputs.items():
        if name == "output" and args.is_directory_output:
            check_output_directory(path)
        else:
            check_output_file(path)


def _run_forecast(args: argparse.Namespace) -> None:
    model = Forecaster(**_get_forecaster_arguments(args)).fit(
        **_select_flags(args, *_TABLES, "as_of")
    )
    if args.save:
        model.save(args.save)
    _write_forecast(model, args, {})


def _run_predict(args: argparse.Namespace) -> None:
    model = Forecaster.load(args.saved, **_get_forecaster_arguments(args))
    if is_directory(args.series):
        _write_forecast(model, args, _select_flags(args, *_TABLES, "as_of"))
        return
    # Opened here, as the report needs them too and standard input can be read only once.
    sources = open_sources(None, model.options, **_select_flags(args, *_TABLES, "as_of"))
    _write_forecast(model, args, sources._asdict())


def _write_forecast(model: Forecaster, args: argparse.Namespace, tables: dict[str, Any]) -> None:
    if args.is_directory_output:
        directories.write_forecast(model, _select_flags(args, *_TABLES, "as_of"), args)
        return
    forecast = model.predict(**tables, **_select_flags(args, *_REQUEST))
    output.write_forecast(forecast, args.output)
    if args.report:
        _write_report(model, args, forecast=forecast, **tables)


def _run_what_if(args: argparse.Namespace) -> None:
    model = Forecaster.load(args.saved, **_get_forecaster_arguments(args))
    baseline_flags = _select_flags(args, *_BASELINE, "as_of")
    baseline: Any = {
        name.removeprefix("baseline_"): value for name, value in baseline_flags.items()
    }
    comparison = model.what_if(**_select_flags(args, *_TABLES, *_REQUEST), baseline=baseline)
    output.write_forecast(comparison, args.output)


def _run_backtest(args: argparse.Namespace) -> None:
    model = Forecaster(**_get_forecaster_arguments(args))
    tables = _select_flags(args, *_TABLES)
    if args.report:
        model.fit(**tables)
    backtest = model.backtest(
        **({} if args.report else tables),
        **_select_flags(args, *_REQUEST),
        n_windows=args.windows,
        step_size=args.step,
        refit=args.refit,
    )
    output.write_backtest(backtest, args)
    if args.report:
        _write_report(model, args, backtest=backtest)


def _run_parse(args: argparse.Namespace) -> None:
    arguments = _get_forecaster_arguments(args)
    model = Forecaster(arguments.pop("horizon", 1), **arguments)
    min_days = _DEFAULT_PARSE_DAYS if args.horizon is None else 0
    table = model.parse_statements(
        args.statements, args.series, as_of=args.as_of, min_days=min_days
    )
    output.write_frame(table, args.output)


def _run_embed(args: argparse.Namespace) -> None:
    table = read_table(args.text, "notes", ReadOptions(encoding=args.encoding))
    texts = read_texts(table, find_text_column(table, args.text_col))
    embed(
        [*texts, NO_TEXT],
        EncoderConfig(args.encoder) if args.encoder else MULTILINGUAL,
        progress=not args.quiet,
    )


def _write_report(model: Forecaster, args: argparse.Namespace, **results: Any) -> None:
    from spectf_jax.report import write_report  # Loads Jinja.

    write_report(model, args.report, level=args.level, **results)
    _log.info("Wrote %s.", args.report)


def _get_forecaster_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return _select_flags(args, *flags.FORECASTER_ARGUMENTS) | {"progress": not args.quiet}


def _select_flags(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}
