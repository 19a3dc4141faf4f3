"""The layers that GPT-2, BERT and Chronos-2 share, and the structure of a loaded text encoder."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

Hidden = Float[Array, "rows tokens embed"]
SegmentIds = Int[Array, "rows tokens"]
ReadTensor = Callable[[str], np.ndarray]


class Network(NamedTuple):
    """A pretrained transformer, split into stages so that all its blocks share one compilation.

    Attributes:
        tokens: Embedding of each token id. It stays on the host, where only used rows are read.
        positions: Embedding of each position in a text.
        stages: Modules that map `(hidden, segment_ids)` to a hidden state, with their parameters.
    """

    tokens: Float[np.ndarray, "vocabulary embed"]
    positions: Float[np.ndarray, "positions embed"]
    stages: list[tuple[nn.Module, Any]]


class Linear(nn.Module):
    """A dense layer that multiplies in its kernel's precision, and sums in float32.

    Attributes:
        width: The number of output features.
        use_bias: Whether to add a bias.
        transposed: The kernel is outputs by inputs, as PyTorch saves it.
    """

    width: int
    use_bias: bool = True
    transposed: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Returns the affine map of the last axis of `x`."""
        shape = (self.width, x.shape[-1]) if self.transposed else (x.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.normal(0.02), shape)
        product = jnp.einsum(
            "ni,oi->no" if self.transposed else "ni,io->no",
            x.reshape(-1, x.shape[-1]).astype(kernel.dtype),
            kernel,
            preferred_element_type=jnp.float32,
        )
        if self.use_bias:
            product += self.param("bias", nn.initializers.zeros, (self.width,))[None]
        return product.reshape(*x.shape[:-1], self.width)


@functools.partial(jax.jit, static_argnums=1)
def cast_matrices(params: Any, precision: str) -> Any:
    """Returns `params` on the device, with matrices in `precision`. XLA casts faster than NumPy."""
    return jax.tree.map(lambda x: x.astype(precision) if x.ndim == 2 else x, params)


def compute_attention(
    query: Float[Array, "rows queries heads size"],
    key: Float[Array, "rows keys heads size"],
    value: Float[Array, "rows keys heads size"],
    mask: Bool[Array, "rows #queries keys"],
) -> Float[Array, "rows queries heads*size"]:
    """Returns multi-head attention over the keys in `mask`. It does not scale `query`.

    On a CPU, `jax.nn.dot_product_attention` makes an encoder's block 7% to 15% slower on rows of
    256 to 512 tokens, and no faster on shorter ones.
    """
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    scores = jnp.einsum("rhqd,rhkd->rhqk", query, key)
    weights = nn.softmax(jnp.where(mask[:, None], scores, -1e30))
    return jax.lax.collapse(jnp.einsum("rhqk,rhkd->rhqd", weights, value).swapaxes(1, 2), 2)


class SelfAttention(nn.Module):
    """Multi-head attention among the tokens that have the same segment id."""

    head_count: int
    causal: bool

    @nn.compact
    def __call__(self, hidden: Hidden, segment_ids: SegmentIds) -> Hidden:
        """Returns the attention output for `hidden`."""
        rows, tokens, width = hidden.shape
        projected = Linear(3 * width, name="qkv")(hidden).reshape(
            rows, tokens, 3, self.head_count, -1
        )
        query, key, value = jnp.moveaxis(projected, 2, 0)
        mask = segment_ids[:, :, None] == segment_ids[:, None, :]
        if self.causal:
            mask &= jnp.tri(tokens, dtype=bool)[None]
        attended = compute_attention(query * query.shape[-1] ** -0.5, key, value, mask)
        return Linear(width, name="out")(attended)


class Norm(nn.Module):
    """A layer norm with the signature of a stage."""

    epsilon: float

    @nn.compact
    def __call__(self, hidden: Hidden, segment_ids: SegmentIds) -> Hidden:
        """Returns `hidden` with each token normalized."""
        return nn.LayerNorm(self.epsilon, name="norm")(hidden)
