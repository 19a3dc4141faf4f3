"""MM-TSF (MM-TSFlib): an iTransformer's forecast plus a projection of the latest text."""

import flax.linen as nn

from experiments.baselines.itransformer import ITransformer
from experiments.baselines.transformer import Affine
from spectf_jax.data.windows import Window
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import layers


class MMTSF(ITransformer):
    """The text's projection is standardized, and added with the weight `text_weight`."""

    text_weight: float = 0.1

    text_parameters = ("text_in", "text_out")

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        forecast = self.mix_prior(self.apply_backbone(window, None, train), window)
        if window.text.shape[-1]:
            hidden = nn.relu(Affine(96, name="text_in")(window.text[:, -1]))
            text_forecast = Affine(self.horizon, name="text_out")(
                layers.apply_dropout(self, hidden, 0.3, train)
            )
            forecast += self.text_weight * nn.standardize(text_forecast, epsilon=1e-5)
        return Output(forecast)


MODEL = MMTSF
SETTINGS = {"learning_rate": 1e-4, "text_learning_rate": 1e-2, "epochs": 10, "patience": 5}
