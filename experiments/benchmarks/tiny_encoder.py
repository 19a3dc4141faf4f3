"""GPT-2 and BERT checkpoints with random weights, for tests and benchmarks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tokenizers

from experiments.synthetic import Family, generate

_TINY_VOCABULARY_SIZE = 600
_TINY_WEIGHT_STD = 0.05
_WEIGHT_STD = 0.02


def write_tiny_gpt2(directory: Path, width: int = 32) -> Path:
    """Writes a model of two blocks, whose vocabulary suits the synthetic notes."""
    size = write_tokenizer(directory, list_synthetic_texts(), _TINY_VOCABULARY_SIZE)
    sizes = {"n_embd": width, "n_head": 2, "n_layer": 2, "vocab_size": size, "n_positions": 128}
    return write_random_gpt2(directory, sizes, _TINY_WEIGHT_STD)


def list_synthetic_texts() -> list[str]:
    """Returns synthetic notes of every theme."""
    return [text for theme in range(3) for text in generate(Family(500, theme=theme), 0)[1]["text"]]


def write_tokenizer(directory: Path, corpus: Sequence[str], max_size: int) -> int:
    """Trains a byte-level BPE tokenizer on `corpus`, and returns its vocabulary size."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        corpus, max_size, show_progress=False, special_tokens=["<|endoftext|>"]
    )
    tokenizer.save(str(directory / "tokenizer.json"))
    return tokenizer.get_vocab_size()


def write_random_gpt2(
    directory: Path, sizes: dict[str, int], weight_std: float = _WEIGHT_STD
) -> Path:
    """Writes the config and weights of a GPT-2. `sizes` has the keys of its `config.json`."""
    width, blocks, rng = sizes["n_embd"], range(sizes["n_layer"]), np.random.default_rng(0)
    weights = {
        "wte.weight": rng.normal(size=(sizes["vocab_size"], width)),
        "wpe.weight": rng.normal(0, 0.1, (sizes["n_positions"], width)),
    }
    layer_shapes = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for name in ["ln_f", *(f"h.{block}.ln_{n}" for block in blocks for n in (1, 2))]:
        weights |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    for block in blocks:
        for name, (rows, columns) in layer_shapes.items():
            shape = (rows * width, columns * width)
            weights[f"h.{block}.{name}.weight"] = rng.normal(0, weight_std, shape)
            weights[f"h.{block}.{name}.bias"] = np.zeros(columns * width)
    config = {"model_type": "gpt2", **sizes, "bos_token_id": 0, "eos_token_id": 0}
    return _write_checkpoint(directory, config, weights)


def write_random_bert(directory: Path, sizes: dict[str, int]) -> Path:
    """Writes the config and weights of a BERT. `sizes` has the keys of its `config.json`."""
    width, inner, rng = sizes["hidden_size"], sizes["intermediate_size"], np.random.default_rng(0)
    tables = {
        "word": sizes["vocab_size"],
        "position": sizes["max_position_embeddings"],
        "token_type": 2,
    }
    weights = {
        f"embeddings.{name}_embeddings.weight": rng.normal(0, _WEIGHT_STD, (row_count, width))
        for name, row_count in tables.items()
    }
    shapes = {f"attention.self.{name}": (width, width) for name in ("query", "key", "value")}
    shapes["attention.output.dense"] = (width, width)
    shapes |= {"intermediate.dense": (inner, width), "output.dense": (width, inner)}
    norms = ["embeddings"]
    for block in range(sizes["num_hidden_layers"]):
        prefix = f"encoder.layer.{block}"
        norms += [f"{prefix}.attention.output", f"{prefix}.output"]
        for name, shape in shapes.items():
            weights[f"{prefix}.{name}.weight"] = rng.normal(0, _WEIGHT_STD, shape)
            weights[f"{prefix}.{name}.bias"] = np.zeros(shape[0])
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = np.ones(width)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(width)
    return _write_checkpoint(directory, {"model_type": "bert", **sizes}, weights)


def _write_checkpoint(directory: Path, config: dict[str, Any], weights: dict[str, Any]) -> Path:
    (directory / "config.json").write_text(json.dumps(config))
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    safetensors.numpy.save_file(weights, directory / "model.safetensors")
    return directory
