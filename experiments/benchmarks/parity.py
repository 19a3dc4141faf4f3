"""Compares this device's results with PyTorch's and with the CPU's."""

import itertools
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from experiments import synthetic
from experiments.benchmarks.context import BenchmarkContext, Measurements
from experiments.benchmarks.network_parity import Comparisons, measure_network_errors
from spectf_jax import Chronos2, EncoderConfig, Forecaster, InputError, SpecTF, SpecTFPlus, Window
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.reading import read_panel
from spectf_jax.inference.predictor import split_history
from spectf_jax.models.ensemble.module import BASE_MODELS
from spectf_jax.models.interface import apply_network
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text.encoder import Encoder

# The parameter path of each reference array.
_PARAMETER_PATHS = {
    "lift_weight": "series/weight",
    "calendar_weight": "text/calendar_weight",
    "text_weight": "text/weight",
    "text_bias": "text/bias",
    "text_complex_weight": "text/complex_weight",
    "forecaster_weight": "forecaster/mix/weight",
    "forecaster_bias": "forecaster/mix/bias",
    "projection_weight": "forecaster/projection/weight",
} | {
    f"{name}_{kind}": f"attention/{name}/{kind}"
    for name in ("query", "key", "value")
    for kind in ("weight", "bias")
}
_MIN_RELATIVE_STD = 1e-3  # The standard deviation of a constant row, as a fraction of its level.
_CHRONOS_ARRAYS = ("context", "future", "quantiles")


def check_parity(context: BenchmarkContext) -> Measurements:
    """Yields every error, then raises `InputError` if any exceeds its tolerance."""
    failures = []
    for name, error, tolerance in itertools.chain(
        _measure_reference_errors(context), _measure_cpu_errors(), measure_network_errors(context)
    ):
        yield name, error
        if not error < tolerance:
            failures.append(f"{name} ({error:.3g}, tolerance {tolerance:g})")
    if failures:
        raise InputError(f"These errors exceed their tolerance: {'; '.join(failures)}.")


def _measure_reference_errors(context: BenchmarkContext) -> Comparisons:
    """Compares with the arrays that PyTorch computed. Some need the published weights."""
    data_directory = Path(os.environ.get("SPECTF_DATA_DIR", context.directory / "data"))
    directory = data_directory.resolve().parent / "parity"
    if not directory.is_dir():
        print("parity: reference arrays skipped: no directory `parity` beside SPECTF_DATA_DIR.")
        return
    for name in ("spectf_even", "spectf_odd"):
        forecast, gradients = measure_spectf_errors(directory / f"{name}.npz")
        yield f"{name} forecast", forecast, 1e-5
        yield f"{name} gradients", gradients, 1e-4
    if context.random_weights:
        print("parity: reference arrays of GPT-2 and Chronos-2 skipped: the weights are random.")
        return
    reference, config = np.load(directory / "encoders.npz"), EncoderConfig()
    actual = Encoder(ModelSource.from_name(config.name), config)(
        reference["texts"].tolist()
    ).vectors
    yield "GPT-2 embeddings", np.abs(actual - reference["gpt2_6"]).max(), 1e-3
    for name, error in measure_chronos_errors(directory / "chronos2.npz").items():
        yield f"Chronos-2 {name}", error, 1e-3


def _measure_cpu_errors() -> Comparisons:
    """Compares fitted models on the default device with their pure functions on the CPU."""
    if jax.default_backend() == "cpu":
        print("parity: no accelerator to compare with the CPU.")
    else:
        for name in ("spectf", "spectf_plus"):
            yield f"{name} against the CPU", _measure_forecaster_error(name), 1e-4
    for name in BASE_MODELS:
        yield f"{name} base model against the CPU", _measure_base_model_error(name), 1e-3


def measure_spectf_errors(path: Path) -> tuple[float, float]:
    """Returns the maximum absolute error of the forecast, and relative error of the gradients."""
    reference = np.load(path)
    history, (text_dim, dim) = reference["history"], reference["text_complex_weight"].shape
    model = SpecTF(reference["target"].shape[1], history.shape[1], dim=dim, text_dim=text_dim)
    ones = np.ones_like(history)
    unused = (ones[..., None][..., :0], 0 * ones[:, 0], ones[:, 0])
    window = Window(history, ones > 0, reference["text"], ones, reference["calendar"], *unused)

    def compute_loss(flat_params: dict[str, Any]) -> tuple[Any, Any]:
        forecast = apply_network(
            model, traverse_util.unflatten_dict(flat_params, sep="/"), window
        ).forecast
        return ((forecast - reference["target"]) ** 2).mean(), forecast

    flat_params = {
        parameter_path: reference[key] for key, parameter_path in _PARAMETER_PATHS.items()
    }
    gradients, forecast = jax.jit(jax.grad(compute_loss, has_aux=True))(flat_params)
    gradient_errors = [
        np.abs(np.conj(gradients[parameter_path]) - expected).max() / np.abs(expected).max()
        for key, parameter_path in _PARAMETER_PATHS.items()
        if (expected := reference.get(f"grad_{key}")) is not None
    ]
    return float(np.abs(forecast - reference["forecast"]).max()), float(max(gradient_errors))


def measure_chronos_errors(path: Path) -> dict[str, float]:
    """Returns each case's maximum error against PyTorch, in standard deviations of the row.

    Each case runs alone, and then padded to one shape in a batch with all the others.
    """
    reference, (network, variables) = np.load(path), Chronos2.from_pretrained()
    groups = [
        (case, *(reference[f"{case}/{name}"][ids == group_id] for name in _CHRONOS_ARRAYS))
        for case in sorted({key.partition("/")[0] for key in reference})
        for ids in [reference[f"{case}/group"]]
        for group_id in np.unique(ids)
    ]
    row_count, step_count = np.max([history.shape for _, history, _, _ in groups], axis=0)

    def pad_rows(x: np.ndarray, left_padding: int = 0) -> np.ndarray:
        return np.pad(x, [(0, row_count - len(x)), (left_padding, 0)], constant_values=np.nan)

    histories = np.stack(
        [pad_rows(history, step_count - history.shape[1]) for _, history, _, _ in groups]
    )
    batches, errors = {}, dict[str, float]()
    for index, (case, history, future, expected) in enumerate(groups):
        # Future steps attend to each other, so a batch has the horizon of the case that it checks.
        if case not in batches:
            futures = np.stack([pad_rows(future)] * len(groups))
            batches[case] = network.forecast_rows(variables["params"], histories, futures)
        min_std = _MIN_RELATIVE_STD * np.abs(np.nanmean(history, axis=1))
        scale = np.maximum(np.nanstd(history, axis=1), min_std)[:, None, None]
        unbatched = network.forecast_rows(variables["params"], history[None], future[None])[0]
        for name, actual in (
            (case, unbatched),
            (f"{case}, batched", batches[case][index, : len(history)]),
        ):
            error = (np.abs(actual.swapaxes(1, 2) - expected) / scale).max()
            errors[name] = float(np.maximum(errors.get(name, 0), error))
    return errors


def _measure_base_model_error(name: str) -> float:
    """Returns the maximum difference of a base model's staged and pure CPU quantiles."""
    panel = read_panel(synthetic.generate(synthetic.Family(), seed=0)[0]).panel
    dataset = Dataset(panel, None, split_history(panel, np.ones(len(panel.values), bool)))
    model = SpecTFPlus(8, members=(name,), precision="float32")
    fitted = model.fit(dataset, model.training, 0).final
    window = fitted.get_runner(dataset).build_batch(panel.last_rows)
    arguments = fitted.params | fitted.model.get_frozen_params(), window
    cpu_output = jax.jit(apply_network, static_argnums=0)(
        fitted.model, *jax.device_put(arguments, jax.devices("cpu")[0])
    )
    staged = fitted.map_outputs(dataset, panel.last_rows, lambda *batch: batch[-1])
    return float(np.abs(np.asarray(staged.quantiles) - np.asarray(cpu_output.quantiles)).max())


def _measure_forecaster_error(name: str) -> float:
    """Fits on the default device, and returns its forecast's relative error against the CPU."""
    model = Forecaster(8, model=name, precision="float32")
    model.fit(*synthetic.generate(synthetic.Family(), seed=0))
    (forecast, params), inputs = model.as_jax(), model.jax_inputs()
    cpu_output = jax.jit(forecast)(*jax.device_put((params, inputs), jax.devices("cpu")[0]))
    return float(
        np.abs(np.asarray(jax.jit(forecast)(params, inputs)) / np.asarray(cpu_output) - 1).max()
    )
