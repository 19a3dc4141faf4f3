"""Times the command and the report on one synthetic series with events."""

import shutil
import time
from pathlib import Path
from typing import Any

from experiments import peers, synthetic
from experiments.benchmarks import timing
from experiments.benchmarks.context import BenchmarkContext, Measurements, compare_times
from experiments.benchmarks.panels import HORIZON
from spectf_jax import Forecaster
from spectf_jax.report import write_report

_STEPS = 260
_LEVELS = (80, 95)


def time_commands(context: BenchmarkContext) -> Measurements:
    """Times each command's process, with cached embeddings, and a script that runs Chronos-2."""
    file_arguments, model_directory = _write_inputs(context), context.directory / "model"
    forecast = ["forecast", *file_arguments, f"--horizon={HORIZON}"]
    peer_seconds = {}
    if context.peer_python:
        script = [context.peer_python, Path(peers.__file__).with_name("single_series.py")]
        peer_seconds["a Chronos-2 script"] = min(
            timing.measure_process([*script, file_arguments[0], HORIZON]).seconds for _ in range(2)
        )
    context.run_spectf(*forecast, "--save", model_directory)  # Embeds.
    shutil.rmtree(context.directory / "compiled")
    timings = {"forecast, nothing compiled": context.run_spectf(*forecast).seconds}
    timings["forecast"] = context.run_spectf(*forecast).seconds
    timings["predict"] = min(
        context.run_spectf("predict", model_directory, *file_arguments).seconds for _ in range(2)
    )
    for name, seconds in timings.items():
        yield from compare_times(f"spectf {name}, s", seconds, peer_seconds)


def time_report(context: BenchmarkContext) -> Measurements:
    """Times a report against a fit, its forecast and a backtest, on their second run."""
    series, _, events, *_ = _write_inputs(context)
    for _ in range(2):
        start = time.perf_counter()
        model = Forecaster(HORIZON).fit(series, events=events)
        forecast, backtest = model.predict(level=_LEVELS), model.backtest(level=_LEVELS)
        base_seconds = time.perf_counter() - start
        write_report(model, context.directory / "report.html", forecast=forecast, backtest=backtest)
        report_seconds = time.perf_counter() - start - base_seconds
    yield "fit, forecast and backtest, s", base_seconds
    yield "report, s", report_seconds
    yield "fraction added", report_seconds / base_seconds


def _write_inputs(context: BenchmarkContext) -> list[Any]:
    series = synthetic.generate(synthetic.Family(_STEPS, effect=0), seed=1)[0]
    paths = [context.directory / f"{name}.csv" for name in ("series", "events")]
    for table, path in zip(synthetic.with_events(series, seed=1), paths, strict=True):
        table.to_csv(path, index=False)
    return [paths[0], "--events", paths[1], "--output", context.directory / "out.csv"]
