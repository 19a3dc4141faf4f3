"""The command's flags. They have the names of the Forecaster's arguments."""

import argparse
import importlib.metadata
from pathlib import Path

from spectf_jax.cli import directories
from spectf_jax.forecaster.scenarios import SCENARIO_TABLES
from spectf_jax.models.catalog import MODELS
from spectf_jax.pretrained.backbone import DEFAULT_BACKBONE, PRECISIONS
from spectf_jax.tables.formats.writers import FORMATS
from spectf_jax.tables.options import CHOICES, COLUMN_LISTS

_READ_OPTION_HELP = {
    "id_col": "columns that name the series of each row, such as store,product",
    "time_col": "column of dates, or its components, such as year,month",
    "target_cols": "columns to forecast, with commas between them",
    "known_cols": "future covariates: numbers or categories known in advance, such as price",
    "past_cols": "past covariates: numbers or categories observed only for the history",
    "text_col": "column that holds the notes",
    "text_time_col": "column of each note's publication date",
    "freq": "spacing of the rows, such as 15min, h, D, B, W, M, Q or Y",
    "duplicates": "what to do with several rows for one step",
    "missing": "whether an absent row or a dash is a zero or is not known",
    "date_order": "how to read a date such as 01/02/2024",
    "decimal": "the decimal mark",
    "timezone": "zone of the dates that state none, such as Europe/Paris",
    "dates_mark": "whether a row's date is the start or the end of its period",
    "text_delay": "postpone every note by a time such as 7D",
    "holidays": "add the public holidays of a country (US), a region (ES-MD) or a column of codes",
    "encoding": "encoding of the text files, such as cp1250",
    "sheet": "name or number of the workbook's sheet that holds the series",
}
FORECASTER_ARGUMENTS = (
    *_READ_OPTION_HELP,
    "horizon",
    "model",
    "encoder",
    "backbone",
    "members",
    "precision",
    "language_model",
    "nonnegative",
    "seed",
)


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser. An omitted Forecaster argument is parsed as None."""
    root = argparse.ArgumentParser("spectf", description="Forecast series from dated text too.")
    root.add_argument(
        "--version", action="version", version=importlib.metadata.version("spectf-jax")
    )
    commands = root.add_subparsers(dest="command", required=True)
    forecast, backtest, predict, what_if, parse, embed = (
        commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        for name, description in (
            ("forecast", "fit a model and forecast"),
            ("backtest", "score the forecasts from past cutoffs"),
            ("predict", "forecast with a saved model"),
            ("what-if", "compare a scenario's forecast with a baseline"),
            ("parse", "convert statements to a table of adjustments"),
            ("embed", "embed notes into the cache"),
        )
    )
    for command in (predict, what_if):
        command.add_argument("saved", metavar="DIR", help="a directory written by --save")
    for name in SCENARIO_TABLES:
        what_if.add_argument(f"--baseline-{name}", metavar="FILE", help=f"the baseline's --{name}")
    embed.add_argument("text", metavar="NOTES", help="a file of notes")
    embed.add_argument("--text-col", help=_READ_OPTION_HELP["text_col"])
    embed.add_argument("--encoding", help=_READ_OPTION_HELP["encoding"])
    for command in (forecast, backtest, predict, what_if, parse):
        command.add_argument(
            "series", metavar="SERIES", help="a CSV, Parquet, JSON or workbook file, or - for stdin"
        )
        _add_statement_flags(command)
    parse.add_argument("--horizon", type=int, help="steps that will be forecast (a year's)")
    parse.add_argument("--as-of", metavar="DATE", help="what relative dates count from")
    parse.add_argument(
        "--output", type=_parse_output_path, help=f"{', '.join(FORMATS)} (standard output)"
    )
    for command in (predict, what_if):
        command.add_argument(
            "--no-statements", action="store_true", help="use none of the saved model's statements"
        )
    for command in (forecast, backtest, predict, what_if):
        notes = command.add_mutually_exclusive_group()
        notes.add_argument("--text", metavar="NOTES", help="a file of dated notes")
        notes.add_argument(
            "--no-text", dest="text", action="store_const", const=False, help="use no notes"
        )
        events = command.add_mutually_exclusive_group()
        events.add_argument("--events", help="a file of text about dates, known in advance")
        events.add_argument(
            "--no-events", dest="events", action="store_const", const=False, help="use no events"
        )
        adjustments = command.add_mutually_exclusive_group()
        adjustments.add_argument(
            "--adjustments", help="a file with set_to, add, percent, at_least, at_most or exclude"
        )
        adjustments.add_argument(
            "--no-adjustments",
            dest="adjustments",
            action="store_const",
            const=False,
            help="use none of the saved model's adjustments",
        )
        command.add_argument(
            "--totals", help="add sums for each value of id columns, such as store,product or all"
        )
        command.add_argument(
            "--over-horizon", action="store_true", help="give sums over the horizon, not each step"
        )
        command.add_argument(
            "--quantiles", type=_parse_levels, help="quantiles, such as 0.1,0.5,0.9"
        )
        command.add_argument(
            "--backbone",
            help=f"the pretrained member's name or directory, or none ({DEFAULT_BACKBONE})",
        )
        command.add_argument("--precision", choices=PRECISIONS, help="of that member (auto)")
        command.add_argument(
            "--level", type=_parse_levels, default=[80, 95], help="intervals (80,95)"
        )
        command.add_argument(
            "--output",
            type=Path if command in (forecast, predict) else _parse_output_path,
            help=f"{', '.join(FORMATS)} (standard output)",
        )
        command.add_argument(
            "--allow-negative",
            dest="nonnegative",
            action="store_const",
            const=False,
            help="let a series that has never been negative go below 0",
        )
    for command in (forecast, backtest):
        command.add_argument("--horizon", type=int, required=True, help="steps to forecast")
        command.add_argument("--model", choices=MODELS, help="(spectf_plus)")
        command.add_argument("--members", help="the base models, such as pretrained,fusion")
        command.add_argument("--seed", type=int, help="(0)")
    for command in (forecast, backtest, predict):
        command.add_argument("--report", type=Path, help="write an HTML page")
    for command in (forecast, predict, what_if):
        command.add_argument("--future", help="a file of future covariate values")
        command.add_argument(
            "--as-of", metavar="DATE", help="also use notes up to this date, and date statements"
        )
    for command in (forecast, predict):
        directories.add_flags(command)
    forecast.add_argument("--save", metavar="DIR", help="save the model")
    backtest.add_argument("--windows", type=int, help="cutoffs (those in the last fifth)")
    backtest.add_argument("--step", type=int, help="steps between cutoffs (1)")
    backtest.add_argument("--refit", action="store_true", help="fit again before each cutoff")
    backtest.add_argument("--by-series", type=_parse_output_path, help="write each series' scores")
    backtest.add_argument(
        "--by-step", type=_parse_output_path, help="write the scores at each lead time"
    )
    for command in (forecast, backtest, predict, what_if, embed):
        command.add_argument("--encoder", help="a GPT-2 or BERT model's name or directory")
    for command in commands.choices.values():
        command.add_argument("--quiet", action="store_true", help="show only warnings and errors")
    for command in (forecast, backtest, predict, what_if, parse):
        group = command.add_argument_group("reading the files (inferred from the data by default)")
        for name, description in _READ_OPTION_HELP.items():
            parse_value = _parse_names if name in COLUMN_LISTS else str
            flag = f"--{name.replace('_', '-')}"
            group.add_argument(flag, type=parse_value, choices=CHOICES.get(name), help=description)
    return root


def _add_statement_flags(command: argparse.ArgumentParser) -> None:
    """Adds the flags that collect texts and paths, in order, in the list `statements`."""
    command.add_argument(
        "--statement",
        dest="statements",
        action="append",
        metavar="TEXT",
        help="a fact in words, such as 'Harbour is shut from 3 to 7 March'; may be repeated",
    )
    command.add_argument(
        "--statements",
        action="append",
        type=Path,
        metavar="FILE",
        help="a text file, such as an email, or a table of statements",
    )
    command.add_argument(
        "--language-model",
        metavar="URL",
        help="send the statements to this OpenAI-compatible server (local rules read them)",
    )


def _parse_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _parse_levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",") if level]
    except ValueError as error:
        raise argparse.ArgumentTypeError("give numbers with commas between them") from error


def _parse_output_path(text: str) -> Path:
    if Path(text).suffix.lower() not in FORMATS:
        raise argparse.ArgumentTypeError(f"the name must end in {', '.join(FORMATS)}")
    return Path(text)
