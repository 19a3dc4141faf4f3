"""TimeXer (Wang et al., 2024), with the text embedding as its exogenous input."""

import flax.linen as nn
import jax.numpy as jnp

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


class TimeXer(SeasonalPriorModel):
    """Patches of the target attend to each other, and one global token to the other channels.

    Attributes:
        patch: Steps in a patch. A remainder is dropped from the oldest steps.
        text_channels: The embedding is projected to this many exogenous channels.
    """

    patch: int = 12
    text_channels: int = 12
    width: int = 512
    heads: int = 8
    blocks: int = 2
    dropout: float = 0.1

    text_parameters = ("text",)

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        values, mean, scale = standardize_history(window, self.lookback)
        patches = values[:, self.lookback % self.patch :].reshape(len(values), -1, self.patch)
        hidden = Affine(self.width, use_bias=False)(patches)
        hidden += layers.build_position_encoding(hidden.shape[1], self.width)[None]
        global_token = self.param("global_token", layers.normal(1), (1, 1, self.width))
        hidden = jnp.concatenate([hidden, global_token.repeat(len(values), axis=0)], axis=1)
        exogenous = [jnp.swapaxes(window.calendar, 1, 2)]
        if window.text.shape[-1]:
            exogenous.append(
                tokenize_channels(Affine(self.text_channels, name="text")(window.text))
            )
        sources = Affine(self.width)(jnp.concatenate(exogenous, axis=1))
        hidden, sources = (
            layers.apply_dropout(self, x, self.dropout, train) for x in (hidden, sources)
        )
        for _ in range(self.blocks):
            hidden = Sublayer(self.heads, self.dropout)(hidden, hidden, train)
            global_token = Sublayer(self.heads, self.dropout)(hidden[:, -1:], sources, train)
            hidden = Sublayer(self.heads, self.dropout)(
                hidden.at[:, -1:].set(global_token), None, train
            )
        forecast = Affine(self.horizon)(nn.LayerNorm(1e-5)(hidden).reshape(len(values), -1))
        forecast = layers.apply_dropout(self, forecast, self.dropout, train)
        return Output(self.mix_prior(forecast * scale + mean, window))


MODEL = TimeXer
SETTINGS = {"learning_rate": 1e-4, "text_learning_rate": 1e-4, "epochs": 10, "patience": 3}
