"""Chronos-2 checkpoints with random weights, for tests and benchmarks."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
import scipy.special

from spectf_jax import Chronos2

_TINY_FUTURE_PATCHES = 2  # So that a short horizon already takes several passes.
_CALIBRATED_OUTPUT_SCALE = 0.1


def write_tiny_chronos(directory: Path, width: int = 16, seed: int = 0) -> Path:
    """Writes a model of two blocks, in the layout of the published one."""
    network = Chronos2(
        width=width,
        inner=2 * width,
        heads=2,
        head_size=width // 2,
        blocks=2,
        longest_future=_TINY_FUTURE_PATCHES * Chronos2.patch,
    )
    return write_random_chronos(directory, network, seed)


def write_random_chronos(
    directory: Path, network: Chronos2, seed: int = 0, *, calibrated: bool = False
) -> Path:
    """Writes a checkpoint of the size of `network`, which chronos-forecasting also loads.

    With `calibrated`, the forecast is close to a normal distribution with the context's mean and
    standard deviation, so an ensemble that is fitted to white noise selects this base model.
    """
    width, inner, rng = network.width, network.inner, np.random.default_rng(seed)
    config = {
        "model_type": "t5",
        "vocab_size": 2,
        "reg_token_id": 1,
        "feed_forward_proj": "relu",
        "architectures": ["Chronos2Model"],
        "dense_act_fn": "relu",
        "d_model": width,
        "d_ff": inner,
        "d_kv": network.head_size,
        "num_heads": network.heads,
        "num_layers": network.blocks,
        "layer_norm_epsilon": network.epsilon,
        "rope_theta": network.rotary_base,
        "chronos_config": {
            "context_length": network.longest_past,
            "input_patch_size": network.patch,
            "input_patch_stride": network.patch,
            "output_patch_size": network.patch,
            "max_output_patches": network.longest_future // network.patch,
            "quantiles": network.levels,
            "use_arcsinh": True,
            "use_reg_token": True,
        },
    }
    (directory / "config.json").write_text(json.dumps(config))

    def sample_matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, 0.5 / np.sqrt(columns), (rows, columns))

    weights = {
        "shared.weight": sample_matrix(2, width),
        "encoder.final_layer_norm.weight": np.ones(width),
    }
    embedding_sizes = {
        "input": (3 * network.patch, width),
        "output": (width, len(network.levels) * network.patch),
    }
    for prefix, (input_size, output_size) in embedding_sizes.items():
        shapes = {
            "hidden": (inner, input_size),
            "output": (output_size, inner),
            "residual": (output_size, input_size),
        }
        for layer, shape in shapes.items():
            name = f"{prefix}_patch_embedding.{layer}_layer"
            weights |= {f"{name}.weight": sample_matrix(*shape), f"{name}.bias": np.zeros(shape[0])}
    for block in range(network.blocks):
        block_weights = {
            f"{n}.self_attention.{x}": sample_matrix(width, width) for n in (0, 1) for x in "qkvo"
        }
        block_weights |= {f"{n}.layer_norm": np.ones(width) for n in range(3)}
        block_weights |= {
            "2.mlp.wi": sample_matrix(inner, width),
            "2.mlp.wo": sample_matrix(width, inner),
        }
        weights |= {
            f"encoder.block.{block}.layer.{name}.weight": x for name, x in block_weights.items()
        }
    if calibrated:
        head = "output_patch_embedding"
        for layer in ("output", "residual"):
            weights[f"{head}.{layer}_layer.weight"] *= _CALIBRATED_OUTPUT_SCALE
        normal_quantiles = scipy.special.ndtri(network.levels)
        weights[f"{head}.output_layer.bias"] = np.arcsinh(normal_quantiles).repeat(network.patch)
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    safetensors.numpy.save_file(weights, directory / "model.safetensors")
    return directory
