"""Loads the pretrained forecaster once, and runs it on batches without most of their padding."""

import collections
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from spectf_jax.compilation import run_stage
from spectf_jax.devices import has_bfloat16
from spectf_jax.errors import InputError, format_option
from spectf_jax.pretrained import chronos
from spectf_jax.pretrained.hub import ModelSource

DEFAULT_BACKBONE = chronos.NAME
NO_BACKBONE = "none"
PRECISIONS = ("auto", "float32", "bfloat16")
_CPU_BATCH_TOKENS = 640
_ACCELERATOR_BATCH_TOKENS = 32768
_MIN_FILL_FRACTION = 0.75  # Of a batch. Its other rows repeat the last group.
_load_lock = threading.Lock()


@dataclasses.dataclass(eq=False)
class Backbone:
    """A network and its weights. It forecasts the first row of each group, given the others."""

    network: chronos.Chronos2
    params: Any
    _device_params: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def forecast_targets(
        self, params: Any, inputs: Sequence[tuple[Any, Any]], context_lengths: np.ndarray | None
    ) -> list[Any]:
        """Returns [groups, horizon, levels] for each pair of past and future rows in `inputs`.

        Args:
            params: The weights, or None for the loaded ones.
            inputs: Variants of the same groups, which may differ in their number of past steps.
            context_lengths: If given, each group's steps from its first value on. Groups are then
                batched by length across the variants, and those of length 0 get zeros.
        """
        params = params or self._get_device_params()
        if context_lengths is None:
            return [self.network.forecast_rows(params, *rows)[:, 0] for rows in inputs]
        lengths = np.concatenate([context_lengths.clip(max=past.shape[-1]) for past, _ in inputs])
        _, row_count, horizon = inputs[0][1].shape
        outputs = [np.zeros((len(context_lengths), horizon, len(self.network.levels)), np.float32)]
        outputs *= len(inputs)
        for length, indices in self.bucket_by_context_length(lengths, row_count, horizon):
            rows = run_stage(_gather_groups, length, inputs, indices)
            quantiles = self.network.forecast_rows(params, *rows)
            outputs = run_stage(_scatter_targets, None, outputs, indices, quantiles)
        return outputs

    def bucket_by_context_length(
        self, lengths: np.ndarray, row_count: int, horizon: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yields a padded length and indices of groups. Batch sizes are powers of two."""
        budget = _CPU_BATCH_TOKENS if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_TOKENS
        buckets = collections.defaultdict(list)
        for index in np.flatnonzero(lengths):
            buckets[self._round_length(int(lengths[index]))].append(index)
        for length, indices in buckets.items():
            max_size = max(budget // (row_count * self.count_tokens(length, horizon)), 1)
            while indices:
                size = 1 << (min(max_size, int(len(indices) / _MIN_FILL_FRACTION)).bit_length() - 1)
                yield length, np.take(indices, np.arange(size), mode="clip").astype(np.int32)
                indices = indices[size:]

    def count_tokens(self, steps: int, horizon: int) -> int:
        """Returns the tokens in one row with `steps` past steps."""
        return (self._round_length(steps) + horizon) // self.network.patch + 2

    def _round_length(self, steps: int) -> int:
        """Rounds `steps` up by at most a quarter, so that few shapes are compiled."""
        patch_count = -(-steps // self.network.patch)
        multiple = 1 << max(patch_count.bit_length() - 3, 1)
        return -(-patch_count // multiple) * multiple * self.network.patch

    def _get_device_params(self) -> Any:
        device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
        if device not in self._device_params:
            self._device_params[device] = jax.device_put(self.params, device)
        return self._device_params[device]


def _gather_groups(length: int, inputs: Any, indices: Array) -> tuple[Array, Array]:
    def resize_past(past: Array) -> Array:
        padding = ((0, 0), (0, 0), (max(length - past.shape[-1], 0), 0))
        return jnp.pad(past[..., -length:], padding, constant_values=np.nan)

    pasts, futures = zip(*inputs, strict=True)
    return jnp.concatenate([*map(resize_past, pasts)])[indices], jnp.concatenate(futures)[indices]


def _scatter_targets(
    _: None, outputs: list[Array], indices: Array, quantiles: Array
) -> list[Array]:
    return jnp.split(jnp.concatenate(outputs).at[indices].set(quantiles[:, 0]), len(outputs))


def resolve_backbone(name: str, revision: str) -> tuple[str, str]:
    """Returns the exact name and revision that `name` and `revision` refer to."""
    with _suggest_no_backbone():
        source = ModelSource.from_name(name, revision or None)
    return source.name, source.revision


def load_backbone(name: str, revision: str, precision: str) -> Backbone:
    """Returns the backbone, downloading it if necessary. It stays loaded for later calls."""
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16() else "float32"
    with _load_lock:
        return _read_backbone(name, revision, precision)


@functools.cache
def preload_backbone(name: str, revision: str, precision: str) -> None:
    """Starts `load_backbone` in a thread, once. A later call waits for it and reports errors."""

    def load_ignoring_errors() -> None:
        with contextlib.suppress(InputError, OSError):
            load_backbone(name, revision, precision)

    threading.Thread(target=load_ignoring_errors).start()


@functools.lru_cache(maxsize=2)
def _read_backbone(name: str, revision: str, precision: str) -> Backbone:
    # The first call may come from inside a caller's `jit`.
    with jax.ensure_compile_time_eval(), _suggest_no_backbone():
        network, variables = chronos.Chronos2.from_pretrained(name, revision, precision=precision)
        return Backbone(network, jax.device_put(variables["params"]))


@contextlib.contextmanager
def _suggest_no_backbone() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"The pretrained member cannot be loaded. {error} To fit a model without it, set "
            f"{format_option('backbone')} to {NO_BACKBONE}."
        ) from error
