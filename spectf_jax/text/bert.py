"""BERT (Devlin et al., 2019) as a text encoder. MiniLM has the same architecture."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from spectf_jax.pretrained.blocks import (
    Hidden,
    Linear,
    Network,
    Norm,
    ReadTensor,
    SegmentIds,
    SelfAttention,
)


class Block(nn.Module):
    """One post-norm, bidirectional transformer block."""

    head_count: int
    inner_dim: int
    epsilon: float

    @nn.compact
    def __call__(self, hidden: Hidden, segment_ids: SegmentIds) -> Hidden:
        """Applies attention and the feed-forward map, each followed by a norm."""
        hidden += SelfAttention(self.head_count, causal=False, name="attention")(
            hidden, segment_ids
        )
        hidden = nn.LayerNorm(self.epsilon, name="attention_norm")(hidden)
        inner = nn.gelu(Linear(self.inner_dim, name="up")(hidden), approximate=False)
        hidden += Linear(hidden.shape[-1], name="down")(inner)
        return nn.LayerNorm(self.epsilon, name="feed_norm")(hidden)


WIDTH, DEPTH = "hidden_size", "num_hidden_layers"
VOCABULARY_FILES = ("vocab.txt",)
# The values of settings that config.json omits.
DEFAULTS = {
    WIDTH: 768,
    DEPTH: 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "layer_norm_eps": 1e-12,
}
# Settings that change the result, each with the one value that `Block` computes.
FIXED = {"hidden_act": "gelu", "is_decoder": False, "position_embedding_type": "absolute"}


def load(config: dict[str, Any], read_tensor: ReadTensor, block_count: int) -> Network:
    """Builds the embedding norm and the first `block_count` blocks from a checkpoint."""

    def read_dense(name: str) -> dict[str, Any]:
        return {"kernel": read_tensor(f"{name}.weight").T, "bias": read_tensor(f"{name}.bias")}

    def read_norm(name: str) -> dict[str, Any]:
        return {
            "scale": read_tensor(f"{name}.LayerNorm.weight"),
            "bias": read_tensor(f"{name}.LayerNorm.bias"),
        }

    def read_block(name: str) -> dict[str, Any]:
        projections = [
            read_dense(f"{name}.attention.self.{kind}") for kind in ("query", "key", "value")
        ]
        qkv = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *projections)
        return {
            "attention": {"qkv": qkv, "out": read_dense(f"{name}.attention.output.dense")},
            "attention_norm": read_norm(f"{name}.attention.output"),
            "up": read_dense(f"{name}.intermediate.dense"),
            "down": read_dense(f"{name}.output.dense"),
            "feed_norm": read_norm(f"{name}.output"),
        }

    epsilon = config["layer_norm_eps"]
    block = Block(config["num_attention_heads"], config["intermediate_size"], epsilon)
    stages: list[tuple[nn.Module, Any]] = [
        (Norm(epsilon), {"norm": read_norm("embeddings")}),
        *((block, read_block(f"encoder.layer.{i}")) for i in range(block_count)),
    ]
    # A note is one sentence, so every token has type 0.
    first_type = read_tensor("embeddings.token_type_embeddings.weight")[0]
    positions = read_tensor("embeddings.position_embeddings.weight") + first_type
    return Network(read_tensor("embeddings.word_embeddings.weight"), positions, stages)
