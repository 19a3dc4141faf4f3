"""Complex-valued layers and the transforms around them."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from spectf_jax.data.windows import AnyArray

Initializer = Callable[[Array, tuple[int, ...], Any], Array]

_THRESHOLD = 0.01


def uniform(fan_in: int) -> Initializer:
    """Returns an initializer that samples each real number from U(-1, 1) / sqrt(fan_in)."""
    bound = 1 / math.sqrt(fan_in)
    return _create_initializer(
        lambda key, shape: jax.random.uniform(key, shape, minval=-bound, maxval=bound)
    )


def normal(std: float) -> Initializer:
    """Returns an initializer that samples each real number from N(0, std^2)."""
    return _create_initializer(lambda key, shape: std * jax.random.normal(key, shape))


def _create_initializer(sample: Callable[[Array, tuple[int, ...]], Array]) -> Initializer:
    def initialize(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
        if jnp.issubdtype(dtype, jnp.complexfloating):
            return jax.lax.complex(*sample(key, (2, *shape)))
        return sample(key, shape)

    return initialize


def to_planes(z: Complex[AnyArray, "*batch dim"]) -> Float[Array, "*batch 2*dim"]:
    """Returns the real and then the imaginary parts of `z`, concatenated on the last axis."""
    return jnp.concatenate([z.real, z.imag], axis=-1)


def from_planes(planes: Float[Array, "*batch planes"]) -> Complex[Array, "*batch planes//2"]:
    """Inverts `to_planes`."""
    return jax.lax.complex(*jnp.split(planes, 2, axis=-1))


def soft_threshold(planes: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Soft-thresholds real and imaginary parts."""
    return jnp.where(jnp.abs(planes) > _THRESHOLD, planes - _THRESHOLD * jnp.sign(planes), 0)


def multiply_complex(a: Float[Array, "..."], b: Float[Array, "..."]) -> Float[Array, "..."]:
    """Multiplies complex numbers held as planes."""
    return to_planes(from_planes(a) * from_planes(b))


def rfft(values: Float[Array, "*batch steps"]) -> Complex[Array, "*batch freq"]:
    """Returns the orthonormal FFT of real `values`."""
    return _zero_edge_imaginary_parts(jnp.fft.rfft(values, norm="ortho"), values.shape[-1])


def irfft(z: Complex[Array, "*batch freq"], steps: int) -> Float[Array, "*batch steps"]:
    """Inverts `rfft` for a signal of length `steps`."""
    return jnp.fft.irfft(_zero_edge_imaginary_parts(z, steps), n=steps, norm="ortho")


def _zero_edge_imaginary_parts(z: Array, steps: int) -> Array:
    """Zeroes the imaginary parts that a real signal cannot have. Devices differ on their effect."""
    bins = np.arange(z.shape[-1]).reshape((1,) * (z.ndim - 1) + (-1,))
    return jax.lax.complex(z.real, jnp.where((bins == 0) | (2 * bins == steps), 0, z.imag))


def apply_dropout(module: nn.Module, values: Array, rate: float, train: bool) -> Array:
    """Applies inverted dropout with 16 random bits per value, half of what `nn.Dropout` uses."""
    if not train or not rate:
        return values
    bits = jax.random.bits(module.make_rng("dropout"), ((values.size + 1) // 2,), jnp.uint32)
    random_values = jnp.concatenate([bits >> 16, bits & 0xFFFF])[: values.size].reshape(
        values.shape
    )
    return jnp.where(random_values >= round(rate * 2**16), values / (1 - rate), 0)


class FreqMLP(nn.Module):
    """A complex affine map and a soft threshold (equation 4).

    Activations are held as planes, because one real product is about twice as fast on a CPU as
    a complex one.

    Attributes:
        features: The number of complex output features.
        use_bias: Whether to add a bias.
        weight_init: By default uniform in the inverse root of the fan in.
        separate: Maps real and imaginary parts independently, for the paper's ablation.
    """

    features: int
    use_bias: bool = True
    weight_init: Initializer | None = None
    separate: bool = False

    @nn.compact
    def __call__(self, planes: Float[Array, "*batch planes"]) -> Float[Array, "*batch out"]:
        """Returns the layer's output along the last axis of `planes`."""
        fan_in = planes.shape[-1] // 2
        init = self.weight_init or uniform(fan_in)
        weight = self.param("weight", init, (fan_in, self.features), jnp.complex64)
        if self.separate:
            matrix = jax.scipy.linalg.block_diag(weight.real, weight.imag)
        else:
            matrix = jnp.block([[weight.real, weight.imag], [-weight.imag, weight.real]])
        mapped = planes.reshape(-1, 2 * fan_in) @ matrix
        if self.use_bias:
            bias = self.param("bias", uniform(fan_in), (self.features,), jnp.complex64)
            mapped += to_planes(bias)[None]
        return soft_threshold(mapped).reshape(*planes.shape[:-1], 2 * self.features)


def build_position_encoding(positions: int, dim: int) -> Float[np.ndarray, "positions dim"]:
    """Returns the transformer's position encoding: sines in even columns, cosines in odd ones."""
    angles = np.arange(positions)[:, None] / 10000 ** (np.arange(dim) // 2 * 2 / dim)
    return np.where(np.arange(dim) % 2, np.cos(angles), np.sin(angles)).astype(np.float32)
