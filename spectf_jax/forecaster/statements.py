"""Compiles statements against a panel. The parser is imported only if there are statements."""

import dataclasses
import datetime
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from spectf_jax.data.adjustment_table import parse_adjustments
from spectf_jax.data.dated_text import SeriesKeys
from spectf_jax.data.panel import Panel
from spectf_jax.data.parsed_table import CompiledStatements
from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import DataWarning, InputError, format_option
from spectf_jax.tables.columns.categories import Levels
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table, read_table
from spectf_jax.tables.time.dates import parse_dates

if TYPE_CHECKING:
    from spectf_jax.statements import StatementContext


@dataclasses.dataclass(frozen=True, eq=False)
class StatementCompiler:
    """Statements that are not parsed yet, and all that parsing needs besides the panel.

    Attributes:
        items: The texts, and the tables of texts.
        horizon: The number of steps to forecast.
        language_model: The URL of the server that reads them, or None for the local rules.
        as_of: What relative dates count from. The default is the last row.
        stated_covariates: The levels of each covariate that the fit's statements introduced.
        accepts_new_covariates: Whether a statement may introduce a covariate.
        series_ids: The ids of all series, if the panel has only some of them.
        min_days: The number of days after the last row that count as forecast, at least.
    """

    items: list[str | Table]
    horizon: int
    language_model: str | None
    as_of: object = None
    stated_covariates: Mapping[str, Levels] = dataclasses.field(default_factory=dict)
    accepts_new_covariates: bool = False
    series_ids: pd.DataFrame | None = None
    min_days: int = 0

    def __call__(self, timeline: Timeline, columns: SeriesColumns) -> CompiledStatements:
        """Returns the statements as compiled for the timeline's panel."""
        from spectf_jax.statements.parser import RECURRENCE_SPAN, parse_statements

        options, context = timeline.time_reference.options, self._build_context(timeline, columns)
        parsed = parse_statements(
            self.items, context, language_model=self.language_model, options=options
        )
        frame, adjustments, expiry_date = parsed.extended_adjustments, None, None
        applied = parsed.applied
        unused: list[tuple[str, str]] = [*parsed.unused]
        if len(frame):
            series_keys = SeriesKeys(timeline.panel.keys[list(context.ids)], tuple(context.ids))
            table = dataclasses.replace(read_table(frame, "statements"), name="The statements")
            adjustments, _ = parse_adjustments(table, timeline, series_keys, columns)
            start_dates = pd.to_datetime(frame["date"], format="ISO8601").fillna(context.first_date)
            last_date = context.horizon_end if self.min_days else self._get_end_date(timeline)
            is_later = (start_dates > last_date).groupby(frame["source"], sort=False).all()
            later_sources = is_later.index[is_later].difference(parsed.covariates["source"])
            applied = [item for item in applied if item[0] not in later_sources]
            reason = f"it starts after this forecast, which ends on {last_date:%Y-%m-%d}"
            unused += [(source, reason) for source in later_sources]
        if len(frame) > len(parsed.adjustments):
            expiry_date = f"{context.horizon_end + RECURRENCE_SPAN:%Y-%m-%d}"
        return CompiledStatements(
            adjustments, parsed.covariates, parsed.adjustments, applied, unused, expiry_date
        )

    def _get_end_date(self, timeline: Timeline) -> pd.Timestamp:
        """Returns the wall-clock time at which the period of the last forecast row ends."""
        end = timeline.compute_periods()[1][get_latest_row(timeline.panel) + self.horizon] - 1
        zone: Any = timeline.time_reference.zone or "UTC"
        return pd.Timestamp(end, unit="us", tz="UTC").tz_convert(zone).tz_localize(None)

    def _build_context(self, timeline: Timeline, columns: SeriesColumns) -> "StatementContext":
        from spectf_jax.statements import StatementContext

        panel = timeline.panel
        first_row, last_row = panel.time_index.argmin(), get_latest_row(panel)
        first_date, last_date, horizon_end = panel.times.iloc[
            [first_row, last_row, last_row + self.horizon]
        ]
        if not panel.frequency.is_subdaily:  # A label may be either end of its period.
            bounds = np.array([timeline.first[first_row], timeline.last[last_row]])
            first_date, last_date = timeline.get_local_days(bounds)
        if self.min_days:
            horizon_end += datetime.timedelta(days=self.min_days)
        ids = list_ids(panel, columns)
        for name in () if self.series_ids is None else self.series_ids.columns.intersection(ids):
            ids[name] = self.series_ids[name].unique().tolist()  # type: ignore[index]
        levels: dict[str, Any] = dict(zip(columns.known, panel.categories, strict=False))
        for name, values in zip(columns.known, panel.future_covariates.T, strict=True):
            if not levels[name] and np.isin(values[~np.isnan(values)], (0, 1)).all():
                levels[name] = (0, 1)
        levels |= self.stated_covariates
        return StatementContext(
            targets=columns.targets,
            frequency=panel.frequency,
            first_date=first_date,
            last_date=last_date,
            horizon_end=horizon_end,
            ids=ids,
            covariates=list(levels),
            covariate_levels={name: values for name, values in levels.items() if values},
            as_of=self._parse_as_of(timeline),
            timezone=timeline.time_reference.zone,
            accepts_new_covariates=self.accepts_new_covariates,
        )

    def _parse_as_of(self, timeline: Timeline) -> pd.Timestamp | None:
        if self.as_of is None:
            return None
        reference = timeline.time_reference
        table = Table(pd.DataFrame({"as_of": [self.as_of]}, [1]), "The options")
        return parse_dates(table, "as_of", reference.options, reference.zone).first.iloc[0]


def read_statements(source: Any, options: ReadOptions) -> Any:
    """Returns `source`, an argument `statements`, as a list with its files read.

    An empty list becomes False. None, a bool and the result of an earlier stage are unchanged.
    """
    if isinstance(source, StatementCompiler | CompiledStatements | bool | None):
        return source
    if isinstance(source, list | tuple) and not source:
        return False
    from spectf_jax.statements.inputs import read_statement_files

    return read_statement_files(source, options)


def get_latest_row(panel: Panel) -> int:
    """Returns the last observed row of the series that ends last."""
    return int(panel.last_rows[panel.time_index[panel.last_rows].argmax()])


def list_ids(panel: Panel, columns: SeriesColumns) -> dict[str, list[Any]]:
    """Returns the distinct values of each column that identifies the series of `panel`."""
    has_ids = columns.ids or len(columns.targets) > 1
    return {name: panel.keys[name].unique().tolist() for name in panel.keys if has_ids}


def check_expiry(statements: CompiledStatements, panel: Panel, horizon: int) -> None:
    """Raises `InputError` if the forecast ends after the last stored occurrence could."""
    end_date = f"{panel.times.iloc[get_latest_row(panel) + horizon]:%Y-%m-%d}"
    if statements.expiry_date and end_date > statements.expiry_date:
        raise InputError(
            f"The recurring statements of the fit are stored only up to {statements.expiry_date}. "
            f"Give them again in {format_option('statements')}, or set --no-statements."
        )


def summarize_statements(statements: CompiledStatements | None) -> dict[str, list[dict[str, str]]]:
    """Returns the `applied` sentences with their `reading`, and the `unused` with a `reason`."""
    applied, unused = (statements.applied, statements.unused) if statements else ([], [])
    return {
        "applied": [{"source": source, "reading": reading} for source, reading in applied],
        "unused": [{"source": source, "reason": reason} for source, reason in unused],
    }


def extract_adjustment_table(statements: CompiledStatements) -> tuple[pd.DataFrame, list[str]]:
    """Returns the editable table of `statements`, and the messages about its sentences."""
    messages = describe_statements(statements, is_stored=False)
    messages += [
        DataWarning(
            f'"{source}" sets a covariate, so it is not in the table. Give it in '
            f"{format_option('statements')}."
        )
        for source in statements.covariates["source"].unique()
    ]
    table = statements.table.copy()
    table.attrs = {"remarks": [*map(str, messages)], "statements": summarize_statements(statements)}
    return table, messages


def format_reading(source: str, reading: str) -> str:
    """Returns the message that echoes an applied sentence."""
    return f'"{source}" is read as {reading}.'


def describe_statements(statements: CompiledStatements, *, is_stored: bool) -> list[str]:
    """Returns a message for each applied sentence, and a warning for each unused one."""
    messages = [
        *(format_reading(source, reading) for source, reading in statements.applied),
        *(
            DataWarning(f'"{source}" is not used: {reason}.')
            for source, reason in statements.unused
        ),
    ]
    if is_stored:
        notice = (
            "Using the statements of the fit. To use none, set --no-statements (statements=False "
            "in Python)."
        )
        return [notice, *messages]
    return messages or [DataWarning("No statement has a date or an amount, so none is used.")]
