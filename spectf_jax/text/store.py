"""A sharded, memory-mapped store of embeddings.

A shard is `NAME.vectors.npy` and `NAME.index.npy`. Shards never change and the index is written
last, so processes share a store without locks and a killed writer leaves nothing that is read.
"""

import hashlib
import logging
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from spectf_jax.files import replace_atomically, tolerate_cache_errors

_log = logging.getLogger(__name__)
_INDEX_DTYPE = np.dtype([("key", "S32"), ("checksum", "u4"), ("cut", "?")])


class Embeddings(NamedTuple):
    """One vector for each text, and whether the text was truncated at the token limit."""

    vectors: Float[np.ndarray, "texts embed"]
    is_truncated: Bool[np.ndarray, " texts"]


class Store:
    """The embeddings of one encoder, keyed by a hash of the text."""

    def __init__(self, directory: Path, width: int) -> None:
        self._directory = directory
        self._width = width

    def read(self, texts: Sequence[str]) -> tuple[Embeddings, Bool[np.ndarray, " texts"]]:
        """Returns the embeddings of distinct `texts`, and a mask of those that are stored."""
        keys = _hash_texts(texts)
        order = np.argsort(keys)
        sorted_keys = keys[order]
        is_cached = np.zeros(len(texts), bool)
        result = Embeddings(np.zeros((len(texts), self._width), np.float32), is_cached.copy())
        for index_path in sorted(self._directory.glob("*.index.npy")) if texts else []:
            vectors_path = index_path.with_name(index_path.name.replace("index", "vectors"))
            try:
                index = np.load(index_path)
                text_indices = order[np.searchsorted(sorted_keys, index["key"]) % len(keys)]
                rows = np.flatnonzero(
                    (keys[text_indices] == index["key"]) & ~is_cached[text_indices]
                )
                if not rows.size:
                    continue
                vectors = np.load(vectors_path, mmap_mode="r")[rows]
                if _compute_checksums(vectors) != index["checksum"][rows].tolist():
                    raise ValueError("wrong checksum")
            except (ValueError, EOFError, IndexError, FileNotFoundError) as error:
                _log.warning("Rebuilding damaged embeddings in %s (%s).", vectors_path, error)
                index_path.unlink(missing_ok=True)
                vectors_path.unlink(missing_ok=True)
                continue
            result.vectors[text_indices[rows]] = vectors
            result.is_truncated[text_indices[rows]] = index["cut"][rows]
            is_cached[text_indices[rows]] = True
        return result, is_cached

    @tolerate_cache_errors()
    def write(self, texts: Sequence[str], embeddings: Embeddings) -> None:
        """Writes the `embeddings` of `texts` as one shard."""
        columns: list[Any] = [
            _hash_texts(texts),
            _compute_checksums(embeddings.vectors),
            embeddings.is_truncated,
        ]
        index = np.rec.fromarrays(columns, dtype=_INDEX_DTYPE)
        name = uuid.uuid4().hex
        for kind, array in (("vectors", embeddings.vectors), ("index", index)):
            with replace_atomically(self._directory / f"{name}.{kind}.npy") as temporary_path:
                np.save(temporary_path, array)


def _hash_texts(texts: Sequence[str]) -> np.ndarray:
    digests = [hashlib.blake2b(text.encode(), digest_size=16).hexdigest() for text in texts]
    return np.array(digests, _INDEX_DTYPE["key"])


def _compute_checksums(vectors: np.ndarray) -> list[int]:
    return [zlib.crc32(row) for row in vectors]
