"""Loads a text encoder's tokenizer and network, and rejects unsupported configurations."""

import os
import re
from types import ModuleType
from typing import Any

import tokenizers

from spectf_jax.errors import InputError
from spectf_jax.pretrained.blocks import Network
from spectf_jax.pretrained.hub import ModelSource, translate_parse_errors
from spectf_jax.text import bert, gpt2

_ARCHITECTURES = {"gpt2": gpt2, "bert": bert}
_TOKENIZER = "tokenizer.json"


def get_embedding_width(source: ModelSource) -> int:
    """Returns the size of an embedding, without loading any weights."""
    architecture, config = _read_architecture(source)
    return config[architecture.WIDTH]


def load_network(source: ModelSource, blocks: int) -> Network:
    """Loads at most `blocks` blocks. The other blocks' weights are not read."""
    architecture, config = _read_architecture(source)
    read_tensor = source.open_tensors(_normalize_tensor_name)
    return architecture.load(config, read_tensor, min(blocks, config[architecture.DEPTH]))


def load_tokenizer(source: ModelSource) -> tokenizers.Tokenizer:
    """Loads a tokenizer that neither pads nor truncates. No code from `source` is run."""
    if path := source.fetch_file(_TOKENIZER):
        with translate_parse_errors(path):
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
    else:
        tokenizer = _build_tokenizer(source)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _build_tokenizer(source: ModelSource) -> tokenizers.Tokenizer:
    """Builds the tokenizer of a model that was saved without `tokenizer.json`."""
    files = _read_architecture(source)[0].VOCABULARY_FILES
    if not all(source.fetch_file(name) for name in files):
        raise InputError(
            f"The encoder {source.name} has no tokenizer: it needs {_TOKENIZER}, or "
            f"{' and '.join(files)}. Save the tokenizer into the model's directory too."
        )
    source.fetch_file("tokenizer_config.json")
    # Without this, the import logs that PyTorch is missing.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    with translate_parse_errors(source.directory / files[0]):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source.directory, trust_remote_code=False
        )
    return tokenizer.backend_tokenizer


def _read_architecture(source: ModelSource) -> tuple[ModuleType, dict[str, Any]]:
    """Returns the module that builds this model, and its config with the defaults filled in."""
    config = source.read_config()
    if config.get("model_type") not in _ARCHITECTURES:
        raise InputError(
            f"The encoder {source.name} is of type {config.get('model_type')!r}; "
            f"the supported types are {', '.join(_ARCHITECTURES)}."
        )
    architecture = _ARCHITECTURES[config["model_type"]]
    for setting, supported in architecture.FIXED.items():
        if config.get(setting, supported) != supported:
            raise InputError(
                f"The encoder {source.name} has {setting} = {config[setting]!r} in its "
                f"config.json; only {supported!r} is supported."
            )
    return architecture, architecture.DEFAULTS | config


def _normalize_tensor_name(key: str) -> str:
    """Removes the prefix of task heads' checkpoints, and BERT's old names for norm weights."""
    key = re.sub(r"^(transformer|bert)\.", "", key)
    return key.replace(".gamma", ".weight").replace(".beta", ".bias")
