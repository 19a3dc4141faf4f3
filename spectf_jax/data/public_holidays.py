"""Public holidays, as events whose text is their name."""

import collections
import functools
import re
import warnings

import numpy as np
import pandas as pd

from spectf_jax.data.dated_text import UNDATED
from spectf_jax.data.duplicate_events import normalize_event_text
from spectf_jax.data.panel import EventKind
from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import DataWarning, InputError, format_count, format_option
from spectf_jax.tables.columns.ids import EVERY_SERIES
from spectf_jax.tables.gridded_table import GriddedTable

_ENGLISH = "en_US"


def build_holiday_events(
    gridded: GriddedTable, timeline: Timeline, grid_series: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the holidays as events, and messages. `grid_series` maps the panel's series."""
    table, option_value = gridded.table, str(timeline.time_reference.options.holidays)
    if timeline.time_reference.is_step_indexed:
        raise InputError(
            f"{format_option('holidays')} needs dates, and the series has numbered steps."
        )
    # `ID` is Indonesia, even beside a column `id`.
    is_code = option_value not in table.frame and re.fullmatch(r"[A-Z]{2,3}(-.+)?", option_value)
    series_codes = pd.DataFrame({"code": [option_value], "series": EVERY_SERIES})
    if not is_code and (column := table.find_column([option_value])):
        codes = table.frame[column][gridded.rows.times.index].groupby(gridded.rows.series)
        if (codes.nunique() > 1).any():
            raise InputError(
                f"{format_option('holidays')}: a series has several codes in {column!r}."
            )
        code_values = codes.first().iloc[grid_series].to_numpy()
        series_codes = pd.DataFrame(
            {"code": code_values, "series": range(len(code_values))}
        ).dropna()
    span = timeline.get_local_days(np.array([timeline.first.min(), timeline.last.max()])).dt.year
    years = range(span[0], span[1] + 1)
    records, messages = [], [f"The public holidays of {option_value!r} are events."]
    for code in series_codes["code"].unique():
        code_holidays, code_messages = _list_holidays(str(code), years)
        records += [(code, *holiday) for holiday in code_holidays]
        messages += code_messages
    days = pd.DataFrame(records, columns=["code", "day", "text"]).astype({"day": "datetime64[us]"})
    days = days.assign(**timeline.compute_day_bounds(days["day"], days["day"]))
    events = days.merge(series_codes, on="code").assign(kind=EventKind.HOLIDAY, published=UNDATED)
    return events, messages


def _list_holidays(code: str, years: range) -> tuple[list[tuple[object, str]], list[str]]:
    """Returns the date and name of each holiday of `code`, and messages on what is missing."""
    import holidays  # Slow to import.

    country, _, region = code.replace("_", "-").partition("-")
    country = country.upper()
    error_prefix = f"{format_option('holidays')}: {code!r} is neither a column nor a known code"
    try:
        national = holidays.country_holidays(country)
    except NotImplementedError as error:
        raise InputError(f"{error_prefix} such as US or ES-MD ({error}).") from error
    subdivisions = {
        normalize_event_text(name): name
        for name in (*national.subdivisions_aliases, *national.subdivisions)
    }
    subdivision_codes = ", ".join(f"{country}-{name}" for name in national.subdivisions)
    is_english = _ENGLISH in national.supported_languages
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            calendar = holidays.country_holidays(
                country,
                subdiv=subdivisions.get(normalize_event_text(region), region.upper() or None),
                years=years,
                language=_ENGLISH if is_english else national.default_language,
            )
    except NotImplementedError as error:
        raise InputError(
            f"{error_prefix}. The subdivisions of {country} are: {subdivision_codes or 'none'}."
        ) from error
    messages: list[str] = [
        DataWarning(f"The holidays of {code!r} are incomplete: {text}")
        for text in sorted({str(w.message) for w in caught if w.category is UserWarning})
    ]
    if missing_years := sorted(set(years) - {day.year for day in calendar}):
        year_span = " to ".join(map(str, sorted({missing_years[0], missing_years[-1]})))
        messages.append(
            DataWarning(
                f"The holidays package has no holidays of {code!r} for "
                f"{format_count(len(missing_years), 'year')} ({year_span}). Upgrade it, or list "
                f"those days in {format_option('events')}."
            )
        )
    if subdivision_codes and not region:
        message = (
            f"{code!r} has only the nationwide holidays. For the regional ones too, set "
            f"{format_option('holidays')} to one of {subdivision_codes}."
        )
        messages.append(
            DataWarning(message) if _omits_common_holidays(country, years[-1]) else message
        )
    return [(day, name) for day in sorted(calendar) for name in calendar.get_list(day)], messages


@functools.cache
def _omits_common_holidays(country: str, year: int) -> bool:
    """Returns whether most subdivisions share a holiday that the nationwide calendar lacks."""
    import holidays

    with warnings.catch_warnings(action="ignore"):
        national = holidays.country_holidays(country, years=year)
        day_counts = collections.Counter(
            day
            for name in national.subdivisions
            for day in holidays.country_holidays(country, subdiv=name, years=year)
            if day not in national
        )
    return max(day_counts.values(), default=0) > len(national.subdivisions) / 2
