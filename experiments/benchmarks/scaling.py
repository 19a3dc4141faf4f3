"""Measures time and memory at ten times the series, steps, notes or events."""

import numpy as np

from experiments.benchmarks import timing
from experiments.benchmarks.context import BenchmarkContext, Measurements
from experiments.benchmarks.panels import HORIZON, generate_panel, write_panel
from experiments.benchmarks.tiny_encoder import write_tiny_gpt2

# Series, steps and texts of the larger run. The smaller has 10% of the size under its key.
_LARGE_SIZES = {
    "series": {"series": 10_000, "steps": 260},
    "steps": {"series": 1, "steps": 200_000},
    "notes": {"series": 100, "steps": 260, "notes": 100_000},
    "events": {"series": 100, "steps": 260, "events": 10_000},
}


def measure_scaling(context: BenchmarkContext) -> Measurements:
    """Measures `spectf forecast --backbone none` with empty caches and a tiny encoder."""
    for name, sizes in _LARGE_SIZES.items():
        max_size = max(context.scale_count(sizes[name]), 1000 if name == "steps" else 0)
        small, large = (
            _measure_forecast(context, name, sizes | {name: size})
            for size in (max_size // 10, max_size)
        )
        for unit, small_cost, large_cost in zip(("s", "GiB"), small[:2], large[:2], strict=True):
            yield f"{max_size // 10:,} {name}, {unit}", small_cost
            yield f"{max_size:,} {name}, {unit}", large_cost
            yield f"10x the {name}, {unit}, ratio", large_cost / small_cost


def _measure_forecast(
    context: BenchmarkContext, name: str, sizes: dict[str, int]
) -> timing.ProcessCost:
    directory, rng = context.directory / f"{name}-{sizes[name]}", np.random.default_rng(0)
    (directory / "tiny").mkdir(parents=True)
    history = generate_panel(sizes["series"], sizes["steps"])[0]
    arguments = [write_panel(directory, history), f"--horizon={HORIZON}", "--backbone=none"]
    if flag := {"notes": "--text", "events": "--events"}.get(name):
        rows = history.iloc[rng.integers(len(history), size=sizes[name])][["unique_id", "ds"]]
        texts = rows.assign(text=[f"The cafe had audit {number}." for number in range(len(rows))])
        arguments += [
            flag,
            write_panel(directory, texts),
            "--encoder",
            write_tiny_gpt2(directory / "tiny"),
        ]
    return context._replace(directory=directory).run_spectf(
        "forecast", *arguments, "--output", directory / "out.parquet"
    )
