"""Detects the header among a sheet's first rows. It may follow titles and span several rows."""

import itertools
import re

import numpy as np
import pandas as pd

from spectf_jax.tables.time.periods import is_date_label

SAMPLE_ROW_COUNT = 60
MIN_DATE_COLUMNS = 3
# Statistical flags, such as `e` for an estimate, `p` for provisional or `b` for a break.
FLAG_LETTERS = r"[bcdefnprsuz]|b?d?e?p?r?u?|[EFPR]"
FLAG_MARK = r"[*#†‡]+|\([A-Za-z]{1,3}\)|\[(?:[A-Za-z]{1,3}|(?:note )?\d\d?)\]|(?<![A-Za-z])[¹²³⁴-⁹]"
_VALUE_PATTERN = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")
_DATE_PATTERN = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*")
_TIME_NAME_PATTERN = re.compile(
    r"(?i)ds|date|datetime|time|timestamp|year|yyyy|quarter|month|week|day|period"
)

Rows = dict[int, list[str]]


def apply_header(cells: pd.DataFrame, separator: str | None = None) -> pd.DataFrame:
    """Returns the data rows of `cells` with column names, indexed by row number in the file.

    The index of `cells` counts the file's rows from 0. `separator` is that of a text file,
    and None for a sheet.
    """
    cells = cells.fillna("").set_axis(cells.index + 1)
    sample = cells.head(SAMPLE_ROW_COUNT)
    rows = zip(sample.index, sample.to_numpy().tolist(), strict=True)
    leading_rows = {
        row_number: _clear_flag_names([cell.strip() for cell in row])
        for row_number, row in rows
        if "".join(row).strip()
    }
    if not leading_rows:
        raise ValueError("it is empty.")
    header = _find_header_row(leading_rows)
    is_data = is_date_label(leading_rows[header][0]) or any(
        map(_DATE_PATTERN.fullmatch, leading_rows[header])
    )
    if is_data and not _has_dates_as_names(leading_rows[header]):
        raise ValueError("it needs a header row that names the columns.")
    subheaders = _find_subheader_rows(leading_rows, header)
    names = _build_column_names(
        leading_rows[header],
        leading_rows.get(header - 1),
        [leading_rows[row_number] for row_number in subheaders],
    )
    body = cells.loc[max([header, *subheaders]) + 1 :]
    width = max(column_index for column_index, name in enumerate(names) if name) + 1
    _reject_extra_cells(body, width, separator)
    candidate_rows = body[body.iloc[:, 0] == cells.loc[header].iloc[0]]
    repeated_headers = candidate_rows.index[candidate_rows.eq(cells.loc[header]).all(axis=1)]
    return (body.drop(repeated_headers) if len(repeated_headers) else body).set_axis(names, axis=1)


def _clear_flag_names(row: list[str]) -> list[str]:
    """Returns `row` without a name such as `Flag` that is repeated beside each of its dates."""
    is_flag = [cell.lower() in ("flag", "flags", "status") for cell in row]
    if sum(is_flag) < MIN_DATE_COLUMNS:
        return row
    return ["" if flag else cell for cell, flag in zip(row, is_flag, strict=True)]


def _reject_extra_cells(body: pd.DataFrame, width: int, separator: str | None) -> None:
    """Raises `ValueError` for a cell after the first `width` columns, unless it is a flag."""
    is_extra = body.iloc[:, width:].ne("")
    if not is_extra.any(axis=None):
        return
    is_flag = body.iloc[:, width].str.strip().str.fullmatch(f"{FLAG_LETTERS}|{FLAG_MARK}")
    is_extra.iloc[:, 0] &= ~(is_flag & body.iloc[:, width - 1].str.fullmatch(r"[-+\d\s.,:]*"))
    for row_index, column_index in np.argwhere(is_extra.to_numpy())[:1]:
        row_number, cell = body.index[row_index], body.iloc[row_index, width + column_index][:60]
        if separator:
            raise ValueError(
                f"row {row_number} has more cells than the header: {cell!r} is in column "
                f"{width + column_index + 1}. Put quotes around cells that contain {separator!r}."
            )
        from openpyxl.utils import get_column_letter  # Slow to import.

        raise ValueError(
            f"row {row_number}, column {get_column_letter(width + column_index + 1)}: {cell!r} has "
            "no header. Name that column, or clear the cell."
        )


def _has_dates_as_names(row: list[str]) -> bool:
    """Returns whether `row` has labels followed by a run of distinct dates."""
    row = list(filter(None, row))  # A column of flags has no name.
    labels = list(itertools.takewhile(lambda cell: not is_date_label(cell), row))
    dates = list(itertools.takewhile(is_date_label, row[len(labels) :]))
    other_cells = [*labels, *row[len(labels) + len(dates) :]]
    has_enough_dates = len(set(dates)) == len(dates) >= MIN_DATE_COLUMNS
    is_sorted = not "".join(dates).isdigit() or dates in (sorted(dates), sorted(dates)[::-1])
    return has_enough_dates and is_sorted and not any(map(_VALUE_PATTERN.fullmatch, other_cells))


def _has_values(row: list[str]) -> bool:
    return any(map(_VALUE_PATTERN.fullmatch, row)) and not _has_dates_as_names(row)


def _find_data_rows(leading_rows: Rows) -> set[int]:
    """Returns the rows that start with a date, or if most do not, those with any value."""
    date_rows = {row_number for row_number, row in leading_rows.items() if is_date_label(row[0])}
    value_rows = {row_number for row_number, row in leading_rows.items() if _has_values(row)}
    return date_rows if len(date_rows) > len(leading_rows) / 2 else value_rows


def _find_header_row(leading_rows: Rows) -> int:
    """Returns the text row with the most cells. Ties prefer a time name, then adjacent data."""
    data, next_rows = _find_data_rows(leading_rows), dict(itertools.pairwise(leading_rows))

    def score_row(row_number: int) -> tuple[int, ...]:
        row = [cell for cell in leading_rows[row_number] if cell]
        is_text = row_number not in data and not _has_values(row)
        has_time_name = is_text and any(map(_TIME_NAME_PATTERN.fullmatch, row))
        precedes_data = is_text and next_rows.get(row_number) in data
        # The leading columns may have no names.
        is_wide = len(row) > 1 or (precedes_data and not leading_rows[row_number][0])
        return is_wide, is_text, len(row), len(set(row)), has_time_name, precedes_data

    # Below a header of dates, rising values such as 1990 and 2004 may look like another.
    candidates, date_count = [], 0
    for row_number, row in leading_rows.items():
        row_date_count = sum(map(is_date_label, row)) * _has_dates_as_names(row)
        if not 0 < row_date_count <= date_count:
            candidates.append(row_number)
        date_count = max(date_count, row_date_count)
    return max(candidates, key=score_row)


def _find_subheader_rows(leading_rows: Rows, header: int) -> list[int]:
    """Returns the rows between `header` and the data, such as units or tickers."""
    data = _find_data_rows(leading_rows)
    later_rows = [row_number for row_number in leading_rows if row_number > header]
    intermediate_rows = list(
        itertools.takewhile(lambda row_number: row_number not in data, later_rows)
    )
    if len(intermediate_rows) == len(later_rows):
        return []
    first_data_row = leading_rows[later_rows[len(intermediate_rows)]]
    column_index = next(
        (index for index, cell in enumerate(first_data_row) if is_date_label(cell)), None
    )
    # A row with a digit in the date column, or with values and no date, is invalid data.
    is_data = [
        re.search(r"\d", leading_rows[row_number][column_index or 0])
        or (
            _has_values(leading_rows[row_number])
            and (len(intermediate_rows) == 1 or not leading_rows[row_number][column_index or 0])
        )
        for row_number in intermediate_rows
    ]
    return [] if column_index is None or any(is_data) else intermediate_rows


def _build_column_names(
    header: list[str], previous_row: list[str] | None, subheaders: list[list[str]]
) -> list[str]:
    """Returns the column names, joining header rows only if `header` alone is ambiguous."""
    header = list(header)
    for row in subheaders:
        # pandas writes the name of the index on a row of its own.
        if _TIME_NAME_PATTERN.fullmatch(row[0]) and not any(row[1:]):
            header[0] = row[0]
    if previous_row and not header[0] and any(previous_row[1:]):
        header[0] = previous_row[0]
    nonempty_names = [name for name in header if name]
    if len(set(nonempty_names)) == len(nonempty_names) and (all(header[1:]) or not subheaders):
        return header
    nonempty_subheaders = [row for row in subheaders if any(row[1:])]
    levels = (
        [header, nonempty_subheaders[0]]
        if nonempty_subheaders
        else [previous_row or header, header]
    )
    groups = pd.Series(levels[0]).replace("", None).ffill().fillna("")
    joined_names = [
        " ".join(dict.fromkeys(filter(None, [group, name]))) if name or top_name else ""
        for group, top_name, name in zip(groups, *levels, strict=True)
    ]
    return [header[0] or joined_names[0], *joined_names[1:]]
