"""Parses a column of numbers in common text and spreadsheet formats."""

import contextlib
import re

import numpy as np
import pandas as pd
import pyarrow as pa

from spectf_jax.errors import InputError, format_count, format_option
from spectf_jax.tables.columns.suffixes import CURRENCY_CODE, split_suffixes
from spectf_jax.tables.table import Table

DASHES = ("-", "--", "\u2013", "\u2014")
MISSING_VALUE_TOKENS = (
    "na",
    "n/a",
    "#n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    ".",
    "..",
    "...",
    ":",
    "?",
    "---",
    *DASHES,
)
_SYMBOL_PATTERN = "[\\s\u00a0\u202f\u2009'\u2019%$€£¥₹]|^[A-Z]{3}\\b|\\b" + CURRENCY_CODE + "$"
_DECIMAL_POINT_PATTERN = r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?"
_DECIMAL_COMMA_PATTERN = r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"
_PERCENTAGE_NAME = re.compile(r"(?i)(?:%|per ?cent(?:age)?|pct)[)\]]?$")
_SAMPLE_ROW_COUNT = 200
_BOOLEAN_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def parse_numbers(table: Table, column: str, decimal: str | None = None) -> pd.Series:
    """Returns `column` as floats, NaN where empty. Currency and percent signs are dropped."""
    cells = table.frame[column]
    if not _is_numeric(cells):
        cells = _parse_number_strings(table, column, decimal).reindex(cells.index)
    numbers = cells.astype(float)
    if np.isinf(numbers).any():
        raise table.build_cell_error(
            column, np.isinf(numbers), "is infinite. Correct it or leave it empty."
        )
    return numbers


def parse_suffixed_numbers(
    table: Table, column: str, decimal: str | None = None, *, convert_units: bool = False
) -> tuple[pd.Series, list[str]]:
    """Returns `parse_numbers` of a column that may have flags or units, and messages about them."""
    try:
        return parse_numbers(table, column, decimal), []
    except InputError:
        if _is_numeric(table.frame[column]):
            raise
    text, factors, messages = split_suffixes(table, column, convert_units=convert_units)
    table = table.replace_frame(table.frame.assign(**{column: text}))
    return parse_numbers(table, column, decimal) * factors.reindex(table.frame.index), messages


def find_dashes(table: Table, column: str) -> pd.Series:
    """Returns which cells of `column` are a dash, which may mean zero or unknown."""
    cells = table.frame[column]
    return pd.Series(False, cells.index) if _is_numeric(cells) else cells.isin(DASHES)


def find_percentages(table: Table, column: str) -> pd.Series:
    """Returns which cells of `column` are percentages, by a percent sign or the column's name."""
    cells = table.frame[column]
    has_percentage_name = bool(_PERCENTAGE_NAME.search(column))
    if has_percentage_name or _is_numeric(cells):
        return pd.Series(has_percentage_name, cells.index)
    return cells.astype(str).str.contains("[%\uff05]")


def describe_censored_values(table: Table, column: str) -> list[str]:
    """Returns a message if `column` has values below a reporting limit, such as `<1`."""
    cells = table.frame[column]
    count = 0 if _is_numeric(cells) else cells.astype(str).str.startswith("<").sum()
    message = f"{column!r} has {format_count(count, 'value')} such as <1, read as half their limit."
    return [message] * bool(count)


def _is_numeric(cells: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(cells)


def _parse_number_strings(table: Table, column: str, decimal: str | None) -> pd.Series:
    text = table.frame[column].dropna().astype(str)
    head = text.head(_SAMPLE_ROW_COUNT)
    if decimal != "," and not (
        text.str.contains(".", regex=False).any() and _has_ambiguous_points(head)
    ):
        with contextlib.suppress(pa.ArrowInvalid):  # Fast path for plain numbers.
            return pd.Series(pa.array(text).cast(pa.float64()).to_numpy(), text.index)
    text = text[~text.str.lower().isin(MISSING_VALUE_TOKENS)]
    text = (
        text.str.lower().map(_BOOLEAN_VALUES)
        if text.str.lower().isin(_BOOLEAN_VALUES).all()
        else text
    )
    text = (
        text.astype(str)
        .str.replace("[¹²³⁴-⁹]", "*", regex=True)  # A footnote mark, which NFKC makes a digit.
        .str.normalize("NFKC")
        .str.replace(_SYMBOL_PATTERN, "", regex=True)
        .str.replace("\u2212", "-")
    )
    is_censored = text.str.startswith("<")
    # A dash beside a currency sign is how a spreadsheet's accounting format shows zero.
    text = text.str.removeprefix("<").mask(text.isin(DASHES), "0")
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    has_digit = text.str.contains(r"\d")
    matches_by_mark = {
        ".": text.str.fullmatch(_DECIMAL_POINT_PATTERN),
        ",": text.str.fullmatch(_DECIMAL_COMMA_PATTERN),
    }
    mark = decimal or max(matches_by_mark, key=lambda mark: matches_by_mark[mark].sum())
    if not (matches_by_mark[mark] & has_digit).all():
        raise table.build_cell_error(
            column, ~(matches_by_mark[mark] & has_digit), "is not a number."
        )
    if decimal is None and matches_by_mark["."].all() and matches_by_mark[","].all():
        mark = _infer_decimal_mark(table, column, text)
    thousands = "," if mark == "." else "."
    return text.str.replace(thousands, "").str.replace(mark, ".").astype(float) / (1 + is_censored)


def _has_ambiguous_points(text: pd.Series) -> bool:
    return bool(text.str.fullmatch(r"[-+]?(\d+|[1-9]\d{0,2}\.\d{3})").all())


def _infer_decimal_mark(table: Table, column: str, text: pd.Series) -> str:
    """Returns the decimal mark of `text`, in which every mark precedes three digits."""
    has_mark = text.str.contains("[.,]")
    if not has_mark.any():
        return "."
    has_point = text.str.contains(".", regex=False).any()
    unmarked_values = text[~has_mark].astype(float).abs()
    decimal_median = text[has_mark].str.replace(",", ".").astype(float).abs().median()
    unmarked_values = unmarked_values[unmarked_values > 0]
    # Beside 987, a cell such as 1.034 is far nearer if it is in thousands.
    if (
        len(unmarked_values)
        and unmarked_values.max() < 1000
        and unmarked_values.median() > decimal_median * 1000**0.5
    ):
        return "," if has_point else "."
    # Comma-separated files have decimal points. A point is ambiguous only where semicolons or
    # dotted dates suggest a locale with decimal commas.
    has_dotted_dates = table.frame.iloc[0].astype(str).str.match(r"\d\d?\.\d\d?\.\d\d").any()
    if table.separator == "," or (has_point and table.separator != ";" and not has_dotted_dates):
        return "."
    reason = (
        f"is ambiguous: the mark may be decimal or for thousands. Set {format_option('decimal')}."
    )
    raise table.build_cell_error(column, has_mark, reason)
