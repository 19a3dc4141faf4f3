"""GPT-2 (Radford et al., 2019) as a text encoder."""

from typing import Any

import flax.linen as nn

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
    """One pre-norm, causal transformer block."""

    head_count: int
    inner_dim: int
    epsilon: float

    @nn.compact
    def __call__(self, hidden: Hidden, segment_ids: SegmentIds) -> Hidden:
        """Applies attention and the feed-forward map, each around a residual."""
        normed = nn.LayerNorm(self.epsilon, name="attention_norm")(hidden)
        hidden += SelfAttention(self.head_count, causal=True, name="attention")(normed, segment_ids)
        normed = nn.LayerNorm(self.epsilon, name="feed_norm")(hidden)
        inner = nn.gelu(Linear(self.inner_dim, name="up")(normed), approximate=True)
        return hidden + Linear(hidden.shape[-1], name="down")(inner)


WIDTH, DEPTH = "n_embd", "n_layer"
VOCABULARY_FILES = ("vocab.json", "merges.txt")
# The values of settings that config.json omits.
DEFAULTS = {WIDTH: 768, DEPTH: 12, "n_head": 12, "n_inner": None, "layer_norm_epsilon": 1e-5}
# Settings that change the result, each with the one value that `Block` computes.
FIXED = {
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


def load(config: dict[str, Any], read_tensor: ReadTensor, block_count: int) -> Network:
    """Builds the first `block_count` blocks and the final norm from a Hugging Face checkpoint."""

    def read_layer(name: str, weight: str = "kernel") -> dict[str, Any]:
        return {weight: read_tensor(f"{name}.weight"), "bias": read_tensor(f"{name}.bias")}

    def read_block(name: str) -> dict[str, Any]:
        return {
            "attention_norm": read_layer(f"{name}.ln_1", "scale"),
            "attention": {
                "qkv": read_layer(f"{name}.attn.c_attn"),
                "out": read_layer(f"{name}.attn.c_proj"),
            },
            "feed_norm": read_layer(f"{name}.ln_2", "scale"),
            "up": read_layer(f"{name}.mlp.c_fc"),
            "down": read_layer(f"{name}.mlp.c_proj"),
        }

    epsilon = config["layer_norm_epsilon"]
    block = Block(config["n_head"], config["n_inner"] or 4 * config[WIDTH], epsilon)
    stages: list[tuple[nn.Module, Any]] = [
        (block, read_block(f"h.{i}")) for i in range(block_count)
    ]
    stages.append((Norm(epsilon), {"norm": read_layer("ln_f", "scale")}))
    return Network(read_tensor("wte.weight"), read_tensor("wpe.weight"), stages)
