"""Exports a config's test cutoffs, and scores external forecasts for them.

A row's key is `unique_id` and `step`, its index in its series, because dates may repeat.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.runner import scoring
from spectf_jax.data.dataset import Dataset
from spectf_jax.errors import InputError
from spectf_jax.tables.formats.writers import write_table

_KEYS = ["horizon", "unique_id", "cutoff", "step"]


def export_task(
    dataset: Dataset,
    horizons: tuple[int, ...],
    output_directory: Path,
    min_history: int = scoring.PAPER_LOOKBACK,
) -> None:
    """Writes series.csv, with each step's value and notes, and cutoffs.csv."""
    panel, notes = dataset.panel, dataset.panel.notes
    series = pd.DataFrame(
        {"unique_id": panel.series, "step": panel.steps, "ds": panel.times, "y": panel.values}
    )
    if notes:
        text_indices = (notes.text_index[notes.get_indices(row)] for row in range(len(series)))
        series["text"] = ["\n".join(notes.texts[index] for index in row) for row in text_indices]
    write_table(series, output_directory / "series.csv")
    expected_keys = pd.concat(
        _list_expected_keys(dataset, horizon, min_history) for horizon in horizons
    )
    write_table(
        expected_keys.drop(columns="step").drop_duplicates(), output_directory / "cutoffs.csv"
    )


def score_forecasts(
    dataset: Dataset,
    horizons: tuple[int, ...],
    forecasts: pd.DataFrame,
    min_history: int = scoring.PAPER_LOOKBACK,
) -> pd.DataFrame:
    """Returns the scores by horizon. `forecasts` has the columns in `_KEYS` and `forecast`."""
    if missing_columns := {*_KEYS, "forecast"} - set(forecasts):
        raise InputError(f"The forecasts lack the columns {', '.join(sorted(missing_columns))}.")
    if forecasts.duplicated(_KEYS).any():
        raise InputError("The forecasts have duplicate steps.")
    rows = {}
    for horizon in horizons:
        aligned = _list_expected_keys(dataset, horizon, min_history).merge(forecasts, "left", _KEYS)
        missing = aligned[~np.isfinite(aligned["forecast"])]
        if len(missing):
            first_key = missing[_KEYS].iloc[0].to_dict()
            raise InputError(f"{len(missing):,} forecasts are missing, the first at {first_key}.")
        cutoffs, actual = scoring.get_test_targets(dataset, horizon, min_history)
        series, (center, scale) = dataset.panel.series[cutoffs], dataset.scaling
        forecast = aligned["forecast"].to_numpy().reshape(actual.shape)
        rows[horizon] = scoring.compute_scores(
            (forecast - center[series, None]) / scale[series, None], actual, series
        )
    return pd.DataFrame(rows).T.rename_axis("horizon")


def _list_expected_keys(dataset: Dataset, horizon: int, min_history: int) -> pd.DataFrame:
    rows = scoring.get_test_targets(dataset, horizon, min_history)[0].repeat(horizon)
    series, cutoffs = dataset.panel.series[rows], dataset.panel.steps[rows]
    steps = cutoffs + 1 + np.arange(len(rows)) % horizon
    return pd.DataFrame({"horizon": horizon, "unique_id": series, "cutoff": cutoffs, "step": steps})
