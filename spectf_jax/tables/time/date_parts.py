"""Dates that span several columns, such as a year and a month, or a date and a time."""

import itertools

import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import UNNAMED_PREFIX, Table, format_names, normalize_column_name
from spectf_jax.tables.time.dates import parse_dates
from spectf_jax.tables.time.periods import (
    FOREIGN_MONTHS,
    MONTH_NAME,
    build_dates,
    compute_week_starts,
    expand_years,
    parse_component_numbers,
)

# Each date component, in order, with the default names of its column.
_COMPONENT_NAMES = {
    "date": ("date",),
    "year": ("year", "yr", "yyyy", "iso_year"),
    "quarter": ("quarter", "qtr"),
    "month": ("month", "mon", "mo", "mnth", "mm"),
    "week": ("week", "wk", "iso_week", "week_number", "week_of_year"),
    "day": ("day", "dd", "day_of_month"),
    "time": ("time", "time_of_day"),
    "hour": ("hour", "hr", "hh", "hour_ending"),
    "minute": ("minute",),
}
_NEXT_COMPONENT = {"year": "month", "month": "day", "day": "hour", "date": "hour", "hour": "minute"}
_MONTH_PATTERN = "(?i)" + "|".join([MONTH_NAME, *FOREIGN_MONTHS])
_TIME_OF_DAY_PATTERN = r"\d\d?:\d\d|\d\d? ?[AaPp][Mm]$"

DateParts = tuple[tuple[str, str], ...]  # Pairs of a component and its column.


def find_component_columns(table: Table, date: str | None) -> tuple[str, ...]:
    """Returns the columns that form a date together. `date` names any column of full dates."""
    component_columns = {
        component: name
        for component, names in _COMPONENT_NAMES.items()
        if (name := table.find_column(names))
    }
    components = ["date"]
    if date:
        component_columns["date"] = date
        if _sample_cells(table, date).str.contains(r"[1-9]\d?:\d\d").any():
            return ()
    elif "year" not in component_columns:
        return ()
    elif {"month", "day"} <= component_columns.keys() and _is_small_integer_column(
        table, component_columns["day"]
    ):
        components = ["year", "month", "day"]
    else:
        if period := table.find_column(["period"]):
            component_columns.setdefault(_infer_component(table, period, "year"), period)
        finest = [
            component
            for component in ("week", "month", "quarter")
            if component in component_columns
        ][:1]
        return (component_columns["year"], component_columns[finest[0]]) if finest else ()
    if component_columns.get("time", date) != date and _is_time_of_day_column(
        table, component_columns["time"]
    ):
        components.append("time")
    elif "hour" in component_columns and (
        _is_small_integer_column(table, component_columns["hour"])
        or _is_time_of_day_column(table, component_columns["hour"])
    ):
        components += [
            component for component in ("hour", "minute") if component in component_columns
        ]
    return (
        tuple(component_columns[component] for component in components)
        if len(components) > 1
        else ()
    )


def infer_component_columns(table: Table) -> tuple[str, ...]:
    """Returns adjacent columns whose cells are a year, its parts and perhaps days, by any name."""
    names = list(table.frame)
    for pair in itertools.pairwise(names):
        for year, part in (pair, pair[::-1]):
            if not _matches_cells(table, year, r"(?:1[6-9]|20)\d\d(?:\.0)?"):
                continue
            if not _matches_cells(table, part, rf"{_MONTH_PATTERN}|[QM]?\d\d?(?:\.0)?"):
                continue
            columns = [year, part, *names[names.index(pair[1]) + 1 :][:1]]
            if len(columns) == 3 and _is_cycle(table, columns[2], (31,)):
                return tuple(columns)
            if _is_cycle(table, part, (4, 12, 52, 53)) or _matches_cells(
                table, part, _MONTH_PATTERN
            ):
                return year, part
    return ()


def fill_components(table: Table, columns: tuple[str, ...]) -> tuple[Table, tuple[str, ...]]:
    """Returns `table` and its date `columns`, with unnamed ones named for their components.

    A year that is written only beside its first month or quarter is repeated.
    """
    if len(columns) == 1:
        return table, columns
    components, frame = dict(identify_components(table, columns)), table.frame
    year, part = components.get("year"), components.get("month", components.get("quarter"))
    if year and part and frame[year].isna().any():
        is_continued = parse_component_numbers(frame[part]).diff() >= 0
        frame = frame.assign(**{year: frame[year].groupby((~is_continued).cumsum()).ffill()})
    names = {
        name: component
        for component, name in components.items()
        if name.startswith(UNNAMED_PREFIX) and not table.find_column([component])
    }
    return table.replace_frame(frame.rename(columns=names)), tuple(
        names.get(name, name) for name in columns
    )


def identify_components(table: Table, columns: tuple[str, ...]) -> DateParts:
    """Returns the date component in each of `columns`: by name, else by content and position."""
    components_by_name = {
        normalize_column_name(name): component
        for component, names in _COMPONENT_NAMES.items()
        for name in names
    }
    components: dict[str, str] = {}
    for column in columns:
        component = components_by_name.get(normalize_column_name(column))
        if component in (None, "time", "hour") or (component == "day" and not components):
            component = _infer_component(table, column, next(reversed(components), None))
        components[str(component)] = column
    if len(components) < len(columns) or not components.keys() & {"date", "year"}:
        raise InputError(
            f"{table.name}: the columns {format_names(columns)} do not make a date. Give "
            f"{format_option('time_col')} a year and its parts in order, or a date and a time."
        )
    return tuple(components.items())


def join_components(table: Table, components: DateParts, options: ReadOptions) -> pd.Series:
    """Returns each row's date from `components`, as timestamps or as unparsed text."""
    columns = dict(components)
    complete_rows = table.frame[list(columns.values())].dropna()
    numbers = {}
    for component in columns.keys() - {"date", "time"}:
        codes, unique_cells = complete_rows[columns[component]].factorize()
        numbers[component] = (
            parse_component_numbers(pd.Series(unique_cells))
            .iloc[codes]
            .set_axis(complete_rows.index)
        )
    if "date" in columns:
        days = parse_dates(table.replace_frame(complete_rows), columns["date"], options).first
    elif "week" in columns:
        days = compute_week_starts(expand_years(numbers["year"]), numbers["week"])
    else:
        month = numbers.get("month", 3 * numbers.get("quarter", 1) - 2)
        days = build_dates(expand_years(numbers["year"]), month, numbers.get("day", 1))
    if "hour" in numbers:
        minutes = 60 * numbers["hour"].where(numbers["hour"] <= 24) + numbers.get("minute", 0)
        days = days + pd.to_timedelta(minutes, "min").dt.as_unit("us")
    if days.isna().any():
        reason = f"makes no date with the rest of {format_names(columns.values())}."
        raise table.build_cell_error(components[-1][1], days.isna(), reason)
    if "time" in columns:
        return days.dt.strftime("%Y-%m-%d ") + complete_rows[columns["time"]].astype(str)
    return days


def split_components(times: pd.Series, components: DateParts) -> dict[str, pd.Series]:
    """Returns a column of `times` for each of `components`: the inverse of `join_components`."""
    has_week = "week" in dict(components)
    fields = {
        "date": lambda: times.dt.tz_localize(None).dt.normalize(),
        "time": lambda: times.dt.strftime("%H:%M:%S.%f").str.removesuffix(".000000"),
        "week": lambda: times.dt.isocalendar()["week"].astype(int),
        "year": lambda: times.dt.isocalendar()["year"].astype(int) if has_week else times.dt.year,
    }
    return {
        name: fields[component]() if component in fields else getattr(times.dt, component)
        for component, name in components
    }


def _sample_cells(table: Table, column: str) -> pd.Series:
    return table.frame[column].dropna().head(1000).astype(str)


def _matches_cells(table: Table, column: str, pattern: str) -> bool:
    return bool(_sample_cells(table, column).str.fullmatch(pattern).mean() > 0.8)


def _is_cycle(table: Table, column: str, lengths: tuple[int, ...]) -> bool:
    """Returns whether `column` counts in steps of one through a cycle with one of `lengths`."""
    numbers = parse_component_numbers(_sample_cells(table, column)).dropna()
    changes = numbers.diff().abs()
    return (
        numbers.max() in lengths and numbers.min() == 1 and (changes[changes > 0] == 1).mean() > 0.6
    )


def _is_small_integer_column(table: Table, column: str) -> bool:
    return bool(_sample_cells(table, column).str.fullmatch(r"\d\d?(\.0)?").mean() > 0.5)


def _is_time_of_day_column(table: Table, column: str) -> bool:
    has_time = _sample_cells(table, column).str.match(_TIME_OF_DAY_PATTERN)
    return bool(has_time.mean() > 0.5)


def _infer_component(table: Table, column: str, previous: str | None) -> str:
    sample = _sample_cells(table, column)
    if previous is None:
        return "year" if sample.str.fullmatch(r"\d{4}(\.0)?").all() else "date"
    if _is_time_of_day_column(table, column):
        return "time"
    if previous == "year" and (
        sample.str.match("[Qq]").all()
        or (
            _is_cycle(table, column, (4,))
            and table.frame[column].count() > 4
            and _is_small_integer_column(table, column)
        )
    ):
        return "quarter"
    if (
        previous == "year"
        and parse_component_numbers(table.frame[column].drop_duplicates()).max() > 13
    ):
        return "week"
    return _NEXT_COMPONENT.get(previous, previous)
