"""A causal linear filter, stored as a complex frequency response, for NumPy and JAX arrays.

The response is that of the effect's first differences, so an effect may be permanent.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Float

from spectf_jax.data.windows import AnyArray
from spectf_jax.models.spectf import layers


class LagFilter(NamedTuple):
    """The weights of the features in each channel, and each channel's impulse response."""

    directions: Float[AnyArray, "features channels"]
    responses: Float[AnyArray, "channels lags"]

    @classmethod
    def from_params(cls, params: Mapping[str, Any], lag_count: int) -> "LagFilter":
        """Inverts `to_params`."""
        return cls(params["directions"], layers.irfft(jnp.asarray(params["transfer"]), lag_count))

    def to_params(self) -> dict[str, np.ndarray]:
        """Returns the directions and the complex64 transfer function."""
        transfer = np.fft.rfft(self.responses, norm="ortho").astype(np.complex64)
        return {"directions": np.asarray(self.directions, np.float32), "transfer": transfer}

    def compute_differences(self, features: Any, steps: int) -> Any:
        """Returns the effect's first `steps` differences. `features` are steps by features."""
        signals = (features @ self.directions).swapaxes(-1, -2)
        kernels = self.responses.reshape((1,) * (signals.ndim - 2) + self.responses.shape)
        return convolve_causally(signals, kernels, steps).sum(axis=-2)

    def compute_effect(self, features: Any, steps: int) -> Any:
        """Returns the cumulative sum of `compute_differences`."""
        return self.compute_differences(features, steps).cumsum(axis=-1)


def convolve_causally(signals: Any, kernels: Any, steps: int) -> Any:
    """Returns the first `steps` of the linear convolution along the last axis."""
    fft = signals.__array_namespace__().fft
    size = scipy.fft.next_fast_len(max(steps, signals.shape[-1]) + kernels.shape[-1], real=True)
    return fft.irfft(fft.rfft(signals, size) * fft.rfft(kernels, size), size)[..., :steps]
