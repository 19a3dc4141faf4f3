"""Transformer layers of the comparison models, initialised as in PyTorch."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from spectf_jax.data.windows import AnyArray, Window
from spectf_jax.models import history
from spectf_jax.models.spectf import layers

Tokens = Float[Array, "batch tokens width"]


class Affine(nn.Module):
    """A dense layer whose weight and bias are uniform in the inverse root of the fan in."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, values: AnyArray) -> Array:
        """Returns the affine map of the last axis of `values`."""
        init = layers.uniform(values.shape[-1])
        flat = jnp.reshape(values, (-1, values.shape[-1]))
        mapped = flat @ self.param("weight", init, (values.shape[-1], self.features))
        if self.use_bias:
            mapped += self.param("bias", init, (self.features,))[None]
        return mapped.reshape(*values.shape[:-1], self.features)


class Attention(nn.Module):
    """Multi-head attention with no mask. `sources` may have a batch of 1, which all share."""

    heads: int
    inner: int
    features: int
    dropout: float

    @nn.compact
    def __call__(self, tokens: Tokens, sources: Tokens, train: bool) -> Tokens:
        """Returns the attention output, with queries from `tokens` and keys from `sources`."""
        query, key, value = (
            Affine(self.inner)(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for x in (tokens, sources, sources)
        )
        weights = nn.softmax(query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5)
        attended = layers.apply_dropout(self, weights, self.dropout, train) @ value
        return Affine(self.features)(attended.swapaxes(1, 2).reshape(*tokens.shape[:2], -1))


class Sublayer(nn.Module):
    """One post-norm sublayer of an encoder."""

    heads: int
    dropout: float

    @nn.compact
    def __call__(self, tokens: Tokens, sources: Tokens | None, train: bool) -> Tokens:
        """Attends to `sources`, or with None applies the feed-forward map."""
        width = tokens.shape[-1]
        if sources is None:
            inner = nn.gelu(Affine(4 * width)(tokens), approximate=False)
            update = Affine(width)(layers.apply_dropout(self, inner, self.dropout, train))
        else:
            update = Attention(self.heads, width, width, self.dropout)(tokens, sources, train)
        return nn.LayerNorm(1e-5)(tokens + layers.apply_dropout(self, update, self.dropout, train))


def standardize_history(window: Window, lookback: int) -> tuple[Array, Array, Array]:
    """Returns the standardised history, its mean and its scale."""
    return history.standardize_window(*history.get_recent_steps(window, lookback))


def tokenize_channels(
    values: Float[Array, "batch steps channels"],
) -> Float[Array, "batch channels steps"]:
    """Standardises each channel over its window, and makes it a token."""
    centered = jnp.swapaxes(values - values.mean(axis=1, keepdims=True), 1, 2)
    return nn.standardize(centered, epsilon=1e-5)
