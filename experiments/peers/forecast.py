"""Forecasts an exported task: `python forecast.py chronos|ets|theta DIR OUTPUT.csv [SEASON]`.

It prints the seconds spent forecasting, excluding imports and model loading.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from loading import load_chronos

# Maps one series' histories, shortest first, and a horizon to forecasts.
Peer = Callable[[list[np.ndarray], int], np.ndarray]


def create_chronos_peer() -> Peer:
    """Returns zero-shot Chronos-2."""
    pipeline = load_chronos()

    def predict(histories: list[np.ndarray], horizon: int) -> np.ndarray:
        inputs = [history.astype(np.float32) for history in histories]
        _, medians = pipeline.predict_quantiles(inputs, horizon, [0.5], batch_size=32)
        return np.concatenate([median.numpy() for median in medians])

    return predict


def create_statistical_peer(name: str, season: int) -> Peer:
    """Returns a statsforecast model that is fitted at the first cutoff and rolled forward."""
    from statsforecast import models

    def predict(histories: list[np.ndarray], horizon: int) -> np.ndarray:
        if name == "theta":
            model = models.AutoTheta(season)
        else:
            model = models.AutoETS(season) if season <= 24 else models.MSTL(season)
        model.fit(histories[0])
        return np.stack([model.forward(history, horizon)["mean"] for history in histories])

    return predict


def main() -> None:
    """Forecasts the longest horizon once from each cutoff, and writes every horizon's rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=("chronos", "ets", "theta"))
    parser.add_argument("directory", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("season", type=int, nargs="?", default=1)
    args = parser.parse_args()
    peer = (
        create_chronos_peer()
        if args.peer == "chronos"
        else create_statistical_peer(args.peer, args.season)
    )
    series, tasks = (pd.read_csv(args.directory / f"{name}.csv") for name in ("series", "cutoffs"))
    start, tables = time.perf_counter(), []
    for name, task in tasks.groupby("unique_id"):
        values = series["y"][series["unique_id"] == name].ffill().bfill().to_numpy()
        cutoffs, max_horizon = np.unique(task["cutoff"]), int(task["horizon"].max())
        forecasts = peer([values[: cutoff + 1] for cutoff in cutoffs], max_horizon)
        rows = task.loc[task.index.repeat(task["horizon"])]
        lead_times = rows.groupby(level=0).cumcount().to_numpy()
        predictions = forecasts[np.searchsorted(cutoffs, rows["cutoff"]), lead_times]
        tables.append(rows.assign(step=rows["cutoff"] + 1 + lead_times, forecast=predictions))
    print(time.perf_counter() - start)
    pd.concat(tables).to_csv(args.output, index=False)


if __name__ == "__main__":
    main()
