"""Infers a column's type from its first cells."""

from collections.abc import Callable

import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.columns.numbers import parse_numbers, parse_suffixed_numbers
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import Table, format_names
from spectf_jax.tables.time.dates import parse_dates
from spectf_jax.tables.time.periods import MONTH_NAME, is_date_label

_SAMPLE_ROW_COUNT = 200
_MIN_QUANTITY_COUNT = 12  # Distinct values. Fewer may be labels, such as `3 stars`.


def select_single_column(
    table: Table,
    columns: list[str],
    predicate: Callable[[Table, str], bool],
    description: str,
    option_name: str,
) -> str:
    """Returns the one of `columns` that satisfies `predicate`, or raises naming `option_name`."""
    candidates = [name for name in columns if predicate(table, name)]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        problem = f"several columns could hold the {description}: {format_names(candidates)}"
    else:
        problem = f"none of the columns {format_names(table.frame)} seems to hold the {description}"
    raise InputError(f"{table.name}: {problem}. Choose with {format_option(option_name)}.")


def is_numeric_column(table: Table, name: str) -> bool:
    """Returns whether the column `name` contains numbers in any supported format."""
    sample = _sample_cells(table, name)
    # `2024 JAN` is a month, though JAN could be a currency.
    is_number_like = sample.astype(str).str.contains(r"\d") & ~sample.astype(str).str.contains(
        rf"(?i)\b{MONTH_NAME}"
    )
    digits = Table(sample[is_number_like].to_frame(), table.name)
    return sample.dtype.kind != "M" and _is_parsable(digits, name, lambda t: parse_numbers(t, name))


def is_suffixed_column(table: Table, name: str) -> bool:
    """Returns whether the column `name` contains numbers, perhaps with flags or units."""
    sample = _sample_cells(table, name)
    if sample.dtype.kind == "M" or not sample.astype(str).str.match(r"\W*\d").any():
        return False
    return not is_date_label_column(table, name) and _is_parsable(
        table, name, lambda cell: parse_suffixed_numbers(cell, name)[0]
    )


def is_quantity_column(table: Table, name: str) -> bool:
    """Returns whether `name` has suffixed numbers that vary too much to be labels."""
    if not is_suffixed_column(table, name):
        return False
    sample = Table(_sample_cells(table, name).to_frame(), table.name, ",")
    try:
        numbers, _ = parse_suffixed_numbers(sample, name, convert_units=True)
    except InputError:
        return False
    return numbers.nunique() >= _MIN_QUANTITY_COUNT


def is_time_number_column(table: Table, name: str) -> bool:
    """Returns whether `name` contains numbers that could be steps, years, Excel or Unix times."""
    pattern = r"-?\d+(?:\.0+)?|\d{4}\.\d\d|(?:\d{5}|\d{9,})\.\d+"
    return bool(_sample_cells(table, name).astype(str).str.fullmatch(pattern).mean() > 0.9)


def is_date_column(table: Table, name: str) -> bool:
    """Returns whether the column `name` contains dates that cannot be parsed as numbers."""
    options = ReadOptions(timezone="UTC")
    matches_date_pattern = (
        _sample_cells(table, name).astype(str).str.match(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b")
    )
    return (matches_date_pattern.any() and matches_date_pattern.mean() > 0.5) or (
        not is_numeric_column(table, name)
        and _is_parsable(table, name, lambda cell: parse_dates(cell, name, options).first)
    )


def is_date_label_column(table: Table, name: str) -> bool:
    """Returns whether all sampled cells of `name` are date labels, numeric years included."""
    return all(map(is_date_label, _sample_cells(table, name).astype(str)))


def is_string_column(table: Table, name: str) -> bool:
    """Returns whether the column `name` contains neither numbers nor dates."""
    return not is_numeric_column(table, name) and not is_date_column(table, name)


def is_free_text_column(table: Table, name: str) -> bool:
    """Returns whether the column `name` contains sentences that are not all equal."""
    is_long = _sample_cells(table, name).astype(str).str.count(r"\s+").mean() >= 3
    return (
        is_long
        and table.frame[name].astype(str).nunique(dropna=False) > 1
        and is_string_column(table, name)
    )


def _sample_cells(table: Table, name: str) -> pd.Series:
    head = table.frame[name].head(_SAMPLE_ROW_COUNT)
    return head if head.notna().all() else table.frame[name].dropna().head(_SAMPLE_ROW_COUNT)


def _is_parsable(table: Table, name: str, parse: Callable[[Table], pd.Series]) -> bool:
    """Returns whether `parse` accepts any of the first three cells of `name`."""
    for cell in (_sample_cells(table, name).iloc[index : index + 1] for index in range(3)):
        try:
            if len(cell) and parse(Table(cell.to_frame(), table.name, ",")).notna().all():
                return True
        except InputError:
            continue
    return False
