"""Reads the input tables, aligns them on a panel and embeds their text."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.future import mask_forecastable_series, merge_future_covariates
from spectf_jax.data.panel import EventKind, Panel
from spectf_jax.data.parsed_table import CompiledStatements, ParsedTable, StoredTables
from spectf_jax.data.reading import read_panel
from spectf_jax.data.step_text import list_texts
from spectf_jax.data.windows import Split
from spectf_jax.errors import DataWarning, InputError, format_option
from spectf_jax.forecaster import redaction, stated_covariates
from spectf_jax.forecaster.statements import (
    StatementCompiler,
    check_expiry,
    describe_statements,
    read_statements,
)
from spectf_jax.tables.columns.blanks import BlankRules
from spectf_jax.tables.columns.categories import Levels
from spectf_jax.tables.columns.ids import format_ids
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.reshaping import has_dates_as_columns
from spectf_jax.tables.table import Table, TableSource, format_names, read_table
from spectf_jax.tables.time.frequency import Frequency
from spectf_jax.text.encoder import EncoderConfig

_log = logging.getLogger(__name__)

TextSource = TableSource | bool | None
StatementSource = Sequence[str | os.PathLike[str]] | TextSource


class Tables(TypedDict, total=False):
    """The tables other than the series and the notes. `Forecaster` documents each."""

    events: TextSource
    adjustments: TextSource
    statements: StatementSource
    future: TableSource | None
    as_of: object


class Sources(NamedTuple):
    """The unparsed tables. `text` is None to search the series for notes, or False for none."""

    series: Table
    text: Table | bool | None = None
    events: Table | bool | None = None
    future: Table | None = None
    as_of: object = None
    adjustments: Table | bool | None = None
    statements: list[str | Table] | StatementCompiler | CompiledStatements | bool | None = None


class Schema(NamedTuple):
    """The layout that a fitted model requires. If `encoder` is None, it takes no text."""

    columns: SeriesColumns
    frequency: Frequency
    encoder: EncoderConfig | None
    categories: tuple[Levels, ...]
    blank_rules: BlankRules


class Inputs(NamedTuple):
    """A data set, its sources and schema, the messages about them, and the tables to store."""

    sources: Sources
    dataset: Dataset
    schema: Schema
    messages: list[str]
    tables: StoredTables


def open_sources(cached_sources: Sources | None, options: ReadOptions, **arguments: Any) -> Sources:
    """Reads the tables in `arguments`. Without `series`, `cached_sources` supplies the defaults."""
    if unknown := arguments.keys() - set(Sources._fields):
        raise TypeError(f"Unexpected keyword argument {unknown.pop()!r}.")
    arguments = {name: source for name, source in arguments.items() if source is not None}
    if "series" not in arguments and cached_sources is None:
        raise InputError("Give the series: this model holds no data.")
    if sum(map(_count_stdin_sources, arguments.values())) > 1:
        raise InputError("Only one table can come from standard input.")
    if "statements" in arguments:
        arguments["statements"] = read_statements(arguments["statements"], options)
    for name in arguments.keys() - {"as_of", "statements"}:
        if not isinstance(arguments[name], bool):
            arguments[name] = read_table(
                arguments[name], "notes" if name == "text" else name, options
            )
    if "series" in arguments or cached_sources is None:
        return Sources(**arguments)
    return cached_sources._replace(**arguments) if arguments else cached_sources


def load_fit_inputs(
    sources: Sources, options: ReadOptions, horizon: int, encoder: EncoderConfig, progress: bool
) -> Inputs:
    """Returns the inputs for a new model. `sources.as_of` only dates the statements."""
    sources = _configure_compiler(sources, as_of=sources.as_of)
    inputs = _read_inputs(sources._replace(as_of=None), options, horizon, None, StoredTables())
    if sources.as_of is None:  # Otherwise the forecast reads the data again, and describes it.
        log_messages(inputs.messages)
    if inputs.dataset.panel.notes is None and not has_listed_events(inputs.dataset.panel):
        return inputs
    return _embed_texts(inputs, encoder.pin_revision(), progress)


def parse_tables(sources: Sources, options: ReadOptions, horizon: int) -> StoredTables:
    """Returns the parsed adjustments, events and statements of `sources`, and logs nothing."""
    sources = _configure_compiler(sources, as_of=sources.as_of)
    return _read_inputs(sources, options, horizon, None, StoredTables()).tables


def compile_statements(
    sources: Sources,
    options: ReadOptions,
    horizon: int,
    schema: Schema | None,
    stored: StoredTables,
    **compiler_fields: Any,
) -> CompiledStatements | None:
    """Returns `sources.statements` compiled against `sources.series`, and logs nothing."""
    sources = sources._replace(text=False, events=False, future=None, adjustments=False)
    if schema:
        options = _resolve_column_options(sources, options, schema)
        compiler_fields["stated_covariates"] = _get_stated_covariates(schema, options)
    sources = _configure_compiler(sources, as_of=sources.as_of, **compiler_fields)
    return _read_inputs(sources, options, horizon, schema, stored).tables.statements


def remove_lookahead_covariates(inputs: Inputs, options: ReadOptions, cutoff_row: int) -> Inputs:
    """Returns `inputs` without the stated covariate values published after `cutoff_row`."""
    covariates, statements = (
        _get_stated_covariates(inputs.schema, options),
        inputs.tables.statements,
    )
    if not (covariates and statements and "published" in statements.covariates):
        return inputs
    panel, paths = inputs.dataset.panel, statements.covariates
    # A date with no time counts from the end of its day.
    visible_from = pd.to_datetime(paths["published"], format="ISO8601") + pd.Timedelta(days=1)
    paths = paths[~(visible_from > panel.times.iloc[cutoff_row].tz_localize(None))]
    values = panel.future_covariates.copy()
    values[:, -len(covariates) :] = stated_covariates.compute_covariates(panel, paths, covariates)
    panel = dataclasses.replace(panel, future_covariates=values)
    return inputs._replace(dataset=dataclasses.replace(inputs.dataset, panel=panel))


def has_listed_events(panel: Panel) -> bool:
    """Returns whether `panel` has events from a table, as opposed to holidays or mentions."""
    return bool(panel.events and (panel.events.kind == EventKind.LISTED).any())


def load_model_inputs(
    sources: Sources,
    options: ReadOptions,
    horizon: int,
    schema: Schema,
    progress: bool,
    stored: StoredTables,
    stored_events: Sequence[ParsedTable],
) -> Inputs:
    """Returns the inputs for a fitted model. The columns in `schema` keep their roles.

    The `stored` adjustments and statements apply where `sources` has None, and `stored_events`
    supply the past events that `sources.events` omits.
    """
    options = _resolve_column_options(sources, options, schema)
    has_unread_text = False
    if not schema.encoder:
        has_unread_text = isinstance(sources.text, Table) or isinstance(sources.events, Table)
        sources, stored_events = sources._replace(text=False, events=False), ()
    covariates = _get_stated_covariates(schema, options)
    sources = _configure_compiler(sources, as_of=sources.as_of, stated_covariates=covariates)
    inputs = _read_inputs(sources, options, horizon, schema, stored, stored_events)
    if has_unread_text:
        inputs.messages.append(
            DataWarning(
                "The model learned no effect from notes or events, so they are not read. To apply "
                f"text that states a change, give it in {format_option('statements')}."
            )
        )
    log_messages(inputs.messages)
    return _embed_texts(inputs, schema.encoder, progress) if schema.encoder else inputs


def select_forecastable_series(inputs: Inputs, horizon: int) -> Inputs:
    """Drops the series that cannot be forecast, and logs a warning for those that have ended."""
    dataset = inputs.dataset
    mask, messages = mask_forecastable_series(dataset.panel, inputs.schema.columns, horizon)
    log_messages(messages)
    inputs = inputs._replace(messages=[*inputs.messages, *messages])
    if mask.all():
        return inputs
    rows = np.flatnonzero(mask[dataset.panel.series])
    filtered = dataclasses.replace(
        dataset, panel=dataset.panel.take(rows), splits=dataset.splits[rows]
    )
    return inputs._replace(dataset=filtered)


def select_series(inputs: Inputs, ids: Sequence[object] | None, default_count: int) -> np.ndarray:
    """Returns the series whose leading ids are in `ids`, or else the first `default_count`."""
    keys = inputs.dataset.panel.keys.apply(format_ids)
    if ids is None:
        return np.arange(min(len(keys), default_count))
    mask = np.zeros(len(keys), bool)
    for name in [ids] if isinstance(ids, str) else ids:
        id_values = name if isinstance(name, tuple) else (name,)
        formatted_ids = [format_ids(pd.Series([value]))[0] for value in id_values][: keys.shape[1]]
        matches = (keys.iloc[:, : len(formatted_ids)] == formatted_ids).all(axis=1).to_numpy()
        if not matches.any():
            raise InputError(f"There is no series {name!r}.")
        mask |= matches
    if not mask.any():
        raise InputError("There is no series in an empty list of ids.")
    return np.flatnonzero(mask)


def _count_stdin_sources(source: object) -> int:
    if isinstance(source, list | tuple):
        return sum(isinstance(item, os.PathLike) and str(item) == "-" for item in source)
    return isinstance(source, str) and source == "-"


def _resolve_column_options(sources: Sources, options: ReadOptions, schema: Schema) -> ReadOptions:
    """Returns `options` with the column roles of `schema`, where `sources.series` has them."""
    table, columns = sources.series, schema.columns

    def filter_present(*names: str) -> tuple[str, ...]:
        return names if all(table.find_column([name]) for name in names) else ()

    targets = options.target_cols or columns.targets
    if (
        not options.target_cols
        and not filter_present(*targets)
        and not has_dates_as_columns(table, options)
    ):
        raise InputError(
            f"The model was fitted on {format_names(targets)}, but {table.name} has the columns "
            f"{format_names(table.frame)}. To forecast another column, set "
            f"{format_option('target_cols')}."
        )
    text_col = options.text_col
    if sources.text is None:
        text_col = next(iter(filter_present(options.text_col or columns.text or "")), None)
    return dataclasses.replace(
        options,
        id_col=options.id_col or filter_present(*columns.ids),
        time_col=options.time_col or filter_present(*columns.time_columns),
        target_cols=targets,
        text_col=text_col,
    )


def _configure_compiler(sources: Sources, **fields: Any) -> Sources:
    """Returns `sources` with `fields` set on its statements, unless those are compiled already."""
    if not isinstance(sources.statements, StatementCompiler):
        return sources
    return sources._replace(statements=dataclasses.replace(sources.statements, **fields))


def _get_stated_covariates(schema: Schema, options: ReadOptions) -> dict[str, Levels]:
    """Returns the levels of the covariates that statements introduced, after `known_cols`."""
    pairs = list(zip(schema.columns.known, schema.categories, strict=False))
    return dict(pairs[len(options.known_cols) :])


def _read_inputs(
    sources: Sources,
    options: ReadOptions,
    horizon: int,
    schema: Schema | None,
    stored: StoredTables,
    stored_events: Sequence[ParsedTable] = (),
) -> Inputs:
    adjustments = stored.adjustments if sources.adjustments is None else sources.adjustments
    statements = stored.statements if sources.statements is None else sources.statements
    assert not isinstance(statements, list)
    categories = None
    if schema:  # The table has no column for a stated covariate.
        start, stop = len(options.known_cols), len(schema.columns.known)
        categories = schema.categories[:start] + schema.categories[stop:]
    loaded = read_panel(
        sources.series,
        sources.text,
        options,
        events=None if isinstance(sources.events, bool) else sources.events,
        adjustments=None if isinstance(adjustments, bool) else adjustments,
        statements=None if isinstance(statements, bool) else statements,
        stored_events=stored_events,
        horizon=horizon,
        as_of=sources.as_of,
        frequency=schema.frequency if schema else None,
        categories=categories,
        blank_rules=schema.blank_rules if schema else (),
    )
    panel, columns = redaction.restore_panel_features(loaded.panel, stored_events), loaded.columns
    if sources.future is not None:
        panel = merge_future_covariates(panel, sources.future, columns, options)
    messages, compiled = loaded.messages, loaded.tables.statements
    covariates = _get_stated_covariates(schema, options) if schema else {}
    if compiled:
        check_expiry(compiled, panel, horizon)
        messages += describe_statements(compiled, is_stored=sources.statements is None)
        panel = stated_covariates.set_future_covariates(panel, columns, compiled.covariates)
        if not schema:
            covariates = stated_covariates.infer_new_covariates(compiled.covariates, columns)
        if sources.statements is not None:
            sources = sources._replace(statements=compiled)  # So they are parsed only once.
    if covariates:
        # The history of a stated covariate outlives the statements that gave it.
        versions = dict.fromkeys([stored.statements, compiled])
        paths = pd.concat(
            [x.covariates.astype(object) for x in versions if x and len(x.covariates)]
        )
        panel, columns = stated_covariates.append_covariates(panel, columns, paths, covariates)
    dataset = Dataset(panel, None, np.full(len(panel.values), Split.TRAIN))
    panel_schema = Schema(columns, panel.frequency, None, panel.categories, loaded.blank_rules)
    return Inputs(sources, dataset, panel_schema, messages, loaded.tables)


def log_messages(messages: Iterable[str]) -> None:
    """Logs each `DataWarning` at WARNING level, and other messages at INFO level."""
    for message in messages:
        _log.log(
            logging.WARNING if isinstance(message, DataWarning) else logging.INFO, "%s", message
        )


def _embed_texts(inputs: Inputs, encoder: EncoderConfig, progress: bool) -> Inputs:
    embeddings = redaction.embed_texts(list_texts(inputs.dataset.panel), encoder, progress)
    return inputs._replace(
        dataset=dataclasses.replace(inputs.dataset, embeddings=embeddings),
        schema=inputs.schema._replace(encoder=encoder),
    )
