"""Scores forecasts by the benchmark's protocol."""

import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Split, WindowShape
from spectf_jax.evaluation import metrics
from spectf_jax.models.interface import find_complete_cutoffs

PAPER_LOOKBACK = 24
_PAPER_BATCH_SIZE = 32


def get_test_targets(
    dataset: Dataset, horizon: int, min_history: int = PAPER_LOOKBACK
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cutoffs on which every model is scored, and the scaled values after them."""
    windows = dataset.drop_text().build_windows(WindowShape(1, 1, horizon))
    cutoffs = find_complete_cutoffs(windows, Split.TEST, min_history)
    return cutoffs, np.asarray(windows.get_targets(cutoffs)[0])


def compute_scores(
    forecast: np.ndarray, actual: np.ndarray, series: np.ndarray
) -> dict[str, float]:
    """Returns MSE and MAE over all windows, and over the paper's complete batches of 32."""
    window_indices = np.arange(len(series)) - np.searchsorted(series, series)
    paper_mask = (
        window_indices < np.bincount(series)[series] // _PAPER_BATCH_SIZE * _PAPER_BATCH_SIZE
    )
    return {
        "windows": len(actual),
        "mse": metrics.compute_mse(forecast, actual),
        "mae": metrics.compute_mae(forecast, actual),
        "mse_paper": metrics.compute_mse(forecast[paper_mask], actual[paper_mask]),
        "mae_paper": metrics.compute_mae(forecast[paper_mask], actual[paper_mask]),
    }
