"""Times a peer's forecasts: `python predict.py PEER[,PEER] HORIZON HISTORY.parquet ...`.

PEER is `chronos_float32`, `chronos_bfloat16` or `nhits`. One line of JSON gives each file's seconds
by peer, without imports, loading and training.
A file `NAME.future.parquet` beside `NAME.parquet` has its future covariates.
"""

import functools
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from loading import load_chronos

_MAX_REPEATED_SECONDS = 0.5
_REPEATS = 5


def time_chronos(dtype: str, horizon: int, paths: list[Path]) -> list[float]:
    """Returns the seconds of Chronos-2's `predict_df` on each of `paths`."""
    pipeline = load_chronos(dtype)
    names = {"id_column": "unique_id", "timestamp_column": "ds", "target": "y"}

    def bind_inputs(path: Path) -> Callable[[], Any]:
        history, future_path = pd.read_parquet(path), path.with_suffix(".future.parquet")
        future = pd.read_parquet(future_path) if future_path.exists() else None
        return lambda: pipeline.predict_df(history, future, prediction_length=horizon, **names)

    pipeline.predict_df(pd.read_parquet(paths[0]).head(20), prediction_length=horizon, **names)
    return [_time_call(bind_inputs(path)) for path in paths]


def time_nhits(horizon: int, paths: list[Path]) -> list[float]:
    """Returns the seconds of NHITS's `predict` on each of `paths`, after two training steps."""
    from neuralforecast import NeuralForecast
    from neuralforecast.models import NHITS

    logging_options = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    seconds = []
    for history in map(pd.read_parquet, paths):
        network = NHITS(horizon, 4 * horizon, max_steps=2, **logging_options)
        model = NeuralForecast([network], pd.infer_freq(history["ds"][:9]))
        model.fit(history)
        model.predict()
        seconds.append(_time_call(model.predict))
    return seconds


def _time_call(call: Callable[[], Any]) -> float:
    first_seconds = timeit.timeit(call, number=1)
    return (
        first_seconds
        if first_seconds > _MAX_REPEATED_SECONDS
        else min(timeit.repeat(call, number=1, repeat=_REPEATS))
    )


if __name__ == "__main__":
    peers: dict[str, Callable[..., list[float]]] = {
        "chronos_float32": functools.partial(time_chronos, "float32"),
        "chronos_bfloat16": functools.partial(time_chronos, "bfloat16"),
        "nhits": time_nhits,
    }
    arguments = int(sys.argv[2]), [Path(name) for name in sys.argv[3:]]
    timings = {name: peers[name](*arguments) for name in sys.argv[1].split(",")}
    print(pd.DataFrame(timings).to_json(orient="records"))
