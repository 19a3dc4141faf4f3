"""Writes the command's tables to files or standard output, and its messages to stderr."""

import argparse
import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from spectf_jax.errors import format_count
from spectf_jax.forecaster.backtests import Backtest
from spectf_jax.forecaster.frames import MODEL_NAME
from spectf_jax.forecaster.live import format_adjustment
from spectf_jax.tables.formats.writers import format_csv, round_forecasts, write_table

_log = logging.getLogger(__name__)

_MAX_LOGGED_ADJUSTMENTS = 10


@contextlib.contextmanager
def log_to_stderr(*, quiet: bool) -> Iterator[None]:
    """Logs each distinct message once, since a run may read the same tables several times."""
    logged_messages: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(logged_messages)
        logged_messages.add(record.getMessage())
        return len(logged_messages) > count

    # On the root logger, or else absl, which Orbax logs through, would add a second one there.
    handler, root = logging.StreamHandler(), logging.getLogger()
    handler.addFilter(is_new)
    logging.getLogger("spectf_jax").setLevel(logging.WARNING if quiet else logging.INFO)
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


def write_forecast(forecast: pd.DataFrame, path: Path | None) -> None:
    """Logs the adjustments and writes `forecast`. A workbook also gets a sheet of messages."""
    adjustments = forecast.attrs["adjustments"]
    for adjustment in adjustments[:_MAX_LOGGED_ADJUSTMENTS]:
        _log.info("%s", format_adjustment(adjustment))
    if unlisted := adjustments[_MAX_LOGGED_ADJUSTMENTS:]:
        _log.info(
            "A workbook or a report lists the %s.", format_count(len(unlisted), "other adjustment")
        )
    write_frame(
        forecast, path, MODEL_NAME, remarks=pd.DataFrame({"remark": forecast.attrs["remarks"]})
    )


def write_backtest(backtest: Backtest, args: argparse.Namespace) -> None:
    """Writes the forecasts and the requested score files, and prints the overall scores."""
    sheets = {
        "scores": backtest.scores.reset_index(names="model"),
        "by_series": backtest.by_series,
        "by_step": backtest.by_step,
    }
    printed_tables = [backtest.scores]
    if backtest.by_total is not None:
        sheets["by_total"] = backtest.by_total
        printed_tables.append(
            backtest.by_total.set_index("total").rename_axis(None).add_prefix("Total by ", 0)
        )
    write_frame(backtest.forecasts, args.output, MODEL_NAME, **sheets)
    for name in ("by_series", "by_step"):
        if path := getattr(args, name):
            write_frame(sheets[name], path, "MAE")
    policy = "before each cutoff" if args.refit else "once, before the first cutoff"
    print(
        *(table.to_string(float_format="{:.4g}".format, na_rep="-") for table in printed_tables),
        f"The model was fitted {policy}.",
        sep="\n",
        file=sys.stdout if args.output else sys.stderr,
    )


def write_frame(
    frame: pd.DataFrame,
    path: Path | None,
    first_computed_column: str | None = None,
    **sheets: pd.DataFrame,
) -> None:
    """Writes `frame`, rounded from `first_computed_column` on unless the format is Parquet."""
    if first_computed_column and (path is None or path.suffix.lower() != ".parquet"):
        frame = frame.copy()
        frame.attrs = {}
        frame.loc[:, first_computed_column:] = round_forecasts(frame.loc[:, first_computed_column:])
    if path is None:
        sys.stdout.buffer.write(format_csv(frame).encode())
    else:
        write_table(frame, path, sheets)
        _log.info("Wrote %s.", path)
