"""Trains SpecTF for several horizons with one compiled program.

Compiling an epoch takes longer than a small run's training. SpecTF's horizon determines only the
frequency count of its last layer and the length of the inverse FFT. So the network of the longest
horizon can replace a shorter one: its extra frequencies are initialized to zero, get no gradient
and are truncated after training. The result equals that of `fit`, up to rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Batch, Split, Windows
from spectf_jax.inference.checkpoint import get_model_config
from spectf_jax.models.interface import FittedModel, Model, Output, find_complete_cutoffs
from spectf_jax.models.spectf.fusion import SpectrumForecaster
from spectf_jax.models.spectf.network import SpecTF
from spectf_jax.training.loop import TrainConfig, init_params, train_network

# Beyond this, the extra frequencies cost a short horizon more than a separate compilation.
_MAX_SHARED_HORIZON = 48


def fit_with_shared_program(
    horizons: tuple[int, ...], model: Model, dataset: Dataset, config: TrainConfig, seed: int
) -> FittedModel:
    """Fits any model. SpecTF shares its program with its fits at the other `horizons`."""
    max_horizon = max(model.horizon, *horizons)
    if type(model) is not SpecTF or len(horizons) == 1 or max_horizon > _MAX_SHARED_HORIZON:
        return model.fit(dataset, config, seed).final
    windows = dataset.build_windows(model.window_shape)
    training = find_complete_cutoffs(windows, Split.TRAIN, model.lookback)
    validation = find_complete_cutoffs(windows, Split.VALIDATION, model.lookback)
    fields: dict[str, Any] = get_model_config(model) | {"horizon": max_horizon}
    padded_model = _PaddedSpecTF(**fields)
    examples = _PaddedWindows(
        windows.replace(shape=padded_model.window_shape),
        _build_resampling_matrix(max_horizon, model.horizon),
    )
    params = init_params(SpecTF(**fields), examples.windows.get_inputs(training[:1]), seed)
    if model.horizon < max_horizon:
        params |= init_params(model, windows.get_inputs(training[:1]), seed, only="forecaster")
    padded_params = _resize_output_layer(max_horizon, params)
    trained = train_network(
        padded_model, padded_params, examples, training, validation, config, seed
    ).params
    return FittedModel(model, _resize_output_layer(model.horizon, trained), dataset.scaling)


class _PaddedSpecTF(SpecTF):
    """Takes a window and a resampling matrix, which it applies after the inverse FFT."""

    def __call__(self, inputs: Any, *, train: bool = False) -> Output:
        window, resampling = inputs

        def resample_output(
            method: Callable[..., Any], args: Any, kwargs: Any, context: Any
        ) -> Any:
            result = method(*args, **kwargs)
            return result @ resampling if isinstance(context.module, SpectrumForecaster) else result

        with nn.intercept_methods(resample_output):
            return super().__call__(window, train=train)


class _PaddedWindows(NamedTuple):
    """Windows of the longest horizon, scored only on the steps that `resampling` fills."""

    windows: Windows
    resampling: Float[np.ndarray, "max_horizon max_horizon"]

    def get_batch(self, cutoffs: Any) -> Batch:
        window, target, loss_mask = self.windows.get_batch(cutoffs)
        resampling = self.resampling[: target.shape[1]]  # Training pads every array's first axis.
        return Batch(
            (window, resampling), target, loss_mask & resampling.any(axis=0, keepdims=True)
        )


def _build_resampling_matrix(
    max_horizon: int, horizon: int
) -> Float[np.ndarray, "max_horizon max_horizon"]:
    """Returns the matrix that resamples a waveform to `horizon` steps and pads it with zeros."""
    spectra = np.fft.rfft(np.eye(max_horizon), norm="ortho")
    waveforms = np.fft.irfft(spectra, horizon, norm="ortho")
    return np.pad(waveforms, [(0, 0), (0, max_horizon - horizon)]).astype(np.float32)


def _resize_output_layer(horizon: int, params: Any) -> Any:
    """Returns `params` with the output frequencies truncated or zero-padded for `horizon`."""
    frequency_count = horizon // 2 + 1

    def resize_array(array: np.ndarray) -> np.ndarray:
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, frequency_count)])[
            ..., :frequency_count
        ]

    output_layer = params["forecaster"]
    return params | {
        "forecaster": output_layer | {"mix": jax.tree.map(resize_array, output_layer["mix"])}
    }
