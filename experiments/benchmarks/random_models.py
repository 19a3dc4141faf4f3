"""Replaces the default pretrained models with random ones, for a machine with no network."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

from huggingface_hub import constants

from experiments.benchmarks import tiny_backbone, tiny_encoder
from experiments.configs import energy
from experiments.data import datasets
from spectf_jax import Chronos2, EncoderConfig
from spectf_jax.data.step_text import list_texts
from spectf_jax.pretrained import chronos, pins
from spectf_jax.text.encoder import MULTILINGUAL

_GPT2_SIZES = {"n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": 1024, "vocab_size": 50257}
_MINILM_SIZES = {
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "max_position_embeddings": 512,
    "vocab_size": 250037,
}
_TINY_GPT2_SIZES = _GPT2_SIZES | {"n_embd": 24}
_TINY_MINILM_SIZES = _MINILM_SIZES | {"hidden_size": 24, "intermediate_size": 48}
_TINY_CHRONOS = Chronos2(width=16, inner=32, heads=2, head_size=8, blocks=2)


def read_energy_texts() -> list[str]:
    """Returns Energy's texts if `SPECTF_DATA_DIR` has its file, and otherwise an empty list."""
    config, directory = energy.get_config(), os.environ.get("SPECTF_DATA_DIR")
    if not directory or not (Path(directory).expanduser() / config.data.series).is_file():
        return []
    return list_texts(datasets.load(config, embedded=False).panel)


@contextlib.contextmanager
def use_random_models(texts: Sequence[str] = (), *, tiny: bool = False) -> Iterator[None]:
    """Points this process and its children at an offline Hub cache that holds random models.

    The Hub cache and the embedding cache are temporary, so no later run reads random values.

    Args:
        texts: Added to the synthetic notes on which the tokenizers are trained.
        tiny: Whether to use narrow networks in place of the published sizes.
    """
    with tempfile.TemporaryDirectory() as directory:
        hub_cache = Path(directory) / "hub"
        _write_models(hub_cache, [*tiny_encoder.list_synthetic_texts(), *texts], tiny)
        variables = {
            "HF_HUB_CACHE": str(hub_cache),
            "HF_HUB_OFFLINE": "1",
            "SPECTF_CACHE_DIR": directory,
        }
        # huggingface_hub has already read its environment variables into `constants`.
        with (
            mock.patch.dict(os.environ, variables),
            mock.patch.multiple(constants, HF_HUB_CACHE=str(hub_cache), HF_HUB_OFFLINE=True),
        ):
            yield


def _write_models(hub_cache: Path, corpus: list[str], tiny: bool) -> None:
    snapshot = _create_snapshot(hub_cache, chronos.NAME)
    network = _TINY_CHRONOS if tiny else Chronos2()
    tiny_backbone.write_random_chronos(snapshot, network, calibrated=True)

    gpt2, minilm = (
        _create_snapshot(hub_cache, config.name) for config in (EncoderConfig(), MULTILINGUAL)
    )
    tiny_encoder.write_random_gpt2(gpt2, _TINY_GPT2_SIZES if tiny else _GPT2_SIZES)
    tiny_encoder.write_random_bert(minilm, _TINY_MINILM_SIZES if tiny else _MINILM_SIZES)
    for snapshot in (gpt2, minilm):
        tiny_encoder.write_tokenizer(snapshot, corpus, _GPT2_SIZES["vocab_size"])

    # A default model's file is identified by its blob's name, so the random file takes that name.
    for name, pin in pins.PINS.items():
        snapshot = pins.get_snapshots_directory(hub_cache, name) / pin.revision
        for file_name, checksum in pin.checksums.items():
            (snapshot / file_name).symlink_to((snapshot / file_name).rename(snapshot / checksum))


def _create_snapshot(hub_cache: Path, name: str) -> Path:
    """Returns an empty snapshot directory to which `main` resolves."""
    snapshot = pins.get_snapshots_directory(hub_cache, name) / pins.PINS[name].revision
    snapshot.mkdir(parents=True)
    repository = snapshot.parents[1]
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    return snapshot
