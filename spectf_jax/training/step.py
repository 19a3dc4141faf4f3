"""The train step, and an epoch of it, for one device or many.

Parameters are trained as one real vector for each learning rate. Adam then treats real and
imaginary parts as separate weights, gradients need no conjugate, devices exchange no complex
numbers, and an update is a few operations however many arrays the model has.
"""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from spectf_jax.data.windows import Batch
from spectf_jax.devices import COMPILER_OPTIONS

# Maps a network's output and the targets to a loss for each target.
Loss = Callable[[Any, Any], Float[Array, "batch horizon"]]
# Maps the name of each parameter group, `text` or `default`, to its flattened weights.
Weights = dict[str, Any]

PADDING = -1
_AXIS = "devices"


class Examples(Protocol):
    """A pytree of arrays from which batches are gathered by index."""

    def get_batch(self, index: Any, /) -> Batch:
        """Returns the batch of the examples at `index`."""


class TrainInputs(NamedTuple):
    """The inputs that are constant during training."""

    examples: Examples
    frozen_params: dict[str, Any]


class ParamLayout(NamedTuple):
    """The parameters' tree structure, and each leaf's group, shape and whether it is complex."""

    structure: Any
    leaves: tuple[tuple[str, tuple[int, ...], bool], ...]

    @classmethod
    def from_params(cls, params: Any, text_names: Collection[str] = ()) -> "ParamLayout":
        """Returns the layout of `params`. The layers in `text_names` form the group `text`."""
        items, structure = jax.tree.flatten_with_path(params)
        leaves = tuple(
            ("text" if path[0].key in text_names else "default", x.shape, np.iscomplexobj(x))
            for path, x in items
        )
        return cls(structure, leaves)

    def flatten(self, params: Any) -> Weights:
        """Returns the float32 and complex64 `params` as one float32 vector for each group."""
        chunks: dict[str, list[np.ndarray]] = {}
        arrays = jax.tree.leaves(jax.device_get(params))
        for x, (group, _, is_complex) in zip(arrays, self.leaves, strict=True):
            chunks.setdefault(group, []).append(np.ravel([x.real, x.imag] if is_complex else x))
        return {group: np.concatenate(x, dtype=np.float32) for group, x in chunks.items()}

    def unflatten(self, weights: Weights) -> Any:
        """Inverts `flatten`, for NumPy or JAX vectors."""
        on_host = all(isinstance(vector, np.ndarray) for vector in weights.values())
        make_complex = (lambda re, im: re + np.complex64(1j) * im) if on_host else jax.lax.complex
        chunks = {}
        for name, vector in weights.items():
            sizes = [
                math.prod(shape) * (1 + is_complex)
                for group, shape, is_complex in self.leaves
                if group == name
            ]
            chunks[name] = iter((np if on_host else jnp).split(vector, np.cumsum(sizes)[:-1]))
        leaves = []
        for group, shape, is_complex in self.leaves:
            x = next(chunks[group])
            leaves.append(make_complex(*x.reshape(2, *shape)) if is_complex else x.reshape(shape))
        return self.structure.unflatten(leaves)


class TrainState(NamedTuple):
    """The flattened weights and the optimizer's state."""

    weights: Weights
    optimizer_state: Any

    @classmethod
    def from_weights(cls, weights: Weights) -> "TrainState":
        """Returns the initial state for `weights`, without compiling anything."""
        shapes = jax.eval_shape(_build_optimizer(dict.fromkeys(weights, 0.0)).init, weights)
        return cls(weights, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))


def _build_optimizer(learning_rates: dict[str, Any]) -> optax.GradientTransformation:
    optimizers = {group: optax.adam(rate) for group, rate in learning_rates.items()}
    return optax.partition(optimizers, {group: group for group in optimizers})


def compute_squared_error(output: Any, target: Array) -> Float[Array, "batch horizon"]:
    """Returns the paper's loss of `output.forecast`."""
    return optax.squared_error(output.forecast, target)


class Trainer(NamedTuple):
    """Pure training functions for one network. On several devices they run under `pmap`."""

    network: nn.Module
    layout: ParamLayout
    device_count: int = 1
    host_count: int = 1
    loss: Loss = compute_squared_error

    def compute_loss(
        self, weights: Weights, inputs: TrainInputs, index: Int[Array, " batch"], key: Array | None
    ) -> tuple[Array, Array]:
        """Returns the sum of the losses at `index`, and their count. A `key` enables dropout."""
        batch = inputs.examples.get_batch(jnp.maximum(index, 0))
        output: Any = self.network.apply(
            {"params": self.layout.unflatten(weights) | inputs.frozen_params},
            batch.inputs,
            train=key is not None,
            rngs=None if key is None else {"dropout": key},
        )
        target_mask = batch.target_mask & (index != PADDING)[:, None]
        errors = jnp.where(target_mask, self.loss(output, batch.target), 0)
        return errors.sum(dtype=jnp.float32), target_mask.sum(dtype=jnp.float32)

    def run_step(
        self,
        state: TrainState,
        inputs: TrainInputs,
        index: Array,
        learning_rates: dict[str, Array],
        key: Array,
    ) -> tuple[TrainState, Array]:
        """Returns the state after one Adam step on the mean loss, and that loss."""
        (error, count), gradient = jax.value_and_grad(self.compute_loss, has_aux=True)(
            state.weights, inputs, index, key
        )
        # Sums, not means, so that each device is weighted by its number of targets.
        error, count, gradient = self._sum_over_devices((error, count, gradient))
        count = jnp.maximum(count, 1)
        gradient = jax.tree.map(lambda x: x / count, gradient)
        optimizer = _build_optimizer(learning_rates)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer_state)
        weights = optax.apply_updates(state.weights, updates)
        return TrainState(weights, optimizer_state), error / count

    def run_epoch(
        self,
        state: TrainState,
        inputs: TrainInputs,
        training: Int[Array, "steps batch"],
        validation: Int[Array, "batches batch"],
        learning_rates: dict[str, Array],
        seeds: Int[Array, "steps 2"],
    ) -> tuple[TrainState, Array, Array]:
        """Returns the state after the `training` batches, and the training and validation loss.

        Batches that are all padding are skipped, so one compiled epoch serves many lengths.
        """

        def count_batches(batches: Array) -> Array:
            return (self._sum_over_devices((batches != PADDING).sum(axis=1)) > 0).sum()

        def train_batch(
            batch_index: Array, carry: tuple[TrainState, Array]
        ) -> tuple[TrainState, Array]:
            key = jax.random.wrap_key_data(seeds[batch_index], impl="threefry2x32")
            state, loss = self.run_step(
                carry[0], inputs, training[batch_index], learning_rates, key
            )
            return state, carry[1] + loss

        def validate_batch(batch_index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            error, count = self.compute_loss(state.weights, inputs, validation[batch_index], None)
            return carry[0] + error, carry[1] + count

        step_count, zero = count_batches(training), jnp.float32(0)
        with jax.default_matmul_precision("highest"):
            state, losses = jax.lax.fori_loop(0, step_count, train_batch, (state, zero))
            error, count = self._sum_over_devices(
                jax.lax.fori_loop(0, count_batches(validation), validate_batch, (zero, zero))
            )
        return state, losses / step_count, error / count

    def _sum_over_devices(self, values: Any) -> Any:
        return values if self.device_count * self.host_count == 1 else jax.lax.psum(values, _AXIS)


@functools.lru_cache(maxsize=64)
def compile_epoch(trainer: Trainer) -> Callable[..., tuple[TrainState, Array, Array]]:
    """Returns `trainer.run_epoch`, compiled. Under `pmap`, indices and seeds have a device axis."""
    if trainer.device_count * trainer.host_count == 1:
        return jax.jit(trainer.run_epoch, compiler_options=COMPILER_OPTIONS)
    devices = jax.local_devices()[: trainer.device_count] if trainer.host_count == 1 else None
    axes = (None, None, 0, 0, None, 0)
    return jax.pmap(trainer.run_epoch, _AXIS, in_axes=axes, out_axes=None, devices=devices)
