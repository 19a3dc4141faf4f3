"""SpecTF: "Spectral Text Fusion", AISTATS 2026, arXiv 2602.01588."""

import flax.linen as nn
from jaxtyping import Array

from spectf_jax.data.windows import Window, WindowShape
from spectf_jax.errors import InputError
from spectf_jax.models import history
from spectf_jax.models.interface import Model, Output
from spectf_jax.models.spectf import fusion, layers

VARIANTS = ("full", "no_product", "no_attention", "real_mlp", "no_text", "no_series")


class SeasonalPriorModel(Model):
    """A model whose forecast is mixed with a seasonal average of the history.

    Attributes:
        prior_weight: The weight of the average in the forecast.
        prior_season: Its season in steps. With 1, it is the mean of the latest values.
        prior_cycles: How many seasons it averages.
    """

    prior_weight: float = 0.0
    prior_season: int = 1
    prior_cycles: int = 1

    @property
    def window_shape(self) -> WindowShape:
        """The window's shape, with a lookback that covers the prior's cycles."""
        lookback = max(self.lookback, self.prior_season * self.prior_cycles)
        return WindowShape(lookback, self.lookback, self.horizon)

    def mix_prior(self, forecast: Array, window: Window) -> Array:
        """Returns the weighted average of `forecast` and the prior."""
        if not self.prior_weight:
            return forecast
        mean = history.compute_masked_mean(*history.get_recent_steps(window, self.lookback))[
            :, None
        ]
        prior = history.compute_seasonal_average(
            window, self.horizon, self.prior_season, self.prior_cycles, mean
        )
        return (1 - self.prior_weight) * forecast + self.prior_weight * prior


class SpecTF(SeasonalPriorModel):
    """The published network. Without text in the window, it is the `no_text` variant.

    Attributes:
        dim: Complex features of each frequency (d).
        text_dim: Hidden width of the text projection (k).
        dropout: Rate on the attention weights.
        input_dropout: Rate on the text embeddings.
        text_dropout: Rate inside the text projection.
        variant: `full`, or one of the ablations in the paper's Table 3.
    """

    dim: int = 16
    text_dim: int = 32
    dropout: float = 0.1
    input_dropout: float = 0.1
    text_dropout: float = 0.2
    variant: str = "full"

    text_parameters = ("text",)

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise InputError(f"The variant {self.variant!r} is not one of {', '.join(VARIANTS)}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast, the attention weights and the spectra before and after fusion."""
        variant = self.variant if window.text.shape[-1] else "no_text"
        separate = self.variant == "real_mlp"
        values, mean, scale = history.standardize_window(
            *history.get_recent_steps(window, self.lookback)
        )
        series = fused = fusion.SeriesEmbedding(self.dim, name="series")(values)
        weights = None
        if variant != "no_text":
            notes = fusion.TextEmbedding(
                self.dim, self.text_dim, self.input_dropout, self.text_dropout, name="text"
            )(window.text, window.calendar, train)
            if variant == "no_series":
                fused = notes
            elif variant == "no_attention":
                fused = series + notes.sum(axis=1, keepdims=True)
            else:
                attention = fusion.FrequencyAttention(self.dropout, separate, name="attention")
                attended, weights = attention(series, notes, train)
                # Equation 10. The residual and the norm are in the authors' code only.
                update = (
                    attended
                    if variant == "no_product"
                    else layers.multiply_complex(series, attended)
                )
                fused = fusion.standardize_spectrum(series + update)
        forecast = fusion.SpectrumForecaster(self.horizon, separate, name="forecaster")(fused)
        return Output(
            self.mix_prior(forecast * scale + mean, window),
            weights,
            layers.from_planes(series),
            layers.from_planes(fused),
        )
