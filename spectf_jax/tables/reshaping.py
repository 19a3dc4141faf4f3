"""Reshapes a table of series to long format: one row per date, and no summary rows."""

import dataclasses
import re

import pandas as pd

from spectf_jax.errors import DataWarning, InputError, format_option
from spectf_jax.tables.columns.roles import TIME_NAMES
from spectf_jax.tables.columns.type_inference import is_date_column, is_numeric_column
from spectf_jax.tables.formats.headers import MIN_DATE_COLUMNS
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import UNNAMED_PREFIX, MeltSource, Table
from spectf_jax.tables.time.frequency import Frequency
from spectf_jax.tables.time.periods import MONTH_NAME, count_period_months, is_date_label

_TOTAL_PATTERN = r"(?i)(?:(?:grand |sub-?)?totals?|sum)\b|.* total$"
_TEXT_PATTERN = r"\D{3}|\(\d+ rows?\b"  # Database clients end with a row count.
_FOOTER_PATTERN = rf"{_TOTAL_PATTERN}|source\b|notes?\b|average\b|#"
_GRAND_TOTAL_PATTERN = r"(?i)(?:grand )?totals?:?"


def has_dates_as_columns(table: Table, options: ReadOptions) -> bool:
    """Returns whether `table` has a column for each date, or for each month of a year."""
    return bool(_find_date_columns(table, options))


def melt_date_columns(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Returns a wide `table` with one row per date, and `options` with its id columns."""
    if not (dates := _find_date_columns(table, options)):
        return table, options
    frame = table.frame[table.frame[dates].notna().any(axis=1)]
    # A legend follows an empty row, and has no number.
    last_value_row = next(
        (
            row
            for row in frame.index[::-1]
            if any(re.search(r"\d", str(cell)) for cell in frame.loc[row, dates])
        ),
        0,
    )
    if last_value_row and last_value_row + 1 not in table.frame.index:
        frame = frame.loc[:last_value_row]
    labels = [name for name in frame if name not in dates]
    if labels and frame[labels[0]].tail(1).astype(str).str.fullmatch(_GRAND_TOTAL_PATTERN).any():
        table = table.replace_frame(frame, f"Row {frame.index[-1]} is a total and is ignored.")
        frame = frame.iloc[:-1]
    ids = [table.require_column(name, "id_col") for name in options.id_col]
    leading_columns = list(frame.columns[: frame.columns.get_loc(dates[0])])
    frame = frame.fillna(
        {name: "" for name in leading_columns if frame[name].dtype.kind not in "Miuf"}
    )
    if is_date_label(dates[0]):
        ids = ids or _find_row_id_columns(table.replace_frame(frame), leading_columns)
        id_vars = list(ids)
        time = (*options.time_col, "date")[0]
    else:
        id_vars, time = leading_columns, "month"
    id_vars += filter(None, {table.find_column([options.holidays or ""])} - set(id_vars))
    value = (*options.target_cols, "y")[0]
    long_frame = frame[[*id_vars, *dates]].melt(id_vars, dates, time, value)
    names = {name: "unique_id" for name in ids[:1] if name.startswith(UNNAMED_PREFIX)}
    options = dataclasses.replace(options, id_col=tuple(names.get(name, name) for name in ids))
    message = f"{table.name} has {len(dates):,} dates as columns, read as {time!r} and {value!r}."
    table = dataclasses.replace(table, melt_source=MeltSource(frame.index, dates, (time, value)))
    return table.replace_frame(
        long_frame.rename(columns=names).set_axis(range(1, len(long_frame) + 1)), message
    ), options


def drop_summary_rows(table: Table, time: str) -> Table:
    """Returns `table` without the total and footer rows, which have no date in `time`."""
    frame = table.frame
    cells = frame[time]
    is_undated = cells.isna()
    if cells.dtype.kind not in "Miuf":
        unique_cells = pd.Series(cells.dropna().unique())
        text = unique_cells.astype(str)
        is_text = text.str.match(rf"{_TEXT_PATTERN}|.* [Tt]otal$")
        is_undated |= cells.isin(
            unique_cells[is_text][~text[is_text].map(is_date_label).astype(bool)]
        )
    dropped, stop = [], len(frame)
    for index in reversed(is_undated.to_numpy().nonzero()[0][-1000:]):
        row = frame.iloc[index].dropna().astype(str)
        is_footer_like = row.iloc[:1].str.match(_FOOTER_PATTERN).all() or len(row) == 1
        is_footer = (
            index == stop - 1 > 0 and is_footer_like and row.iloc[:1].str.match(_TEXT_PATTERN).all()
        )
        if is_footer or row.str.match(_TOTAL_PATTERN)[row.str.len() < 40].any():
            stop -= is_footer
            dropped.append((frame.index[index], "footer" if is_footer else "total"))
    if not dropped:
        return table
    messages = [f"Row {row} is a {row_kind} and is ignored." for row, row_kind in reversed(dropped)]
    if len(messages) > 5:
        messages = [f"{len(messages):,} rows are totals or footers and are ignored."]
    return table.replace_frame(frame.drop([row for row, _ in dropped]), *messages)


def drop_grand_total(table: Table, ids: pd.DataFrame) -> Table:
    """Returns `table` without an undated last row named `Total`, unless `ids` has that name."""
    cells = table.frame.iloc[-1].dropna().astype(str)
    label = next(iter(cells), "")
    if (
        not re.fullmatch(_GRAND_TOTAL_PATTERN, label)
        or len(table.frame) == 1
        or any(ids[name].astype(str).str.casefold().eq(label.casefold()).any() for name in ids)
        or any(is_date_label(cell) and not cell.isdigit() for cell in cells)
    ):
        return table
    return table.replace_frame(
        table.frame.iloc[:-1], f"Row {cells.name} is a total and is ignored."
    )


def select_period_length(table: Table, time: str, freq: str | None) -> Table:
    """Returns the rows of `freq`, or the shortest period, of a table with several lengths."""
    cells = table.frame[time]
    if (
        cells.dtype.kind in "Miuf"
        or count_period_months(cells.dropna().head(1).astype(str)).isna().all()
    ):
        return table
    codes, labels = cells.astype(str).factorize()
    months = count_period_months(pd.Series(labels))
    if months.isna().any() or months.nunique() == 1:
        return table
    requested_months = Frequency.parse(freq).count if freq else None
    mask = months.to_numpy()[codes] == (
        requested_months if requested_months in set(months) else months.min()
    )
    message = (
        f"{table.name} has periods of several lengths. Those like {cells[mask].iloc[0]!r} are "
        f"read, and {(~mask).sum():,} other rows are not. Choose with {format_option('freq')}."
    )
    return table.replace_frame(table.frame[mask], DataWarning(message))


def _find_date_columns(table: Table, options: ReadOptions) -> list[str]:
    months = [name for name in table.frame if re.fullmatch(MONTH_NAME, name, re.IGNORECASE)]
    if len(months) == 12 and table.find_column(["year"]):
        return months
    dates = [name for name in table.frame if is_date_label(name)]
    if len(dates) < MIN_DATE_COLUMNS:
        return []
    # If there is a date column, names such as 1001 and 1002 are series ids, not years.
    time = table.find_column((*options.time_col, *TIME_NAMES)) or table.frame.columns[0]
    return [] if is_date_column(table, time) else dates


def _find_row_id_columns(table: Table, labels: list[str]) -> list[str]:
    """Returns the first of `labels` that is unique, else the first few that are jointly unique."""
    frame = table.frame
    labels = [name for name in labels if frame[name].ne("").any()]
    string_columns = [name for name in labels if not is_numeric_column(table, name)]
    varying_columns = [name for name in labels if frame[name].nunique() > 1]
    named_columns = [name for name in labels if not name.startswith(UNNAMED_PREFIX)]
    # String columns come first, as a numeric one may be a latitude or a row number.
    candidates = [[name] for name in string_columns]
    candidates += [string_columns[:count] for count in range(2, len(string_columns) + 1)]
    candidates += [[name] for name in (*named_columns, *labels)]
    candidates += [varying_columns[:count] for count in range(2, len(varying_columns) + 1)]
    for names in candidates:
        if not frame.duplicated(names).any():
            return names
    if len(frame) > 1:
        raise InputError(
            f"{table.name} has dates as columns, but nothing before them tells "
            f"its rows apart. Choose the ids with {format_option('id_col')}."
        )
    return []
