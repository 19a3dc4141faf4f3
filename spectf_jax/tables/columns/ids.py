"""Matches ids to series, and orders the series."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError
from spectf_jax.tables.ranges import expand_ranges
from spectf_jax.tables.table import Table

EVERY_SERIES = -1
NO_SERIES = -2
MAX_ROW_SERIES_PAIRS = 20_000_000
_WILDCARDS = ("all", "(all)", "*")


def format_ids(ids: pd.Series) -> pd.Series:
    """Returns `ids` as strings, so that 7, 7.0 and "7" identify one series."""
    codes, unique_ids = ids.factorize(use_na_sentinel=False)
    names = pd.Series(unique_ids)
    if pd.api.types.is_float_dtype(names):
        names = names.convert_dtypes()
    return names.astype("str").str.normalize("NFKC").iloc[codes].set_axis(ids.index)


def find_id_indices(cells: pd.Series, ids: pd.Index) -> pd.Series:
    """Returns the index in `ids` of each of `cells`, ignoring case where that is unambiguous."""
    text, exact_indices = format_ids(cells), pd.Series(range(len(ids)), ids)
    normalized_indices = exact_indices.set_axis(_normalize_ids(ids))
    indices = text.map(exact_indices).fillna(
        _normalize_ids(text).map(normalized_indices[~normalized_indices.index.duplicated(False)])
    )
    # pandas writes the id 7 as 7.0 in a column that has empty cells.
    return indices.fillna(text[indices.isna()].str.extract(r"^(\d+)\.0$")[0].map(exact_indices))


def match_series(table: Table, columns: Mapping[str, str], keys: pd.DataFrame) -> pd.Series:
    """Returns the series of each row, indexed by the row, which repeats if it has several.

    Args:
        table: Rows such as notes. An empty id matches all of that column's ids.
        columns: For some columns of `keys`, the table's column with the same ids.
        keys: The ids of each series.

    Returns:
        Series indices, or `EVERY_SERIES` or `NO_SERIES`.
    """
    row_codes, series_codes = (
        pd.DataFrame(index=table.frame.index),
        pd.DataFrame(index=range(len(keys))),
    )
    for column_index, (key, column) in enumerate(columns.items()):
        series_codes[column_index], ids = format_ids(keys[key]).factorize()
        cells = table.frame[column]
        id_indices = find_id_indices(cells, ids).where(cells.notna())
        is_wildcard = cells.isna() | (
            id_indices.isna() & format_ids(cells).str.lower().isin(_WILDCARDS)
        )
        row_codes[column_index] = (
            id_indices.fillna(NO_SERIES).mask(is_wildcard, EVERY_SERIES).astype(int)
        )
    is_specified = row_codes != EVERY_SERIES
    matches = [pd.Series(EVERY_SERIES, row_codes.index[~is_specified.any(axis=1)])]
    for _, pattern in is_specified[is_specified.any(axis=1)].drop_duplicates().iterrows():
        join_columns, rows = (
            list(pattern.index[pattern]),
            row_codes[(is_specified == pattern).all(axis=1)],
        )
        if (
            rows[join_columns].value_counts() * series_codes[join_columns].value_counts()
        ).sum() > MAX_ROW_SERIES_PAIRS:
            raise InputError(
                f"{table.name} names over {MAX_ROW_SERIES_PAIRS:,} series in all, the limit."
            )
        pairs = (
            rows[join_columns]
            .reset_index(names="row")
            .merge(series_codes[join_columns].reset_index(), "left", join_columns)
        )
        matches.append(pd.Series(pairs["index"].fillna(NO_SERIES).to_numpy(int), pairs["row"]))
    return pd.concat(matches).sort_index(kind="stable")


def count_series_pairs(series_indices: np.ndarray, series_count: int) -> int:
    """Returns the number of pairs that `expand_series_pairs` returns for these arguments."""
    return int(np.where(series_indices == EVERY_SERIES, series_count, 1).sum())


def expand_series_pairs(
    series_indices: np.ndarray, series_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns indices into `series_indices` and their series, with `EVERY_SERIES` expanded."""
    source_indices, offsets = expand_ranges(
        np.where(series_indices == EVERY_SERIES, series_count, 1)
    )
    return source_indices, np.where(
        series_indices[source_indices] == EVERY_SERIES, offsets, series_indices[source_indices]
    )


def factorize_ids(cells: pd.DataFrame, times: pd.Series) -> tuple[np.ndarray, pd.DataFrame]:
    """Returns each row's series index, and each series' ids as they are in `cells`.

    Series are in natural sort order, with "store 2" before "store 10".
    """
    series, keys = np.zeros(len(cells), int), pd.DataFrame(index=range(1))
    for name in cells:
        id_indices, ids = _factorize_id_column(cells[name], times, series)
        series, pairs = pd.factorize(series * len(ids) + id_indices, sort=True)
        keys = keys.iloc[pairs // len(ids)].reset_index(drop=True)
        keys[name] = ids.iloc[pairs % len(ids)].reset_index(drop=True)
    return series, keys


def _normalize_ids(names: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Returns `names` in lower case, with single spaces and without a trailing full stop."""
    return names.str.replace(r"\s+", " ", regex=True).str.casefold().str.removesuffix(".")


def _factorize_id_column(
    cells: pd.Series, times: pd.Series, groups: np.ndarray
) -> tuple[np.ndarray, pd.Series]:
    variant_codes, variants = cells.factorize()
    variant_name_codes, names = format_ids(pd.Series(variants)).factorize(sort=True)
    codes = variant_name_codes[variant_codes]
    canonical_codes = _find_canonical_ids(codes, names, times, groups)
    padded = names.str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)
    order = np.argsort(padded.to_numpy(), kind="stable")
    order = order[canonical_codes[order] == order]
    id_indices = np.zeros(len(names), int)
    id_indices[order] = np.arange(len(order))
    first_variants = np.unique(variant_name_codes, return_index=True)[1]
    if len(variants) > len(names):  # Such as one with a no-break space: the commonest is output.
        counts = pd.Series(np.bincount(variant_codes))
        first_variants = counts.groupby(variant_name_codes).idxmax().to_numpy()
    return id_indices[canonical_codes][codes], pd.Series(variants[first_variants[order]])


def _find_canonical_ids(
    codes: np.ndarray, names: pd.Index, times: pd.Series, groups: np.ndarray
) -> np.ndarray:
    """Returns the most frequent variant of each id, unless its variants share a date."""
    normalized_codes = _normalize_ids(names).factorize()[0]
    if normalized_codes.max() == len(names) - 1:
        return np.arange(len(names))
    has_variants = (np.bincount(normalized_codes) > 1)[normalized_codes][codes]
    variant_rows = pd.DataFrame(
        {"code": codes[has_variants], "time": times[has_variants], "group": groups[has_variants]}
    )
    variant_rows = variant_rows.drop_duplicates()
    variant_rows["normalized"] = normalized_codes[variant_rows["code"]]
    conflicting_codes = variant_rows["normalized"][
        variant_rows.duplicated(["normalized", "time", "group"])
    ]
    most_frequent_codes = (
        pd.Series(np.bincount(codes)).groupby(normalized_codes).transform("idxmax")
    )
    return np.where(
        np.isin(normalized_codes, conflicting_codes), np.arange(len(names)), most_frequent_codes
    )
