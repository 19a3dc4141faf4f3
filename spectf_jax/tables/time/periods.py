"""Parses period labels: years, fiscal years, quarters, months and weeks."""

import calendar
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.tables.time.open_days import CYCLE_DAYS

MONTHS = {calendar.month_abbr[number].lower(): number for number in range(1, 13)}
MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
# In a column of months: Dutch, French, German, Italian, Portuguese and Spanish.
FOREIGN_MONTHS = {
    name: number
    for names in (
        "januari februari maart april mei juni juli augustus september oktober november december",
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "januar februar märz april mai juni juli august september oktober november dezember",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre "
        "dicembre",
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    )
    for number, name in enumerate(names.split(), 1)
}
_YEAR_PATTERN = r"(?P<year>1\d{3}|2[0-2]\d\d)"
_ANY_YEAR_PATTERN = r"'?(?P<year>[12]\d{3}|\d\d)"
_CENTURY_PIVOT = 50  # A column's latest two-digit year from this one up is in the 1900s.


class PeriodFormat(NamedTuple):
    """A period label's format. `pattern` captures `year`, and optionally `part` of the year."""

    kind: str
    pattern: str


# Among equally regular interpretations, the first format wins.
_PERIOD_FORMATS = (
    PeriodFormat("year", rf"{_YEAR_PATTERN}(?: \[YR\d{{4}}\])?"),
    PeriodFormat("fiscal year", rf"(?:FY ?)?{_YEAR_PATTERN} ?[-/\u2013] ?(?P<part>\d\d|\d{{4}})"),
    PeriodFormat("fiscal year", rf"FY ?{_ANY_YEAR_PATTERN}(?:[-/](?P<part>\d\d))?"),
    PeriodFormat("quarter", rf"{_ANY_YEAR_PATTERN}[-/: ]*Q(?P<part>[1-4])"),
    PeriodFormat("quarter", rf"Q(?P<part>[1-4])[-/ ]*{_ANY_YEAR_PATTERN}"),
    PeriodFormat("quarter", rf"(?P<part>[1-4])Q[-/ ]*{_ANY_YEAR_PATTERN}"),
    PeriodFormat("half-year", rf"{_YEAR_PATTERN}[-/ ]*[HS](?P<part>[12])"),
    PeriodFormat("half-year", rf"[HS](?P<part>[12])[-/ ]*{_YEAR_PATTERN}"),
    PeriodFormat("month", rf"{_YEAR_PATTERN}(?:[-/]|[- ]?M|(?=\d\d$)|\.(?=\d\d$))(?P<part>\d\d?)"),
    PeriodFormat("month", rf"(?P<part>\d\d?)[-/.]{_YEAR_PATTERN}"),
    PeriodFormat("month", rf"(?P<part>{MONTH_NAME})[-/, ]*{_ANY_YEAR_PATTERN}"),
    PeriodFormat("month", rf"{_ANY_YEAR_PATTERN}[-/ ]*(?P<part>{MONTH_NAME})"),
    PeriodFormat("week", rf"{_YEAR_PATTERN}(?:[-/ ]*W(?:eek|k)? ?|[-/]|(?=\d\d$))(?P<part>\d\d?)"),
    PeriodFormat("week", rf"W(?:eek|k)? ?(?P<part>\d\d?)[-/, ]+{_YEAR_PATTERN}"),
)
_MONTHS_PER_PERIOD = {"year": 12, "fiscal year": 12, "half-year": 6, "quarter": 3, "month": 1}
_PERIOD_PATTERN = "|".join(
    re.sub(r"\?P<\w+>", "?:", period_format.pattern) for period_format in _PERIOD_FORMATS
)
_DAY_PATTERN = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|(?:19|20)\d\d[01]\d[0-3]\d"
    rf"|\d\d?[- ]{MONTH_NAME}[- ]\d\d(?:\d\d)?|{MONTH_NAME} \d\d?,? \d{{4}}"
)
_LABEL_PATTERN = re.compile(rf"(?i){_PERIOD_PATTERN}|(?:{_DAY_PATTERN})(?:[T ]+\d.*)?")


class Periods(NamedTuple):
    """The start of each period, and their common kind."""

    starts: pd.Series
    kind: str

    @property
    def length(self) -> pd.DateOffset:
        """An upper bound on the duration of each period."""
        if self.kind == "week":
            return pd.DateOffset(weeks=1)
        # A fiscal year is labelled by a January, and may end at any time in the next year.
        return pd.DateOffset(
            months=24 if self.kind == "fiscal year" else _MONTHS_PER_PERIOD[self.kind]
        )


def is_date_label(cell: str) -> bool:
    """Returns whether `cell` matches a date or period format."""
    return bool(_LABEL_PATTERN.fullmatch(cell))


def parse_period_candidates(text: pd.Series) -> list[Periods]:
    """Returns each interpretation of the unique labels `text` as periods of one kind."""
    candidates = []
    for kind, pattern in _PERIOD_FORMATS:
        if not re.fullmatch(pattern, text.iloc[0], re.IGNORECASE):
            continue
        fields = text.str.extract(f"^{pattern}$", flags=re.IGNORECASE)
        if (
            fields["year"].notna().all()
            and (starts := _compute_period_starts(kind, fields)).notna().all()
        ):
            candidates.append(Periods(starts, kind))
    return candidates


def count_period_months(labels: pd.Series) -> pd.Series:
    """Returns 12 for a year, 3 for a quarter, 1 for a month, and NaN for any other label."""
    months = pd.Series(np.nan, labels.index)
    for kind, pattern in _PERIOD_FORMATS:
        if kind in ("year", "quarter", "month"):
            matches: Callable[[str], object] = re.compile(pattern, re.IGNORECASE).fullmatch
            months[labels.map(matches).notna()] = _MONTHS_PER_PERIOD[kind]
    return months


def expand_years(years: pd.Series) -> pd.Series:
    """Returns four-digit `years` with the smallest span: 60 to 23 becomes 1960 to 2023."""
    short_years = np.unique(years[years < 100])
    if not short_years.size:
        return years
    latest = short_years[np.diff(short_years, append=short_years[0] + 100).argmax()]
    century = 1900 if latest >= _CENTURY_PIVOT else 2000
    return years.where(years >= 100, century + years - 100 * (years > latest))


def parse_component_numbers(cells: pd.Series) -> pd.Series:
    """Returns the number in each cell, such as 3 for `March`, `Q3`, `M03` or `3.0`."""
    text = cells.astype(str).str.lower()
    numbers = text.str.extract(r"^[a-z ]*(\d+)(?:\.0)?$")[0].astype(float)
    numbers = numbers.fillna(text.map(FOREIGN_MONTHS).astype(float))
    return numbers.fillna(text.str[:3].map(MONTHS).astype(float))


def build_dates(years: pd.Series, months: pd.Series | int, days: pd.Series | int) -> pd.Series:
    """Returns the dates in microsecond resolution, with NaT where the fields make no date."""
    # pandas 2 assembles only the years 1678 to 2261, and the calendar repeats every 400 years.
    years = years.where(years.between(1000, 9999))
    fields = {"year": 1800 + (years - 1800) % 400, "month": months, "day": days}
    cycle_counts = ((years - 1800) // 400).fillna(0).to_numpy(int)
    dates = pd.to_datetime(fields, errors="coerce").dt.as_unit("us")
    return dates + cycle_counts * np.timedelta64(CYCLE_DAYS, "D")


def compute_week_starts(years: pd.Series, weeks: pd.Series) -> pd.Series:
    """Returns the Monday of each ISO week, or NaT if the year has no such week."""
    january_fourth = build_dates(years, 1, 4)
    offsets = pd.to_timedelta(7 * (weeks - 1) - january_fourth.dt.day_of_week, "D")
    mondays = january_fourth + offsets.dt.as_unit("us")
    return mondays.where((mondays + np.timedelta64(3, "D")).dt.year == years)


def _compute_period_starts(kind: str, fields: pd.DataFrame) -> pd.Series:
    raw_years = fields["year"].astype(int)
    years = expand_years(raw_years)
    period_numbers = (
        parse_component_numbers(fields["part"]) if "part" in fields else pd.Series(1, years.index)
    )
    if kind == "week":
        return compute_week_starts(years, period_numbers)
    if kind == "fiscal year":
        is_consecutive = period_numbers.isna() | (period_numbers % 100 == (years + 1) % 100)
        could_be_month = len(period_numbers) == 1 and period_numbers.iloc[0] <= 12
        period_numbers = pd.Series(1, years.index).where(is_consecutive & (not could_be_month))
    elif (
        raw_years.max() <= 31
        and raw_years.diff().ne(0).sum() > period_numbers.diff().ne(0).sum() > 1
    ):
        period_numbers = (
            period_numbers * np.nan
        )  # Such as 01-Jan, 02-Jan: these are days, with no year.
    months = (1 + (period_numbers - 1) * _MONTHS_PER_PERIOD[kind]).where(period_numbers <= 12)
    return build_dates(years, months, 1)
