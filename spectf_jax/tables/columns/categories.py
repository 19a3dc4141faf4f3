"""Categorical covariates, encoded as indices into their levels."""

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError
from spectf_jax.tables.columns.ids import find_id_indices, format_ids
from spectf_jax.tables.columns.numbers import parse_numbers, parse_suffixed_numbers
from spectf_jax.tables.columns.type_inference import is_quantity_column
from spectf_jax.tables.table import Table

MAX_LEVELS = 1000
NO_LEVEL = -1

Levels = tuple[str, ...]


def infer_levels(
    table: Table, column: str, observed_mask: pd.Series, decimal: str | None
) -> Levels:
    """Returns the levels of `column` where `observed_mask` is true, or () if it is numeric."""
    cells = table.frame[column]
    if column not in table.categorical and not _is_label_column(table, column, decimal):
        return ()
    cells = cells[observed_mask].dropna() if cells[observed_mask].notna().any() else cells.dropna()
    label_counts = (
        format_ids(cells).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    levels = label_counts.index[~label_counts.index.str.casefold().duplicated()]
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{table.name}: the covariate {column!r} has {len(levels):,} distinct values, over the "
            f"limit of {MAX_LEVELS:,} for a category. Give free text as notes or events."
        )
    return tuple(sorted(levels))


def parse_covariate(table: Table, column: str, levels: Levels, decimal: str | None) -> pd.Series:
    """Returns numbers, or indices into `levels`: `NO_LEVEL` if unseen, and NaN if empty."""
    if not levels:
        return parse_suffixed_numbers(table, column, decimal)[0]
    cells = table.frame[column]
    level_indices = find_id_indices(cells.dropna(), pd.Index(levels)).fillna(NO_LEVEL)
    return level_indices.reindex(cells.index).astype(float)


def decode_levels(codes: np.ndarray, levels: Levels) -> np.ndarray:
    """Returns the labels of `codes`, with None for a code outside `levels`."""
    if not levels:
        return codes
    return np.array([*levels, None])[np.nan_to_num(codes, nan=NO_LEVEL).astype(int)]


def _is_label_column(table: Table, column: str, decimal: str | None) -> bool:
    """Returns whether `column` has labels, rather than numbers with a unit or with typos."""
    try:
        numbers = parse_numbers(table, column, decimal)
    except InputError:
        unique_cells = pd.Series(table.frame[column].dropna().astype(str).unique(), dtype=object)
        is_mostly_text = unique_cells.str.contains(r"[^\W\d]|^\D+$").mean() >= 0.5
        return bool(
            is_mostly_text
            and not unique_cells.str.fullmatch(r"[-+]?[\d.,]+ ?\S{0,3}").all()
            and not is_quantity_column(table, column)
        )
    return bool(numbers.isna().all() and table.frame[column].notna().any())
