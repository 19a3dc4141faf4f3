"""Writes a frame to a file atomically, with text escaped for spreadsheets."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from spectf_jax.files import replace_atomically

FORMATS = (".csv", ".tsv", ".xlsx", ".parquet")
_SIGNIFICANT_DIGITS = 7  # The precision of float32.
_RANGE_DIGITS = 4
# What a spreadsheet would run as a formula. A signed number is harmless.
_FORMULA_PATTERN = r"^(?![-+]?\d+(\.\d+)?$)([-+=@\t\r])"


def format_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """Returns `frame` as CSV, with an apostrophe before each cell that looks like a formula."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        text = frame[name].astype(str).str.replace(_FORMULA_PATTERN, r"'\2", regex=True)
        escaped[name] = text.where(frame[name].notna())
    escaped.columns = frame.columns.str.replace(_FORMULA_PATTERN, r"'\2", regex=True)
    return escaped.to_csv(index=False, sep=separator, float_format="%.15g", lineterminator="\n")


def round_forecasts(numbers: pd.DataFrame) -> pd.DataFrame:
    """Returns `numbers` rounded, keeping the digits that distinguish the values in a row.

    If a row's values are equal, it keeps the digits that distinguish it from the nearest row.
    """
    row_means, row_ranges = numbers.mean(axis=1), numbers.max(axis=1) - numbers.min(axis=1)
    gaps = pd.concat([row_means.diff(), row_means.diff(-1)], axis=1).abs()
    row_ranges = row_ranges.where(row_ranges > 0, gaps[gaps > 0].min(axis=1)).to_numpy()[:, None]
    values = numbers.to_numpy(float)
    with np.errstate(all="ignore"):
        decimals = np.maximum(
            _SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(values))),
            _RANGE_DIGITS - 1 - np.floor(np.log10(row_ranges)),
        ).clip(min=0)
        rounded_values = np.round(values * 10**decimals) / 10**decimals
    return pd.DataFrame(
        np.where(np.isfinite(rounded_values), rounded_values, values),
        numbers.index,
        numbers.columns,
    )


def write_table(
    frame: pd.DataFrame, path: Path, extra_sheets: Mapping[str, pd.DataFrame] | None = None
) -> None:
    """Writes `frame` to `path` in one of `FORMATS`. Only a workbook gets `extra_sheets`."""
    suffix = path.suffix.lower()
    with replace_atomically(path.expanduser()) as temporary_path:
        if suffix == ".parquet":
            frame.to_parquet(temporary_path, index=False)
        elif suffix == ".xlsx":
            from spectf_jax.tables.formats.workbook import write_workbook  # Loads openpyxl.

            write_workbook({"results": frame, **(extra_sheets or {})}, temporary_path)
        else:
            temporary_path.write_text(format_csv(frame, "\t" if suffix == ".tsv" else ","), "utf-8")
