"""Parses and sorts the rows of a table of series."""

import dataclasses
import itertools

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError
from spectf_jax.tables.columns.blanks import BlankRules, is_blank_zero
from spectf_jax.tables.columns.categories import Levels, infer_levels, parse_covariate
from spectf_jax.tables.columns.ids import factorize_ids
from spectf_jax.tables.columns.numbers import find_dashes, parse_suffixed_numbers
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.dates import parse_dates
from spectf_jax.tables.time.zones import localize_times, to_microseconds


@dataclasses.dataclass(frozen=True)
class ParsedRows:
    """A table's rows sorted by series and date.

    Attributes:
        keys: Each series' ids as they are in the table.
        series: Each row's index in `keys`.
        times: Each row's date, indexed by the table's row number.
        values: The targets and covariates, with the same index.
        targets: The target columns of `values`.
        levels: The levels of each covariate.
        kind: The `DateIntervals.kind` of the dates.
        blank_rules: How the blank cells of each covariate were read.
        messages: Descriptions of the targets' units and flags.
    """

    keys: pd.DataFrame
    series: np.ndarray
    times: pd.Series
    values: pd.DataFrame
    targets: list[str]
    levels: dict[str, Levels]
    kind: str
    blank_rules: BlankRules = ()
    messages: tuple[str, ...] = ()

    @property
    def observed_mask(self) -> np.ndarray:
        """Whether each row has a value of any target."""
        return ~np.isnan(self.values[self.targets].to_numpy()).all(axis=1)

    @property
    def zero_filled_columns(self) -> tuple[str, ...]:
        """The covariates whose blank cells were read as 0."""
        return tuple(itertools.compress(self.levels, self.blank_rules))

    def select_rows(self, mask: np.ndarray) -> "ParsedRows":
        """Returns the rows where `mask` is true, and only their series."""
        if mask.all():
            return self
        series, series_indices = pd.factorize(self.series[mask])
        keys = self.keys.iloc[series_indices].reset_index(drop=True)
        return dataclasses.replace(
            self, keys=keys, series=series, times=self.times[mask], values=self.values[mask]
        )

    def clear_values(self, mask: np.ndarray, columns: list[str]) -> "ParsedRows":
        """Returns the rows with NaN in `columns` where `mask` is true."""
        values = self.values.copy()
        values.loc[mask, columns] = np.nan
        return dataclasses.replace(self, values=values)

    def fill_blank_covariates(self, fitted_rules: BlankRules = ()) -> "ParsedRows":
        """Returns the rows with 0 in the blank cells of flags, discounts and the like.

        A covariate follows a model's `fitted_rules`, unless its rule there is None.
        """
        mask, rules = self.observed_mask, []
        for name, rule in itertools.zip_longest(self.levels, fitted_rules):
            if rule is None and not self.levels[name]:
                rule = is_blank_zero(name, self.values[name].to_numpy()[mask], self.series[mask])
            rules.append(rule)
        zeros = dict.fromkeys(itertools.compress(self.levels, rules), 0.0)
        values = self.values.fillna(zeros) if zeros else self.values
        return dataclasses.replace(self, values=values, blank_rules=tuple(rules))

    def replace_times(self, times: pd.Series) -> "ParsedRows":
        """Returns the rows with the dates `times`, which must keep their order."""
        return dataclasses.replace(self, times=times)

    def find_repeats(self, *keys: np.ndarray) -> np.ndarray:
        """Returns which rows have the same series and `keys` as the previous row."""
        is_equal = [key[1:] == key[:-1] for key in (self.series, *keys)]
        return np.append(False, np.logical_and.reduce(is_equal))


def parse_rows(
    table: Table,
    columns: SeriesColumns,
    options: ReadOptions,
    categories: tuple[Levels, ...] | None = None,
    *,
    as_steps: bool = False,
) -> ParsedRows:
    """Returns the parsed and sorted rows. `categories` has a fitted model's covariate levels."""
    frame = table.frame
    for column in (*columns.time_columns, *columns.ids):
        if frame[column].isna().any():
            row = table.get_row_number(frame[column].isna().idxmax())
            raise InputError(f"{table.name}, row {row}: the column {column!r} is empty.")
    times, _, kind = parse_dates(table, columns.time, options, as_steps=as_steps)
    series, keys = factorize_ids(frame[list(columns.ids)], times)
    if options.timezone and not times.dt.tz and kind != "step":
        # When clocks go back an hour repeats, and its first rows are those of summer time.
        is_repeated = pd.DataFrame({"series": series, "time": times}).duplicated().to_numpy()
        times = localize_times(times, options.timezone, is_dst=~is_repeated)
    values, messages = {}, []
    for name in columns.targets:
        values[name], suffix_messages = parse_suffixed_numbers(
            table, name, options.decimal, convert_units=True
        )
        messages += suffix_messages
    if options.missing == "zero":
        values = {name: cells.mask(find_dashes(table, name), 0) for name, cells in values.items()}
    covariates = (*columns.known, *columns.past)
    if categories is None:
        observed_mask = pd.DataFrame(values).notna().any(axis=1)
        categories = tuple(
            infer_levels(table, name, observed_mask, options.decimal) for name in covariates
        )
    levels = dict(zip(covariates, categories, strict=True))
    values |= {
        name: parse_covariate(table, name, levels[name], options.decimal) for name in covariates
    }
    parsed, timestamps = pd.DataFrame(values), to_microseconds(times)
    if ((np.diff(series) < 0) | ((np.diff(series) == 0) & (np.diff(timestamps) < 0))).any():
        ranks, unique_times = pd.factorize(timestamps, sort=True)
        order = np.argsort(series * len(unique_times) + ranks, kind="stable")
        series, times, parsed = series[order], times.iloc[order], parsed.iloc[order]
    return ParsedRows(
        keys, series, times, parsed, list(columns.targets), levels, kind, messages=tuple(messages)
    )
