"""Maps the ids and dates of output frames to the series and rows of a panel."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from spectf_jax.data.panel import Panel
from spectf_jax.tables.columns.ids import format_ids


def find_series_indices(panel: Panel, frame: pd.DataFrame) -> Int[np.ndarray, " rows"]:
    """Returns the series of each row of `frame`, or -1 for ids that `panel` does not have."""
    # In a frame with totals, numeric ids are strings.
    panel_ids, frame_ids = (
        pd.MultiIndex.from_frame(table[list(panel.keys)].apply(format_ids))
        for table in (panel.keys, frame)
    )
    return panel_ids.get_indexer(frame_ids)


def find_rows(panel: Panel, frame: pd.DataFrame, time_column: str) -> Int[np.ndarray, " rows"]:
    """Returns the panel row with the ids and the date of each row of `frame`, or -1."""
    dates = list_dates(panel)
    time_index = dates.get_indexer(frame[time_column])
    row_keys = panel.series * len(dates) + panel.time_index
    queries = find_series_indices(panel, frame) * len(dates) + time_index
    rows = np.searchsorted(row_keys, queries).clip(max=len(row_keys) - 1)
    return np.where((row_keys[rows] == queries) & (time_index >= 0), rows, -1)


def list_dates(panel: Panel) -> pd.Index:
    """Returns the date label of each value of `panel.time_index`."""
    rows = np.empty(panel.time_index.max() + 1, int)
    rows[panel.time_index] = np.arange(len(panel.time_index))
    return pd.Index(panel.get_labels(rows))


def has_common_grid(panel: Panel) -> bool:
    """Returns whether all series lie on one time grid, unlike weeks from Monday and from Friday."""
    return bool((np.diff(panel.time_index)[panel.steps[1:] > 0] <= 1).all())
