"""Writes frames as the sheets of an Excel workbook, in which text is never a formula."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from spectf_jax.errors import InputError
from spectf_jax.progress import track_progress

MAX_ROWS = 1_048_576
_MAX_TEXT_LENGTH = 32_767
_MAX_EXACT_INTEGER = 10**15
_MIN_YEAR = 1901  # Excel has no dates before 1900, and miscounts that year's days.
_COLUMN_WIDTH_RANGE = (12, 100)
_DISPLAY_DIGITS = 4
_MAX_DECIMALS = 6
_NON_XML = r"\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff"  # XML also drops a carriage return.
# Excel decodes _xHHHH_, so an underscore that would start such a sequence is escaped too.
_NEEDS_ESCAPE = re.compile(rf"[{_NON_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NON_XML}])")


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """Writes a workbook to `path`, with a sheet for each frame of `sheets`."""
    for frame in sheets.values():
        if len(frame) >= MAX_ROWS:
            raise InputError(
                f"The table has {len(frame):,} rows, and an Excel sheet holds {MAX_ROWS - 1:,} "
                "under its header. Write a .csv or .parquet file instead."
            )
    columns = {
        name: [_convert_column(frame[item]) for item in frame] for name, frame in sheets.items()
    }
    workbook = openpyxl.Workbook(write_only=True)
    for name, frame in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.freeze_panes = "A2"
        values, formats = zip(*columns[name], strict=True)
        for column_index, label in enumerate(frame):
            max_length = max(len(str(item)) for item in (label, *values[column_index][:100]))
            width = np.clip(max_length + 2, *_COLUMN_WIDTH_RANGE)
            sheet.column_dimensions[get_column_letter(column_index + 1)].width = int(width)
        header = [_build_cell(sheet, str(label), None) for label in frame]
        for cell in header:
            cell.font = Font(bold=True)
        sheet.append(header)
        for row in track_progress(zip(*values, strict=True), len(frame), "Writing"):
            sheet.append([_build_cell(sheet, *pair) for pair in zip(row, formats, strict=True)])
    workbook.save(path)


def _convert_column(cells: pd.Series) -> tuple[list[Any], str | None]:
    """Returns the values of `cells` and their number format. Inexact values become text."""
    number_format = None
    if cells.dtype.kind == "M":
        number_format = (
            "yyyy-mm-dd" if (cells == cells.dt.normalize()).all() else "yyyy-mm-dd hh:mm:ss"
        )
        number_format += ".000" * bool(cells.dt.microsecond.any())
        if cells.dt.tz or cells.dt.year.min() < _MIN_YEAR:
            cells = cells.astype(str)
    elif cells.dtype.kind == "f" and (magnitude := cells.abs()[cells != 0].median()) > 0:
        decimals = max(_DISPLAY_DIGITS - 1 - int(np.floor(np.log10(magnitude))), 0)
        if decimals <= _MAX_DECIMALS and not cells.std() < 10.0 ** (1 - decimals):
            number_format = f"#,##0.{'0' * decimals}".removesuffix(".")
    values = cells.astype(object).where(cells.notna(), None).tolist()
    if any(
        isinstance(value, str) and len(_escape_text(value)) > _MAX_TEXT_LENGTH for value in values
    ):
        raise InputError(
            f"{cells.name!r} has text past Excel's limit of {_MAX_TEXT_LENGTH:,} characters. Write "
            "a .csv or .parquet file instead."
        )
    return [
        str(value) if isinstance(value, int) and abs(value) >= _MAX_EXACT_INTEGER else value
        for value in values
    ], number_format


def _escape_text(text: str) -> str:
    """Returns `text` as the escaped string (ST_Xstring) that Excel decodes to it."""
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _build_cell(sheet: Any, value: Any, number_format: str | None) -> Any:
    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, _escape_text(value))
        cell.data_type = "s"  # Otherwise "=1+1" is a formula and "#N/A" an error.
        return cell
    if number_format is None:
        return value
    cell = WriteOnlyCell(sheet, value)
    cell.number_format = number_format
    return cell
