"""The training loop, with early stopping."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from spectf_jax.errors import InputError
from spectf_jax.hosts import SINGLE_HOST, Hosts
from spectf_jax.training.step import (
    PADDING,
    Examples,
    Loss,
    ParamLayout,
    Trainer,
    TrainInputs,
    TrainState,
    compile_epoch,
    compute_squared_error,
)

_MIN_PADDED_LENGTH = 1024
_MAX_PADDING = 16384


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Training hyperparameters. The defaults are the paper's.

    Attributes:
        learning_rate: Adam's learning rate.
        text_learning_rate: The learning rate of the model's `text_parameters`.
        batch_size: Windows in a step, over all devices.
        epochs: The maximum number of epochs.
        patience: Training stops after this many epochs with no lower validation error.
        epoch_steps: The maximum number of steps in an epoch.
        decay: Whether the learning rates decay linearly towards 0, once per epoch.
        devices: How many local devices each batch is split over. By default, all.
        hosts: The hosts that each batch is split over, each with all its devices.
    """

    learning_rate: float = 1e-3
    text_learning_rate: float = 5e-3
    batch_size: int = 32
    epochs: int = 50
    patience: int = 20
    epoch_steps: int = 512
    decay: bool = False
    devices: int | None = None
    hosts: Hosts = SINGLE_HOST

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (int, float) and not value > 0:
                raise InputError(f"{name} must be positive, not {value}.")
        if self.devices and self.devices > jax.local_device_count():
            raise InputError(f"devices is {self.devices}, but JAX has {jax.local_device_count()}.")


class TrainResult(NamedTuple):
    """The weights of the best epoch, and each epoch's training and validation error."""

    params: Any
    training_errors: list[float]
    validation_errors: list[float]


def init_params(network: nn.Module, inputs: Any, seed: int, only: str | None = None) -> Any:
    """Returns the initial parameters, or `only` those of one layer, which compiles faster."""
    frozen_params = _get_frozen_params(network)
    params = _init_trainable_params(network, only, frozen_params, inputs, np.uint32(seed))
    return jax.device_get(params) | frozen_params


def _get_frozen_params(network: nn.Module) -> dict[str, Any]:
    return getattr(network, "get_frozen_params", dict)()


# This runs once, so compilation time matters more than run time.
@functools.partial(
    jax.jit, static_argnums=(0, 1), compiler_options={"xla_backend_optimization_level": 0}
)
def _init_trainable_params(
    network: nn.Module, only: str | None, frozen_params: Any, inputs: Any, seed: Any
) -> Any:
    rngs = {"params": jax.random.key(seed, impl="unsafe_rbg")}
    _, variables = network.apply({"params": frozen_params}, inputs, rngs=rngs, mutable="params")
    names = [only] if only else variables["params"]
    return {name: variables["params"][name] for name in names if name not in frozen_params}


def train_network(
    network: nn.Module,
    params: Any,
    examples: Examples,
    training: np.ndarray,
    validation: np.ndarray,
    config: TrainConfig,
    seed: int,
    loss: Loss = compute_squared_error,
) -> TrainResult:
    """Trains from `params` on the examples indexed by `training`, stopping on `validation`."""
    device_count = config.devices or jax.local_device_count()
    frozen_params = _get_frozen_params(network)
    params = {name: value for name, value in params.items() if name not in frozen_params}
    layout = ParamLayout.from_params(params, getattr(network, "text_parameters", ()))
    run_epoch = compile_epoch(Trainer(network, layout, device_count, config.hosts.size, loss))
    state = TrainState.from_weights(layout.flatten(params))
    mesh = jax.sharding.Mesh(jax.local_devices()[:device_count], "devices")
    inputs = TrainInputs(jax.tree.map(_pad_array, examples), frozen_params)
    state, inputs = jax.device_put((state, inputs), jax.NamedSharding(mesh, jax.P()))

    # Separate streams keep the order of the batches the same for any number of devices.
    shuffle_rng, *dropout_rngs = np.random.default_rng(seed).spawn(1 + config.hosts.size)
    dropout_rng = dropout_rngs[config.hosts.rank]
    max_examples = config.epoch_steps * config.batch_size
    validation_batches = _build_batches(subsample(validation, max_examples), config, device_count)
    result, best_weights, best_epoch, best_error = TrainResult(None, [], []), None, 0, math.inf
    for epoch in range(config.epochs):
        batches = _build_batches(
            shuffle_rng.permutation(training)[:max_examples], config, device_count
        )
        seeds = dropout_rng.integers(2**32, size=(*batches.shape[:-1], 2), dtype=np.uint32)
        rates = {group: _get_learning_rate(config, group, epoch) for group in state.weights}
        state, *errors = run_epoch(state, inputs, batches, validation_batches, rates, seeds)
        training_error, error = map(float, errors)
        result.training_errors.append(training_error)
        result.validation_errors.append(error)
        # The soft threshold turns NaN into 0, so the error alone may not show a divergence.
        weights = jax.device_get(state.weights)
        if not all(np.isfinite(x).all() for x in (error, *weights.values())):
            break
        if error < best_error:
            best_weights, best_epoch, best_error = weights, epoch, error
        if epoch - best_epoch >= config.patience:
            break
    if best_weights is None:
        raise InputError("Training diverged in its first epoch. Try a lower learning rate.")
    return result._replace(params=layout.unflatten(best_weights) | frozen_params)


def subsample(items: np.ndarray, max_count: int) -> np.ndarray:
    """Returns at most `max_count` evenly spaced `items`, from the first to the last."""
    if len(items) <= max_count:
        return items
    return items[np.linspace(0, len(items) - 1, max_count).round().astype(int)]


def _get_learning_rate(config: TrainConfig, group: str, epoch: int) -> np.float32:
    """Returns the rate of `group` in `epoch`. An optax schedule would compile several programs."""
    rate = config.text_learning_rate if group == "text" else config.learning_rate
    return np.float32(rate) * np.float32(1 - epoch / config.epochs if config.decay else 1)


def _pad_array(array: np.ndarray) -> np.ndarray:
    """Pads `array` with zeros to one of a few lengths, which limits recompilation."""
    if array.ndim == 0:
        return array
    size = max(_MIN_PADDED_LENGTH, 1 << (len(array) - 1).bit_length())
    padding = -len(array) % min(size, _MAX_PADDING)
    return np.pad(array, [(0, padding)] + [(0, 0)] * (array.ndim - 1))


def _build_batches(index: np.ndarray, config: TrainConfig, device_count: int) -> np.ndarray:
    """Splits `index` into `epoch_steps` padded batches, and returns this host's shards."""
    size, (rank, host_count) = config.batch_size, config.hosts
    batches = np.pad(index, (0, config.epoch_steps * size - len(index)), constant_values=PADDING)
    padding = -size % (device_count * host_count)
    batches = np.pad(batches.reshape(-1, size), ((0, 0), (0, padding)), constant_values=PADDING)
    shards = batches.reshape(len(batches), host_count, device_count, -1)[:, rank].swapaxes(0, 1)
    return (shards[0] if device_count * host_count == 1 else shards).astype(np.int32)
