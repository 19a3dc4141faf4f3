"""Synthetic panels to time. All series differ, so no forecast can be reused."""

from pathlib import Path

import numpy as np
import pandas as pd

HORIZON = 13
COVARIATE_COLUMNS = ("price", "promotion")
_VOLATILE_POWER = 10
_MAX_WEEKLY_STEPS = 5000  # Longer series are hourly, to keep their dates within pandas' range.


def generate_panel(
    series_count: int,
    step_count: int,
    *,
    has_covariates: bool = False,
    volatile: bool = False,
    white_noise: bool = False,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Returns series with a season, a drifting level and noise, and their future covariates.

    Values stay within about 10% of their level. With `volatile` they halve and double.
    `white_noise` removes the season and the drift, which a random backbone cannot forecast.
    """
    freq, season = ("h", 24) if step_count > _MAX_WEEKLY_STEPS else ("W-MON", 52.18)
    rng, shape = (
        np.random.default_rng([series_count, step_count]),
        (series_count, step_count + HORIZON),
    )
    dates = pd.date_range(end="2024-12-30", periods=shape[1], freq=freq)
    cycle = np.sin(2 * np.pi * (np.arange(shape[1]) / season + rng.random((series_count, 1))))
    values = 1000 + 60 * cycle + rng.normal(0, 2, shape).cumsum(1) + rng.normal(0, 20, shape)
    if white_noise:
        values = rng.normal(1000, 50, shape)
    if volatile:
        values = 1000 * (values / 1000) ** _VOLATILE_POWER
    ids = np.arange(series_count).repeat(len(dates))
    frame = pd.DataFrame(
        {"unique_id": ids, "ds": np.tile(dates, series_count), "y": values.ravel()}
    )
    history_mask = frame["ds"] < dates[step_count]
    if not has_covariates:
        return frame[history_mask], None
    frame["price"] = rng.normal(10, 1, len(frame))
    frame["promotion"] = (rng.random(len(frame)) < 0.1).astype(float)
    frame["y"] += 80 * frame["promotion"] - 30 * (frame["price"] - 10)
    return frame[history_mask], frame[~history_mask].drop(columns="y")


def write_panel(directory: Path, history: pd.DataFrame, future: pd.DataFrame | None = None) -> Path:
    """Writes a panel under a new name, as `peers/predict.py` reads it."""
    path = directory / f"panel-{len(list(directory.glob('panel-*')))}.parquet"
    history.to_parquet(path, index=False)
    if future is not None:
        future.to_parquet(path.with_suffix(".future.parquet"), index=False)
    return path
