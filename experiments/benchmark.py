"""Times spectf_jax and its peers: `python -m experiments.benchmark [NAME ...]`."""

import contextlib
import os
import tempfile
from pathlib import Path

import jax
from absl import flags

from experiments.benchmarks import headline, parity, prediction, scaling, single_series
from experiments.benchmarks.context import CONTEXT_LENGTHS, BenchmarkContext
from experiments.benchmarks.random_models import read_energy_texts, use_random_models
from experiments.runner import command
from spectf_jax.errors import InputError

_PEER_PYTHON = flags.DEFINE_string("peer_python", None, "A Python that has the `peers` extra.")
_TOY = flags.DEFINE_bool("toy", False, "Use 1% of the series, as a smoke test.")
_RANDOM_WEIGHTS = flags.DEFINE_bool(
    "random_weights", False, "Use no network: give the pretrained models random full-size weights."
)
_CONTEXT_LENGTHS = flags.DEFINE_multi_integer(
    "context_length", CONTEXT_LENGTHS, "A series length for `predict`. Repeatable.", lower_bound=30
)

BENCHMARKS = {
    "parity": parity.check_parity,
    "cold_energy": headline.time_cold_energy,
    "train_step": headline.time_train_step,
    "embedding": headline.time_embedding,
    "plus_energy": headline.time_plus_energy,
    "jitted": headline.time_jitted_function,
    "predict": prediction.time_predict,
    "predict_many": prediction.time_large_predict,
    "forecast_many": prediction.time_large_forecast,
    "no_backbone": prediction.time_predict_without_backbone,
    "commands": single_series.time_commands,
    "report": single_series.time_report,
    "growth": scaling.measure_scaling,
}
_ENERGY_BENCHMARKS = {"cold_energy", "train_step", "embedding", "plus_energy"}


def main(*names: str) -> None:
    """Runs the named benchmarks, or all of them."""
    if not set(names) <= set(BENCHMARKS):
        raise InputError(f"The benchmarks are {', '.join(BENCHMARKS)}.")
    # Child processes share any GPU with this one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(f"JAX {jax.__version__} on {jax.local_device_count()} x {jax.devices()[0].device_kind}")
    names = names or tuple(BENCHMARKS)
    with contextlib.ExitStack() as stack:
        if _RANDOM_WEIGHTS.value:
            energy_texts = read_energy_texts()
            stack.enter_context(use_random_models(energy_texts, tiny=_TOY.value))
            print("The pretrained models have random weights, so accuracy figures mean nothing.")
            if not energy_texts and (skipped := _ENERGY_BENCHMARKS.intersection(names)):
                print(f"Skipped, as SPECTF_DATA_DIR lacks Energy: {', '.join(sorted(skipped))}.")
                names = tuple(name for name in names if name not in skipped)
        for name in names:
            _run_benchmark(name)


def _run_benchmark(name: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(
            Path(directory),
            _PEER_PYTHON.value,
            _TOY.value,
            _RANDOM_WEIGHTS.value,
            tuple(_CONTEXT_LENGTHS.value),
        )
        for label, value in BENCHMARKS[name](context):
            print(f"{name}: {label}: {value:.3g}", flush=True)


if __name__ == "__main__":
    command.run_main(main)
