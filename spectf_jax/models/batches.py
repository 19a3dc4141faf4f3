"""Maps a function over many windows, in batches of one size and on every local device."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from spectf_jax.progress import track_progress
from spectf_jax.threads import map_in_threads

_CPU_BATCH_SIZE = 16
# The large size takes about 40% less time a window, which repays its compilation on many windows.
_LARGE_CPU_BATCH_SIZE, _LARGE_WINDOW_COUNT = 128, 5000
_ACCELERATOR_BATCH_SIZE = 256
_MAX_THREADS = 8


def map_batches(function: Callable[[np.ndarray], Any], indices: np.ndarray) -> Any:
    """Returns the concatenated results of `function` on batches of `indices`.

    The last batch repeats its last index, so that one compiled program serves every batch.
    """
    size = _CPU_BATCH_SIZE if len(indices) < _LARGE_WINDOW_COUNT else _LARGE_CPU_BATCH_SIZE
    size = size if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_SIZE
    batches = np.pad(indices, (0, -len(indices) % size), "edge").reshape(-1, size)
    devices = jax.local_devices()

    def run_on_device(batch_index: int) -> Any:
        with jax.default_device(devices[batch_index % len(devices)]):
            return jax.device_get(function(batches[batch_index]))

    outputs = map_in_threads(run_on_device, range(len(batches)), max(_MAX_THREADS, len(devices)))
    results = track_progress(outputs, len(batches), "Forecasting")
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(indices)], *results)
