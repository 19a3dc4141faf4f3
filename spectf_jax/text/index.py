"""An index of a model's training texts, for measuring how similar a new text is to each."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from spectf_jax.text import ngrams
from spectf_jax.text.ngrams import EXTRACTORS
from spectf_jax.text.redacted import RedactedText
from spectf_jax.text.status import Status, classify_texts, compare_statuses

_CHUNK_SIZE = 2048
_MIN_IDENTICAL_COSINE = 0.9999
_Hashes = dict[str, "scipy.sparse.csr_array"]


@dataclasses.dataclass(frozen=True)
class TextMatchConfig:
    """When a new text matches a training text, and when it is a paraphrase of one."""

    # A match needs the maximum similarity or, if lower, a fraction of a low quantile of the
    # similarities between each training text and its nearest neighbor.
    max_threshold: float = 0.4
    threshold_quantile: float = 0.02
    threshold_fraction: float = 0.8
    is_semantic: bool = True  # Whether statuses and paraphrases are detected.
    min_paraphrase_score: float = 0.5
    min_site_closure_score: float = 0.2  # Between two texts that each close a whole site.
    baseline_rank: int = 16  # Of the neighbor that is taken to be unrelated to a text.
    overlap_penalty: float = 0.5  # Times the lexical similarity, which inflates the embeddings'.
    min_containment: float = 0.9  # Of a training text's words, in a text that adds a detail.
    max_unique_references: int = 32  # Among more texts, only recurring ones have paraphrases.


class EmbeddedTexts(NamedTuple):
    """Texts, their embeddings, which may have width 0, and the embedding of an empty note."""

    strings: Sequence[str]
    embeddings: Float[np.ndarray, "texts embed"]
    empty_embedding: Float[np.ndarray, " embed"]

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> "EmbeddedTexts":
        """Returns `strings` with embeddings of width 0."""
        return cls(strings, np.zeros((len(strings), 0), np.float32), np.zeros(0, np.float32))

    def select_texts(self, indices: Int[np.ndarray, " selected"]) -> "EmbeddedTexts":
        """Returns the texts at `indices`."""
        strings = [self.strings[index] for index in indices]
        return EmbeddedTexts(strings, self.embeddings[indices], self.empty_embedding)


class Similarities(NamedTuple):
    """Cosine similarities between texts and reference texts, and whether their statuses agree."""

    char_ngrams: Float[np.ndarray, "texts references"]
    word_ngrams: Float[np.ndarray, "texts references"]
    embedding: Float[np.ndarray, "texts references"]
    has_same_status: Bool[np.ndarray, "texts references"]

    @property
    def combined(self) -> Float[np.ndarray, "texts references"]:
        """The mean of the lexical and the semantic similarity."""
        return (self.lexical + self.embedding.clip(min=0)) / 2

    @property
    def lexical(self) -> Float[np.ndarray, "texts references"]:
        """The higher of the two n-gram similarities."""
        return np.maximum(self.char_ngrams, self.word_ngrams)


class TextVectors(NamedTuple):
    """Texts as unit vectors, and their statuses."""

    char_ngrams: "scipy.sparse.csr_array"
    word_ngrams: "scipy.sparse.csr_array"
    embedding: Float[np.ndarray, "texts width"]
    statuses: Int[np.ndarray, " texts"]

    def compare_texts(self, indices: np.ndarray, reference_indices: np.ndarray) -> Similarities:
        """Returns the similarities of the texts at `indices` to those at `reference_indices`."""
        chars, words, embedding = (x[indices] @ x[reference_indices].T for x in self[:3])
        chars, words = chars.toarray(), words.toarray()
        mask = compare_statuses(self.statuses[indices], self.statuses[reference_indices])
        return Similarities(chars, words, embedding if self.embedding.size else chars, mask)


class TextIndex:
    """Hashed n-grams, embeddings and statuses of the training texts. The strings are not stored."""

    def __init__(self, arrays: Mapping[str, Any], config: TextMatchConfig) -> None:
        self.arrays, self._config = arrays, config

    @classmethod
    def from_texts(
        cls, texts: EmbeddedTexts, counts: Int[np.ndarray, " texts"], config: TextMatchConfig
    ) -> tuple[Self, Similarities]:
        """Returns the index of `texts`, which occurred `counts` times, and their similarities."""
        arrays: dict[str, Any] = {}
        hashes = _hash_texts(texts)
        for name, matrix in hashes.items():
            arrays |= {name: np.int32(matrix.indices), f"{name}_indptr": np.int32(matrix.indptr)}
        # With the empty note, even a single text has a direction from the center.
        embeddings = np.vstack([texts.embeddings, texts.empty_embedding])
        std = embeddings.std(axis=0)
        arrays["center"] = embeddings.mean(axis=0)
        arrays["scale"] = std + 0.1 * np.median([*std, 0]) + np.float32(1e-12)
        index = cls(arrays, config)
        arrays["statuses"] = np.int8(index._classify_texts(texts))
        arrays["counts"] = np.asarray(counts, np.int32)
        arrays["norms"] = np.linalg.norm(index._standardize_embeddings(texts), axis=1)
        arrays["embeddings"] = index._normalize_embeddings(texts).astype(np.float16)
        similarities = index._compare_with_index(hashes, texts)
        off_diagonal = similarities.combined - 2 * np.eye(len(counts), dtype=np.float32)
        nearest = np.where(counts > 1, 1, off_diagonal.max(axis=1).clip(min=0))
        quantile = np.quantile(nearest.repeat(counts), config.threshold_quantile)
        threshold = min(config.max_threshold, config.threshold_fraction * quantile)
        arrays["similarity_threshold"] = np.array(threshold, np.float32)
        return index, similarities

    def compute_similarities(self, texts: EmbeddedTexts) -> Similarities:
        """Compares `texts` with the index. Without embeddings, character n-grams replace them."""
        return self._compare_with_index(_hash_texts(texts), texts)

    def resolve_paraphrases(self, texts: EmbeddedTexts) -> tuple[Similarities, np.ndarray]:
        """Compares `texts` with the index, after replacing each paraphrase by its training text.

        Returns:
            The similarities, and `texts.embeddings` with the same replacements.
        """
        hashes = _hash_texts(texts)
        similarities = self._compare_with_index(hashes, texts)
        if not (self._config.is_semantic and self.arrays["center"].size):
            return similarities, texts.embeddings
        rows, references = self._find_paraphrases(texts, hashes, similarities)
        for name, index in self._tfidf_indexes.items():
            cosines = index.compute_cosines(self._hashes[name][references])
            getattr(similarities, name)[rows] = cosines
        similarities.embedding[rows] = self._embeddings[references] @ self._embeddings.T
        embeddings = texts.embeddings.copy()
        embeddings[rows] = self._raw_embeddings[references]
        return similarities, embeddings

    def vectorize_texts(self, texts: EmbeddedTexts) -> TextVectors:
        """Returns `texts` with the index's IDF weights and its standardization of embeddings."""
        hashes, statuses = _hash_texts(texts), self._classify_texts(texts)
        chars, words = (self._tfidf_indexes[x].vectorize_texts(hashes[x]) for x in EXTRACTORS)
        # Products are much faster without the unused buckets.
        chars, words = (x[:, np.unique(x.indices)] for x in (chars, words))
        if not self.arrays["center"].size:
            return TextVectors(chars, words, texts.embeddings[:, :0], statuses)
        return TextVectors(chars, words, self._normalize_embeddings(texts), statuses)

    def find_matches(self, similarities: Similarities) -> Bool[np.ndarray, "texts references"]:
        """Returns the pairs with the same status whose similarity reaches the threshold."""
        is_similar = similarities.combined >= self.arrays["similarity_threshold"]
        return is_similar & similarities.has_same_status

    def find_in_distribution(self, texts: EmbeddedTexts) -> tuple[np.ndarray, np.ndarray]:
        """Returns which `texts` match a training text, and `resolve_paraphrases`' embeddings."""
        masks, embeddings, count = [], [], len(texts.strings)
        for chunk in np.array_split(np.arange(count), count // _CHUNK_SIZE + 1):
            similarities, chunk_embeddings = self.resolve_paraphrases(texts.select_texts(chunk))
            masks.append(self.find_matches(similarities).any(axis=1))
            embeddings.append(chunk_embeddings)
        return np.hstack(masks), np.vstack(embeddings)

    def _compare_with_index(self, hashes: _Hashes, texts: EmbeddedTexts) -> Similarities:
        chars, words = (self._tfidf_indexes[x].compute_cosines(hashes[x]) for x in EXTRACTORS)
        mask = np.ones(chars.shape, bool)
        if self._config.is_semantic:
            mask = compare_statuses(self._classify_texts(texts), self.arrays["statuses"])
        if not self.arrays["center"].size:
            return Similarities(chars, words, chars, mask)
        embedding = self._normalize_embeddings(texts) @ self._embeddings.T
        return Similarities(chars, words, embedding, mask)

    def _find_paraphrases(
        self, texts: EmbeddedTexts, hashes: _Hashes, similarities: Similarities
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of the paraphrases among `texts`, and their training texts'."""
        config, counts, lexical = self._config, self.arrays["counts"], similarities.lexical
        queries, references, empty = map(
            _normalize_vectors, (texts.embeddings, self._raw_embeddings, texts.empty_embedding)
        )
        # The score is 0 at the cosine of an unrelated text: the empty note or a distant neighbor.
        cosines, baseline, rank = queries @ references.T, references @ empty, config.baseline_rank
        if len(references) > rank:
            baseline = np.maximum(baseline, np.partition(cosines, -rank)[:, -rank, None])
        scores = (cosines - baseline) / (1 - baseline).clip(min=1e-6)
        is_site = (self._classify_texts(texts)[:, None] & self.arrays["statuses"] & Status.SITE) > 0
        containment = self._tfidf_indexes["word_ngrams"].compute_containment(hashes["word_ngrams"])
        penalty = config.overlap_penalty * lexical * (containment < config.min_containment)
        mask = (scores - penalty >= config.min_paraphrase_score) | (
            is_site & (scores >= config.min_site_closure_score)
        )
        # A kernel generalizes better than one occurrence, and many texts resemble any by chance.
        is_unmatched = ~self.find_matches(similarities).any(axis=1, keepdims=True)
        mask &= (counts > 1) | (is_unmatched & (len(counts) <= config.max_unique_references))
        mask &= similarities.has_same_status
        is_new = similarities.word_ngrams.max(axis=1) < _MIN_IDENTICAL_COSINE
        rows = np.flatnonzero(mask.any(axis=1) & is_new)
        return rows, np.where(mask[rows], scores[rows], -np.inf).argmax(axis=1)

    @functools.cached_property
    def _hashes(self) -> _Hashes:
        arrays = self.arrays
        return {
            x: ngrams.build_indicator_matrix(arrays[x], arrays[f"{x}_indptr"]) for x in EXTRACTORS
        }

    @functools.cached_property
    def _tfidf_indexes(self) -> dict[str, ngrams.TfidfIndex]:
        return {name: ngrams.TfidfIndex(matrix) for name, matrix in self._hashes.items()}

    @functools.cached_property
    def _embeddings(self) -> np.ndarray:
        return self.arrays["embeddings"].astype(np.float32)

    @functools.cached_property
    def _raw_embeddings(self) -> np.ndarray:
        standardized = self._embeddings * self.arrays["norms"][:, None]
        return standardized * self.arrays["scale"] + self.arrays["center"]

    def _classify_texts(self, texts: EmbeddedTexts) -> np.ndarray:
        strings = texts.strings
        return classify_texts(strings) if self._config.is_semantic else np.zeros(len(strings), int)

    def _standardize_embeddings(self, texts: EmbeddedTexts) -> np.ndarray:
        return (texts.embeddings - self.arrays["center"]) / self.arrays["scale"]

    def _normalize_embeddings(self, texts: EmbeddedTexts) -> np.ndarray:
        return _normalize_vectors(self._standardize_embeddings(texts))


def _hash_texts(texts: EmbeddedTexts) -> _Hashes:
    return {
        name: ngrams.stack_buckets(
            [
                x.features[name] if isinstance(x, RedactedText) else ngrams.hash_strings(extract(x))
                for x in texts.strings
            ]
        )
        for name, extract in EXTRACTORS.items()
    }


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
