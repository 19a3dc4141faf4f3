"""Lists the likely misspellings of a vocabulary."""

import collections
from collections.abc import Iterable, Iterator

_MIN_WORD_LENGTH = 4
_MIN_LENGTH_FOR_OMISSION = 6


def index_misspellings(words: Iterable[str]) -> dict[str, str]:
    """Maps each misspelling that belongs to only one of `words` to that word."""
    vocabulary = {x for x in words if x.isalpha() and len(x) >= _MIN_WORD_LENGTH}
    sources = collections.defaultdict(set)
    for word in vocabulary:
        for misspelling in _list_misspellings(word):
            sources[misspelling].add(word)
    return {
        misspelling: candidates.pop()
        for misspelling, candidates in sources.items()
        if len(candidates) == 1 and misspelling not in vocabulary
    }


def _list_misspellings(word: str) -> Iterator[str]:
    """Yields `word` with a letter swapped, doubled or omitted.

    A substituted letter, or a change to the first one, too often gives another real word.
    """
    for index in range(1, len(word) - 1):
        yield word[:index] + word[index + 1] + word[index] + word[index + 2 :]
        yield word[: index + 1] + word[index:]
        if len(word) >= _MIN_LENGTH_FOR_OMISSION:
            yield word[:index] + word[index + 1 :]
