"""The naive and seasonal naive baselines, and the scale of MASE."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from spectf_jax.data.panel import Panel


def predict_naive(
    panel: Panel, cutoffs: Int[np.ndarray, " windows"], horizon: int, season_length: int = 1
) -> Float[np.ndarray, "windows horizon"]:
    """Repeats the last `season_length` values before each cutoff, with gaps filled forward."""
    filled_values = pd.Series(panel.values).groupby(panel.series).ffill().to_numpy()
    lags = season_length - 1 - np.arange(horizon) % season_length
    repeated = filled_values[(cutoffs[:, None] - lags).clip(min=0)]
    exists = (lags <= panel.steps[cutoffs, None]) & ~np.isnan(repeated)
    return np.where(exists, repeated, filled_values[cutoffs, None])


def compute_mase_scale(
    panel: Panel, cutoffs: Int[np.ndarray, " windows"], season_length: int
) -> Float[np.ndarray, " windows"]:
    """Returns each series' mean absolute seasonal difference before the first of `cutoffs`.

    A series that starts later is measured before its last cutoff. A constant series gets NaN.
    """
    values = pd.Series(panel.values)
    history_mask = panel.time_index <= panel.time_index[cutoffs].min()
    last_cutoffs = pd.Series(cutoffs).groupby(panel.series[cutoffs]).max().reindex(panel.series)
    is_cold_start = np.bincount(panel.series, history_mask)[panel.series] < 2
    history_mask |= is_cold_start & (values.index <= last_cutoffs.to_numpy())
    history = values.where(history_mask).groupby(panel.series)
    seasonal_scale, one_step_scale = (
        history.diff(lag).abs().groupby(panel.series).mean() for lag in (season_length, 1)
    )
    return (
        seasonal_scale.fillna(one_step_scale).replace(0, np.nan).to_numpy()[panel.series[cutoffs]]
    )
