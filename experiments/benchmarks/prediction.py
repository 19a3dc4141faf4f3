"""Times `predict` against Chronos-2 and NHITS, and `spectf forecast` on many series."""

import functools
import itertools
import json
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from experiments.benchmarks import timing
from experiments.benchmarks.context import BenchmarkContext, Measurements, compare_times
from experiments.benchmarks.panels import COVARIATE_COLUMNS, HORIZON, generate_panel, write_panel
from spectf_jax import Forecaster
from spectf_jax.devices import has_bfloat16

# The larger series count without and with covariates, for short and for long contexts.
_SERIES_COUNTS, _LONG_CONTEXT_SERIES_COUNTS, _LONG_CONTEXT = (100, 100), (24, 8), 1000
_LARGE_SERIES_COUNT, _STEPS = 10_000, 260
_CPU_PEER_SAMPLE = 300
_MAX_REPEATED_SECONDS = 0.5
_REPEATS = 5


def time_predict(context: BenchmarkContext) -> Measurements:
    """Times the default model from a frame to a frame with intervals, at two series counts.

    On volatile series the fit selects both backbone passes, which doubles the work.
    """
    timings, paths = {}, []
    lengths = context.context_lengths[:1] if context.toy else context.context_lengths
    for volatile, steps, has_covariates in itertools.product((False, True), lengths, (False, True)):
        counts = _SERIES_COUNTS if steps < _LONG_CONTEXT else _LONG_CONTEXT_SERIES_COUNTS
        max_count = context.scale_count(counts[has_covariates])
        options = {
            "has_covariates": has_covariates,
            "volatile": volatile,
            "white_noise": context.random_weights,
        }
        history, future = generate_panel(max_count, steps, **options)
        model = Forecaster(HORIZON, known_cols=COVARIATE_COLUMNS if has_covariates else ()).fit(
            history
        )
        for series_count in (1, max_count):
            history, future = generate_panel(series_count, steps, **options)
            suffix = f"{' volatile' * volatile}{' with 2 covariates' * has_covariates}"
            label = f"{series_count} x {steps:,}{suffix}, {_describe_backbone_passes(model)}, s"
            _time_predict_call(model, history, future)  # Compiles.
            timings[label] = _time_predict_call(model, history, future)
            paths.append(write_panel(context.directory, history, future))
    for label, peer_seconds in zip(
        timings, _time_peers(context, _list_chronos_peers(), paths), strict=True
    ):
        yield from compare_times(label, timings[label], peer_seconds)


def time_large_predict(context: BenchmarkContext) -> Measurements:
    """Times the default model on 10,000 volatile series, after a fit to 100."""
    series_count = context.scale_count(_LARGE_SERIES_COUNT)
    fit_series = _build_volatile_panel(context, context.scale_count(100))
    model = Forecaster(HORIZON).fit(fit_series)
    series = _build_volatile_panel(context, series_count)
    # Compiles. An accelerator's batches depend on the series count, and cost little to repeat.
    model.predict(fit_series if jax.default_backend() == "cpu" else series, level=80)
    seconds = _time_predict_call(model, series, None)
    label = f"{series_count:,} x {_STEPS}, {_describe_backbone_passes(model)}, s"
    yield from compare_times(label, seconds, _time_chronos_panel(context, series_count))


def time_large_forecast(context: BenchmarkContext) -> Measurements:
    """Times `spectf forecast` on 10,000 volatile series, including the fit and compilation."""
    series_count = context.scale_count(_LARGE_SERIES_COUNT)
    series = write_panel(context.directory, _build_volatile_panel(context, series_count))
    output = context.directory / "out.parquet"
    cost = context.run_spectf("forecast", series, f"--horizon={HORIZON}", "--output", output)
    yield from compare_times(
        f"{series_count:,} x {_STEPS}, s", cost.seconds, _time_chronos_panel(context, series_count)
    )
    yield "peak GiB", cost.gibibytes


def time_predict_without_backbone(context: BenchmarkContext) -> Measurements:
    """Times `predict` without the backbone. Like NHITS, it forecasts the series of its fit."""
    timings, paths = {}, []
    for series_count in map(context.scale_count, (100, _LARGE_SERIES_COUNT)):
        history = generate_panel(series_count, _STEPS)[0]
        model = Forecaster(HORIZON, backbone="none").fit(history)
        timings[f"{series_count:,} x {_STEPS}, s"] = timing.time_call(model.predict, 1)
        paths.append(write_panel(context.directory, history))
    for label, peer_seconds in zip(timings, _time_peers(context, ["nhits"], paths), strict=True):
        yield from compare_times(label, timings[label], peer_seconds)


def _time_predict_call(
    model: Forecaster, history: pd.DataFrame, future: pd.DataFrame | None
) -> float:
    """Returns the seconds of one slow call, or the minimum of several, as the peer does.

    `history` is always passed, because `predict()` without it reuses the backbone's forecasts.
    """
    call = functools.partial(model.predict, history, future=future, level=80)
    first_seconds = timeit.timeit(call, number=1)
    if first_seconds > _MAX_REPEATED_SECONDS:
        return first_seconds
    return min(timeit.repeat(call, number=1, repeat=_REPEATS))


def _list_pretrained_models(model: Forecaster) -> list[Any]:
    fitted: Any = model._loader.predictor.fitted
    return fitted.model.pretrained_models


def _describe_backbone_passes(model: Forecaster) -> str:
    return f"backbone passes {len(_list_pretrained_models(model))}"


def _build_volatile_panel(context: BenchmarkContext, series_count: int) -> pd.DataFrame:
    return generate_panel(series_count, _STEPS, volatile=True, white_noise=context.random_weights)[
        0
    ]


def _list_chronos_peers() -> list[str]:
    return ["chronos_float32", "chronos_bfloat16"] if has_bfloat16() else ["chronos_float32"]


def _time_peers(
    context: BenchmarkContext, peers: Sequence[str], paths: Sequence[Path]
) -> list[dict[str, float]]:
    """Returns, for each of `paths`, the seconds by peer. It is empty without `peer_python`."""
    if not context.peer_python:
        return [{} for _ in paths]
    return json.loads(context.run_peer("predict.py", ",".join(peers), HORIZON, *paths))


def _time_chronos_panel(context: BenchmarkContext, series_count: int) -> dict[str, float]:
    """Times Chronos-2 on `series_count` series. A CPU times a sample and scales the result."""
    is_cpu = jax.default_backend() == "cpu"
    timed_count = context.scale_count(_CPU_PEER_SAMPLE) if is_cpu else series_count
    path = write_panel(context.directory, generate_panel(timed_count, _STEPS)[0])
    (peer_seconds,) = _time_peers(context, _list_chronos_peers(), [path])
    suffix = f" (timed on {timed_count} series and scaled)" if is_cpu else ""
    return {
        peer + suffix: seconds * series_count / timed_count
        for peer, seconds in peer_seconds.items()
    }
