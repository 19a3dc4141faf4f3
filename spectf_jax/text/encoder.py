"""Embeds texts, computing only the embeddings that are not cached."""

import dataclasses
import functools
import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import tqdm
from jaxtyping import Float

from spectf_jax.errors import InputError
from spectf_jax.files import get_cache_directory
from spectf_jax.hosts import SINGLE_HOST, Hosts
from spectf_jax.pretrained.blocks import Hidden, SegmentIds, cast_matrices
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text.loading import get_embedding_width, load_network, load_tokenizer
from spectf_jax.text.packing import PackedBatch, pack_texts
from spectf_jax.text.store import Embeddings, Store
from spectf_jax.threads import map_in_threads

_log = logging.getLogger(__name__)
_PRECISIONS = ("float32", "bfloat16")
_SHARD_TEXTS = 4096
_CPU_BATCH_TOKENS = 512
_ACCELERATOR_BATCH_TOKENS = 16384


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """The settings that determine a text's embedding, which is the mean over its tokens.

    Attributes:
        name: A GPT-2 or BERT model: its name on the Hugging Face Hub, or a directory.
        blocks: How many transformer blocks to run, at most.
        max_tokens: Longer texts are truncated here, or at the model's limit.
        revision: A Hub branch or commit. By default, the pinned files of a default model, and the
            cached or else the newest commit of another.
        precision: Of the weight matrices: `float32`, or the less exact `bfloat16`.
    """

    name: str = "openai-community/gpt2"
    blocks: int = 6
    max_tokens: int = 512
    revision: str | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        if self.blocks < 1 or self.max_tokens < 1:
            raise InputError("An encoder needs at least one block and one token.")
        if self.precision not in _PRECISIONS:
            raise InputError(f"An encoder's precision must be {' or '.join(_PRECISIONS)}.")

    def pin_revision(self) -> "EncoderConfig":
        """Returns a config that names the exact version which this one resolves to now."""
        source = ModelSource.from_name(self.name, self.revision)
        return dataclasses.replace(self, name=source.name, revision=source.revision)


# The default of SpecTF+: as accurate as GPT-2 on real events at a quarter of the work, in 50
# languages.
MULTILINGUAL = EncoderConfig("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")


def embed(
    texts: Sequence[str],
    config: EncoderConfig | None = None,
    *,
    progress: bool = False,
    hosts: Hosts = SINGLE_HOST,
) -> Float[np.ndarray, "texts embed"]:
    """Returns each text's embedding. Weights and tokenizer load only if a text is new.

    The new texts are split over `hosts`, and each host gathers and stores all the embeddings.
    """
    config = config or EncoderConfig()
    source = ModelSource.from_name(config.name, config.revision)
    pinned_config = dataclasses.replace(config, name=source.name, revision=source.revision)
    cache_fields = dataclasses.asdict(pinned_config) | {"pooling": "mean"}
    key = hashlib.sha256(json.dumps(cache_fields).encode()).hexdigest()[:24]
    store = Store(get_cache_directory("embeddings") / key, get_embedding_width(source))

    text_indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    distinct = list(text_indices)
    embeddings, is_cached = store.read(distinct)
    missing = np.flatnonzero(~hosts.gather_arrays(is_cached).all(axis=0))
    if missing.size:
        encoder = Encoder(source, config)
        with tqdm.tqdm(
            total=missing.size, desc="Embedding", unit="text", disable=not progress
        ) as progress_bar:
            for start in range(0, missing.size, _SHARD_TEXTS):
                rows = missing[start : start + _SHARD_TEXTS]
                shard = [distinct[row] for row in rows]
                computed = _embed_across_hosts(encoder, shard, hosts, progress_bar.update)
                store.write(shard, computed)
                embeddings.vectors[rows], embeddings.is_truncated[rows] = computed
    truncated_count = int(embeddings.is_truncated.sum())
    # A single text is the placeholder for steps with no notes.
    log_level = logging.INFO if len(distinct) > 1 else logging.DEBUG
    _log.log(
        logging.WARNING if truncated_count else log_level,
        "Embedded %d of %d distinct texts (others were cached); %d truncated at the token limit.",
        *(missing.size, len(distinct), truncated_count),
    )
    if len(distinct) == len(texts):
        return embeddings.vectors
    return embeddings.vectors[[text_indices[text] for text in texts]]


def _embed_across_hosts(
    encoder: "Encoder", texts: list[str], hosts: Hosts, on_progress: Callable[[int], Any]
) -> Embeddings:
    """Assigns `texts` to `hosts` round-robin, and gathers the embeddings in order."""
    local_texts = [*texts, *[""] * (-len(texts) % hosts.size)][hosts.rank :: hosts.size]
    local_embeddings = encoder(local_texts, lambda count: on_progress(count * hosts.size))
    return Embeddings(
        *(
            np.concatenate(hosts.gather_arrays(x).swapaxes(0, 1))[: len(texts)]
            for x in local_embeddings
        )
    )


class Encoder:
    """A loaded model, replicated over `devices`, by default the local ones."""

    def __init__(
        self,
        source: ModelSource,
        config: EncoderConfig,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        self._devices = devices or jax.local_devices()
        mesh = jax.sharding.Mesh(self._devices, "rows")
        self._row_sharding = jax.NamedSharding(mesh, jax.P("rows"))
        self._tokenizer = load_tokenizer(source)
        self._network = load_network(source, config.blocks)
        stages = self._network.stages
        for index, (module, params) in enumerate(stages):
            cast_params = cast_matrices(params, config.precision)
            stages[index] = module, jax.device_put(cast_params, jax.NamedSharding(mesh, jax.P()))
        self._tokenizer.enable_truncation(min(config.max_tokens, len(self._network.positions)))

    def __call__(self, texts: list[str], on_progress: Callable[[int], Any] = int) -> Embeddings:
        """Embeds `texts`, calling `on_progress` with each batch's size. Empty ones give zeros."""
        encoded = self._tokenizer.encode_batch_fast(texts)
        is_truncated = np.array([bool(encoding.overflowing) for encoding in encoded])
        vectors = np.zeros((len(texts), self._network.tokens.shape[1]), np.float32)
        is_cpu, device_count = self._devices[0].platform == "cpu", len(self._devices)
        tokens = _CPU_BATCH_TOKENS if is_cpu else _ACCELERATOR_BATCH_TOKENS
        batches = pack_texts(
            [encoding.ids for encoding in encoded], batch_tokens=tokens, device_count=device_count
        )
        # Programs that span devices must start in the same order on each.
        thread_count = 2 if device_count == 1 else 1
        for text_indices, batch_vectors in map_in_threads(self._embed_batch, batches, thread_count):
            vectors[text_indices] = batch_vectors
            on_progress(len(text_indices))
        return Embeddings(vectors, is_truncated)

    def _embed_batch(self, batch: PackedBatch) -> tuple[list[int], np.ndarray]:
        inputs = self._network.tokens[batch.tokens] + self._network.positions[batch.positions]
        hidden, segment_ids = jax.device_put((inputs, batch.segment_ids), self._row_sharding)
        for module, params in self._network.stages:
            hidden = _apply_stage(module, params, hidden, segment_ids)
        return batch.text_indices, _average_segments(np.asarray(hidden), batch.segment_ids)


@functools.partial(jax.jit, static_argnums=0)
def _apply_stage(module: nn.Module, params: Any, hidden: Hidden, segment_ids: SegmentIds) -> Any:
    with jax.default_matmul_precision("highest"):
        return module.apply({"params": params}, hidden, segment_ids)


def _average_segments(
    hidden: np.ndarray, segment_ids: np.ndarray
) -> Float[np.ndarray, "texts embed"]:
    """Returns the mean of `hidden` over each segment. Segments are contiguous and sorted."""
    is_token = segment_ids >= 0
    _, starts, counts = np.unique(segment_ids[is_token], return_index=True, return_counts=True)
    return np.add.reduceat(hidden[is_token], starts) / counts[:, None]
