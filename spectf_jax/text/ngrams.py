"""Hashed character and word n-grams, and their TF-IDF vectors."""

import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import scipy

BUCKET_COUNT = 2**20
_TITLE_LENGTH = 80
_MAX_TEXT_LENGTH = 4000
_CHAR_ORDERS = (3, 4, 5)
_STEM = r"(\w{4,6})\w*"  # Up to six letters of a word that has at least four.


def extract_char_ngrams(text: str) -> set[str]:
    """Returns the character n-grams of the start of `text`, which distinguish names and titles."""
    title = f" {' '.join(text[: 2 * _TITLE_LENGTH].casefold().split())[:_TITLE_LENGTH]} "
    return {title[i : i + n] for n in _CHAR_ORDERS for i in range(len(title) - n + 1)}


def extract_word_ngrams(text: str, pair_distance: int = 0) -> set[str]:
    """Returns the unigrams and bigrams of `text`.

    The stems of longer words that are within `pair_distance` of each other in a sentence also form
    unordered pairs, so that "weakening is expected tonight" relates the event to its time.
    """
    text = text[:_MAX_TEXT_LENGTH].casefold()
    words = re.findall(r"\w+", text)
    ngrams = {*words, *map(" ".join, itertools.pairwise(words))}
    for sentence in re.split(r"[.!?;]\s", text) if pair_distance else ():
        stems = re.findall(_STEM, sentence)
        for gap in range(1, pair_distance + 1):
            pairs = zip(stems, stems[gap:], strict=False)
            ngrams.update(f"{a}+{b}" if a < b else f"{b}+{a}" for a, b in pairs)
    return ngrams


EXTRACTORS: dict[str, Callable[[str], set[str]]] = {
    "char_ngrams": extract_char_ngrams,
    "word_ngrams": extract_word_ngrams,
}


def hash_strings(strings: Iterable[str]) -> np.ndarray:
    """Returns the distinct buckets of `strings`, in ascending order."""
    return np.array(sorted({zlib.crc32(x.encode()) % BUCKET_COUNT for x in strings}), np.int32)


def hash_ngrams(
    texts: Sequence[str], extract: Callable[[str], set[str]]
) -> "scipy.sparse.csr_array":
    """Returns [texts, buckets], with a 1 in the bucket of each n-gram that `extract` finds."""
    return stack_buckets([hash_strings(extract(text)) for text in texts])


def stack_buckets(rows: Sequence[np.ndarray]) -> "scipy.sparse.csr_array":
    """Returns the indicator matrix whose `rows` are results of `hash_strings`."""
    indices = np.concatenate([np.zeros(0, np.int32), *rows])
    return build_indicator_matrix(indices, np.cumsum([0, *map(len, rows)]))


def build_indicator_matrix(indices: np.ndarray, indptr: np.ndarray) -> "scipy.sparse.csr_array":
    """Returns the result of `hash_ngrams` from its `indices` and `indptr`."""
    ones = np.ones(len(indices), np.float32)
    return scipy.sparse.csr_array((ones, indices, indptr), (len(indptr) - 1, BUCKET_COUNT))


class TfidfIndex:
    """Compares hashed texts with reference texts, by the cosine of their TF-IDF vectors."""

    def __init__(self, reference: "scipy.sparse.csr_array") -> None:
        counts = np.bincount(reference.indices, minlength=BUCKET_COUNT)
        self._idf = np.asarray(1 + np.log((reference.shape[0] + 1) / (counts + 1)), np.float32)
        self._reference = self.vectorize_texts(reference).T.tocsr()

    def compute_cosines(self, texts: "scipy.sparse.csr_array") -> np.ndarray:
        """Returns [texts, reference texts]."""
        return (self.vectorize_texts(texts) @ self._reference).toarray()

    def compute_containment(self, texts: "scipy.sparse.csr_array") -> np.ndarray:
        """Returns [texts, reference texts]: the fraction of a reference's weight in each text."""
        return (texts @ self._reference.power(2)).toarray()

    def vectorize_texts(self, texts: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
        """Returns TF-IDF vectors of length 1."""
        vectors = texts.copy()
        vectors.data = self._idf[texts.indices]
        vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(texts.indptr))
        return vectors
