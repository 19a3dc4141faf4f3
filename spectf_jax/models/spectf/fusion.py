"""The stages of spectral text fusion. Complex activations are planes, as in `layers`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.data.windows import AnyArray
from spectf_jax.models.spectf import layers
from spectf_jax.models.spectf.layers import FreqMLP

Spectrum = Float[Array, "batch freq planes"]
NoteFeatures = Float[Array, "batch steps planes"]


class SeriesEmbedding(nn.Module):
    """Embeds each frequency of the history, and adds a position encoding (equation 5)."""

    dim: int

    @nn.compact
    def __call__(self, values: Float[AnyArray, "batch steps"]) -> Spectrum:
        """Returns the embedded spectrum of the normalized `values`."""
        weight = self.param("weight", layers.normal(0.1), (1, self.dim), jnp.complex64)
        embedded = layers.to_planes(layers.rfft(jnp.asarray(values))[..., None] * weight[None])
        return layers.soft_threshold(
            embedded
            + np.tile(layers.build_position_encoding(embedded.shape[1], self.dim), (1, 1, 2))
        )


class TextEmbedding(nn.Module):
    """Adds the calendar to each step's embedding and projects it to complex numbers (equation 7).

    The input dropout shares one mask over the batch. It can then act on the weight, and the
    calendar can be folded through that weight, so nothing as large as the input is written.
    """

    dim: int
    hidden: int
    input_dropout: float
    hidden_dropout: float

    @nn.compact
    def __call__(
        self,
        text: Float[AnyArray, "batch steps embed"],
        calendar: Float[AnyArray, "batch steps 4"],
        train: bool,
    ) -> NoteFeatures:
        """Returns each step's complex features, from its `text` and `calendar`."""
        *leading, embed = text.shape
        calendar_weight = self.param("calendar_weight", layers.uniform(4), (4, embed))
        weight = self.param("weight", layers.uniform(embed), (embed, self.hidden))
        bias = self.param("bias", layers.uniform(embed), (self.hidden,))
        complex_weight = self.param(
            "complex_weight", layers.normal(1), (self.hidden, self.dim), jnp.complex64
        )
        weight = weight * layers.apply_dropout(
            self, jnp.ones((embed, 1)), self.input_dropout, train
        )
        if train:
            # Held transposed, the weight's gradient needs no transpose of the large input.
            transposed = jax.lax.optimization_barrier(weight.T)
            hidden = jnp.einsum("ne,ke->nk", text.reshape(-1, embed), transposed)
        else:
            hidden = jnp.matmul(text.reshape(-1, embed), weight)
        hidden += calendar.reshape(-1, 4) @ (calendar_weight @ weight)
        hidden = layers.apply_dropout(
            self, nn.relu(hidden + bias[None]), self.hidden_dropout, train
        )
        return layers.soft_threshold(hidden @ layers.to_planes(complex_weight)).reshape(
            *leading, 2 * self.dim
        )


class FrequencyAttention(nn.Module):
    """Cross-attention from the frequencies to the notes (equations 8 and 9)."""

    dropout: float
    separate: bool = False

    @nn.compact
    def __call__(
        self,
        series: Spectrum,
        notes: NoteFeatures,
        train: bool,
        note_mask: Bool[AnyArray, "batch steps"] | None = None,
    ) -> tuple[Spectrum, Float[Array, "batch freq steps"]]:
        """Returns each frequency's output and weights. An all-false `note_mask` gives zeros."""
        dim = series.shape[-1] // 2
        query = FreqMLP(dim, separate=self.separate, name="query")(series)
        key = FreqMLP(dim, separate=self.separate, name="key")(notes)
        value = FreqMLP(dim, separate=self.separate, name="value")(notes)
        # Q K^T with no conjugate, as one real product: its real parts, then its imaginary parts.
        real, imag = jnp.split(query, 2, axis=-1)
        query = jnp.block([[real, -imag], [imag, real]])
        power = sum(jnp.split(jnp.einsum("bfd,bsd->bfs", query, key) ** 2, 2, axis=1))
        scores = jnp.sqrt((power + 1e-20) / dim)
        weights = nn.softmax(scores, where=None if note_mask is None else note_mask[:, None])
        return layers.apply_dropout(self, weights, self.dropout, train) @ value, weights


class SpectrumForecaster(nn.Module):
    """Maps the history's frequencies to the horizon's, and inverts the FFT (equation 6)."""

    horizon: int
    separate: bool = False

    @nn.compact
    def __call__(self, fused: Spectrum) -> Float[Array, "batch horizon"]:
        """Returns the forecast on the normalized scale."""
        mixed = FreqMLP(self.horizon // 2 + 1, separate=self.separate, name="mix")(
            _transpose_planes(fused)
        )
        projection = FreqMLP(1, False, layers.normal(0.1), self.separate, name="projection")
        return layers.irfft(
            layers.from_planes(projection(_transpose_planes(mixed)))[..., 0], self.horizon
        )


def standardize_spectrum(fused: Spectrum) -> Spectrum:
    """Standardizes the real and the imaginary part of each window, with no parameters."""
    planes = fused.reshape(*fused.shape[:2], 2, fused.shape[2] // 2)
    return nn.standardize(planes, axis=(1, 3), epsilon=1e-5).reshape(fused.shape)


def _transpose_planes(
    planes: Float[Array, "batch rows planes"],
) -> Float[Array, "batch planes//2 2*rows"]:
    """Transposes each window's complex matrix."""
    batch, rows, width = planes.shape
    return (
        planes.reshape(batch, rows, 2, width // 2)
        .transpose(0, 3, 2, 1)
        .reshape(batch, width // 2, 2 * rows)
    )
