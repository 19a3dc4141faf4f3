"""Infers the order of day, month and year in dates such as 01/02/24, from the whole column."""

import re

import numpy as np
import pandas as pd

from spectf_jax.errors import format_option
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.periods import MONTH_NAME, build_dates, expand_years

_NUMERIC_DATE_PATTERN = (
    r"^(?:[A-Za-z]{2,9}\.?,? )?(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{1,2})(\b.*|T.*)"
)
_SHORT_YEAR_PATTERN = rf"^(\d\d?[- /]?{MONTH_NAME}[- /]?|{MONTH_NAME} \d\d?, ?)(\d\d)( .*|)$"
_FIELD_INDICES = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
_MIN_ORDER_SCORE = 0.9
_MAX_FUTURE_YEARS = 2


def rewrite_year_first(table: Table, column: str, text: pd.Series, order: str | None) -> pd.Series:
    """Returns `text` with a four-digit year first, and empty strings for invalid dates."""
    text = text.copy()
    short_year_matches = text.str.extract(_SHORT_YEAR_PATTERN, flags=re.IGNORECASE).dropna()
    text[short_year_matches.index] = (
        short_year_matches[0]
        + expand_years(short_year_matches[1].astype(int)).astype(str)
        + short_year_matches[2]
    )
    matches = text.str.extract(_NUMERIC_DATE_PATTERN).dropna()
    if matches.empty:
        return text
    fields = matches[[0, 2, 3]].astype(int).set_axis(range(3), axis=1)
    days = _assemble_dates(
        fields, order or _infer_date_order(table, column, fields, matches[1].iloc[0])
    )
    text[matches.index] = (days.dt.strftime("%Y-%m-%d") + matches[4]).fillna("")
    return text


def measure_regularity(dates: pd.Series) -> float:
    """Returns the fraction of the gaps between `dates` that have the most frequent size."""
    gaps = np.diff(np.unique(dates.to_numpy("datetime64[D]"))).astype(int)
    # Months and years vary in length, and weekdays skip the weekend.
    sizes = np.select([gaps >= 28, gaps == 3], [100 + np.round(gaps / 30.4), 1], gaps)
    return np.unique(sizes, return_counts=True)[1].max() / len(gaps) if len(gaps) else 1.0


def _assemble_dates(fields: pd.DataFrame, order: str) -> pd.Series:
    year, month, day = (fields[index] for index in _FIELD_INDICES[order])
    return build_dates(expand_years(year), month, day.where(day <= 31))


def _infer_date_order(table: Table, column: str, fields: pd.DataFrame, separator: str) -> str:
    non_month_counts = (fields[0] > 12).sum(), (fields[1] > 12).sum()
    default_order = "day-first" if non_month_counts[0] > non_month_counts[1] else "month-first"
    year_first_dates, dates = (
        _assemble_dates(fields, "year-first"),
        _assemble_dates(fields, default_order),
    )
    differs = fields[0] != fields[1]
    ambiguity = "day-first and month-first" if not any(non_month_counts) and differs.any() else None
    is_recent = year_first_dates.max().year <= pd.Timestamp.now().year + _MAX_FUTURE_YEARS
    if year_first_dates.notna().all() and is_recent and differs.any():
        year_first_score, default_score = (
            _score_date_order(year_first_dates),
            _score_date_order(dates),
        )
        if dates.isna().any() or (
            year_first_score > default_score and year_first_score >= _MIN_ORDER_SCORE
        ):
            return "year-first"
        # Only dashes are commonly written with a two-digit year first.
        if year_first_score == default_score >= _MIN_ORDER_SCORE or (
            separator == "-" and default_score < _MIN_ORDER_SCORE
        ):
            ambiguity = f"{default_order} and year-first"
    if ambiguity:
        reason = (
            f"is ambiguous: every date fits both {ambiguity}. Set {format_option('date_order')}."
        )
        raise table.build_cell_error(column, differs, reason)
    return default_order


def _score_date_order(dates: pd.Series) -> float:
    dates = dates.dropna().drop_duplicates()
    return (dates.is_monotonic_increasing or dates.is_monotonic_decreasing) + measure_regularity(
        dates
    )
