"""TaTS, "Texts as Time Series": each step's text becomes more channels for an iTransformer."""

import flax.linen as nn
import jax

from experiments.baselines.itransformer import ITransformer
from experiments.baselines.transformer import Affine
from spectf_jax.data.windows import Window
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import layers


class TaTS(ITransformer):
    """With `frozen_text`, the projection stays random, as it does in the released program."""

    text_channels: int = 12
    frozen_text: bool = False

    text_parameters = ("text_in", "text_out")

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        text = None
        if window.text.shape[-1]:
            hidden = nn.relu(Affine(96, name="text_in")(window.text))
            text = nn.relu(Affine(self.text_channels, name="text_out")(hidden))
            text = layers.apply_dropout(self, text, 0.3, train)
            text = jax.lax.stop_gradient(text) if self.frozen_text else text
        return Output(self.mix_prior(self.apply_backbone(window, text, train), window))


MODEL = TaTS
SETTINGS = {"learning_rate": 1e-4, "text_learning_rate": 1e-2, "epochs": 5, "patience": 5}
