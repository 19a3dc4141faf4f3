"""Compares the pretrained networks on the default device with float32 on the CPU."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from experiments import synthetic
from experiments.benchmarks.context import BenchmarkContext
from experiments.benchmarks.panels import HORIZON
from spectf_jax import Chronos2, EncoderConfig
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text.encoder import MULTILINGUAL, Encoder

# The name of a comparison, its error and its tolerance.
Comparisons = Iterator[tuple[str, float, float]]

_TOLERANCES = {"float32": 1e-4, "bfloat16": 5e-2}
_CONTEXT_SHAPE = (8, 3, 260)  # Groups, rows, steps.


def measure_network_errors(context: BenchmarkContext) -> Comparisons:
    """Yields each network's error in each precision, and Chronos-2's against `peer_python`."""
    cpu = jax.devices("cpu")[0]
    # On a CPU, float32 would be compared with itself.
    precisions = ["bfloat16"] if jax.default_backend() == "cpu" else list(_TOLERANCES)

    texts = synthetic.generate(synthetic.Family(), seed=0)[1]["text"].unique().tolist()
    for name, config in (("GPT-2", EncoderConfig()), ("MiniLM", MULTILINGUAL)):
        source = ModelSource.from_name(config.name, config.revision)
        expected = Encoder(source, config, [cpu])(texts).vectors
        for precision in precisions:
            encoder = Encoder(source, dataclasses.replace(config, precision=precision))
            error = compute_relative_error(encoder(texts).vectors, expected)
            yield f"{name} in {precision} against the CPU", error, _TOLERANCES[precision]

    histories = np.random.default_rng(0).standard_normal(_CONTEXT_SHAPE, np.float32)
    expected = _predict_quantiles(histories, "float32", cpu)
    for precision in precisions:
        actual = _predict_quantiles(histories, precision, jax.local_devices()[0])
        error = compute_relative_error(actual, expected)
        yield f"Chronos-2 in {precision} against the CPU", error, _TOLERANCES[precision]
    if context.peer_python:
        context_path, output_path = (
            context.directory / "context.npy",
            context.directory / "quantiles.npy",
        )
        np.save(context_path, histories)
        context.run_peer("quantiles.py", context_path, HORIZON, output_path)
        error = compute_relative_error(np.load(output_path), expected)
        yield "Chronos-2 in PyTorch against the CPU", error, _TOLERANCES["float32"]


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns the RMS error, divided by the standard deviation of `expected` over its examples."""
    return float(np.sqrt(np.mean((actual - expected) ** 2) / expected.var(axis=0).mean()))


def _predict_quantiles(context: np.ndarray, precision: str, device: Any) -> np.ndarray:
    network, variables = Chronos2.from_pretrained(precision=precision)
    future = np.full((*context.shape[:2], HORIZON), np.nan, np.float32)
    return np.asarray(jax.jit(network.apply)(*jax.device_put((variables, context, future), device)))
