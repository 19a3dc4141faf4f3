"""Writes the covariate paths that statements give onto a panel."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from spectf_jax.data.panel import Panel
from spectf_jax.tables.columns.categories import NO_LEVEL, Levels, decode_levels
from spectf_jax.tables.columns.ids import find_id_indices, format_ids
from spectf_jax.tables.columns.roles import SeriesColumns

_TIME_COLUMN = "(time)"


def infer_new_covariates(paths: pd.DataFrame, columns: SeriesColumns) -> dict[str, Levels]:
    """Returns the levels, or () for a number, of each covariate in `paths` but not in `columns`."""
    covariates = {}
    for name, rows in paths[~paths["covariate"].isin(columns.known)].groupby("covariate"):
        values = rows["value"].dropna()
        is_categorical = any(isinstance(value, str) for value in values)
        covariates[str(name)] = tuple(sorted(set(format_ids(values)))) if is_categorical else ()
    return covariates


def set_future_covariates(panel: Panel, columns: SeriesColumns, paths: pd.DataFrame) -> Panel:
    """Returns `panel` with `paths` applied to `columns.known`, after each series' last row."""
    if paths.empty:
        return panel
    rows = np.flatnonzero(np.arange(len(panel.values)) > panel.last_rows[panel.series])
    values = panel.future_covariates.copy()
    for index, name in enumerate(columns.known):
        values[rows, index] = _apply_paths(
            panel, rows, paths, name, values[rows, index], panel.categories[index]
        )
    return dataclasses.replace(panel, future_covariates=values)


def append_covariates(
    panel: Panel, columns: SeriesColumns, paths: pd.DataFrame, covariates: Mapping[str, Levels]
) -> tuple[Panel, SeriesColumns]:
    """Returns `panel` and `columns` with `covariates`, whose values all come from `paths`."""
    arrays = [panel.future_covariates, compute_covariates(panel, paths, covariates)]
    count = len(columns.known)
    panel = dataclasses.replace(
        panel,
        future_covariates=np.column_stack(arrays),
        categories=(*panel.categories[:count], *covariates.values(), *panel.categories[count:]),
    )
    return panel, dataclasses.replace(columns, known=(*columns.known, *covariates))


def compute_covariates(
    panel: Panel, paths: pd.DataFrame, covariates: Mapping[str, Levels]
) -> np.ndarray:
    """Returns a column for each of `covariates`, with the values that `paths` state on each row.

    Where none is stated, a category has no level, and a number repeats its previous value.
    """
    rows, arrays = np.arange(len(panel.values)), []
    for name, levels in covariates.items():
        missing = np.full(len(rows), np.nan)
        values = pd.Series(_apply_paths(panel, rows, paths, name, missing, levels))
        if not levels:
            values = values.groupby(panel.series).ffill().groupby(panel.series).bfill()
        arrays.append(values.fillna(NO_LEVEL if levels else 0).to_numpy())
    return np.column_stack(arrays)


def _apply_paths(
    panel: Panel,
    rows: np.ndarray,
    paths: pd.DataFrame,
    name: str,
    values: np.ndarray,
    levels: Levels,
) -> np.ndarray:
    """Returns `values`, the encoded covariate `name` on `rows`, as its `paths` change it."""
    paths = paths[paths["covariate"] == name]
    if paths.empty:
        return values
    from spectf_jax.statements import apply_covariate_paths

    keys = panel.keys.apply(_normalize_ids)
    frame = keys.iloc[panel.series[rows]].reset_index(drop=True)
    frame[_TIME_COLUMN], frame[name] = panel.get_labels(rows), decode_levels(values, levels)
    paths = paths.assign(**{x: _normalize_ids(paths[x]) for x in keys if x in paths})
    cells = apply_covariate_paths(paths, frame, _TIME_COLUMN)[name]
    if not levels:
        return cells.to_numpy(float)
    codes = find_id_indices(cells.dropna(), pd.Index(levels)).fillna(NO_LEVEL).reindex(cells.index)
    return np.where(cells.isna(), values, codes.to_numpy(float))


def _normalize_ids(ids: pd.Series) -> pd.Series:
    return format_ids(ids.dropna().infer_objects()).astype(str).str.casefold().reindex(ids.index)
