"""iTransformer (Liu et al., 2024): each channel's history is one token."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from experiments.baselines.transformer import (
    Affine,
    Sublayer,
    standardize_history,
    tokenize_channels,
)
from spectf_jax.data.windows import Window
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import layers
from spectf_jax.models.spectf.network import SeasonalPriorModel


class ITransformer(SeasonalPriorModel):
    """The backbone of TaTS and MM-TSF. Alone, it reads no text."""

    width: int = 512
    heads: int = 8
    blocks: int = 2
    dropout: float = 0.1

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        return Output(self.mix_prior(self.apply_backbone(window, None, train), window))

    @nn.nowrap
    def apply_backbone(
        self, window: Window, covariates: Float[Array, "batch steps channels"] | None, train: bool
    ) -> Float[Array, "batch horizon"]:
        """Returns the forecast from the target's history, the calendar and any `covariates`."""
        values, mean, scale = standardize_history(window, self.lookback)
        tokens = [values[:, None], jnp.swapaxes(window.calendar, 1, 2)]
        tokens += [] if covariates is None else [tokenize_channels(covariates)]
        hidden = Affine(self.width)(jnp.concatenate(tokens, axis=1))
        hidden = layers.apply_dropout(self, hidden, self.dropout, train)
        for block in range(1, self.blocks + 1):
            # Only the target's token is read at the end, so the last block updates no other.
            queries = hidden[:, :1] if block == self.blocks else hidden
            hidden = Sublayer(self.heads, self.dropout)(queries, hidden, train)
            hidden = Sublayer(self.heads, self.dropout)(hidden, None, train)
        return Affine(self.horizon)(nn.LayerNorm(1e-5)(hidden[:, 0])) * scale + mean


MODEL = ITransformer
SETTINGS = {"learning_rate": 1e-4, "epochs": 10, "patience": 5}
