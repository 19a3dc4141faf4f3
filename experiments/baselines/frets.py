"""FreTS (Yi et al., 2023): an MLP in the frequency domain. It reads no text."""

import flax.linen as nn
import jax.numpy as jnp

from experiments.baselines.transformer import Affine
from spectf_jax.data.windows import Window
from spectf_jax.models import history
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import layers
from spectf_jax.models.spectf.network import SeasonalPriorModel


class FreTS(SeasonalPriorModel):
    """As released: windows are not normalised, and each feature has one complex weight."""

    dim: int = 128
    hidden: int = 256

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        values, _ = history.get_recent_steps(window, self.lookback)
        embedded = values[:, None] * self.param("lift", layers.normal(1), (self.dim, 1))[None]
        weight, bias = (
            self.param(name, layers.normal(0.02), (self.dim, 1), jnp.complex64)[None]
            for name in ("weight", "bias")
        )
        planes = layers.soft_threshold(
            nn.relu(layers.to_planes(layers.rfft(embedded) * weight + bias))
        )
        mixed = embedded + layers.irfft(layers.from_planes(planes), self.lookback)
        hidden = nn.leaky_relu(Affine(self.hidden)(mixed.reshape(len(values), -1)))
        return Output(self.mix_prior(Affine(self.horizon)(hidden), window))


MODEL = FreTS
SETTINGS = {"learning_rate": 1e-4, "epochs": 10, "patience": 5}
