"""Splits text into words, and tags words and phrases from a TOML lexicon.

A lexicon maps each tag to comma-separated phrases, or to a table from a value to such phrases.
In a phrase, `(a|b|)` lists alternatives, and `*` in a single word matches any letters.
"""

import collections
import fnmatch
import functools
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Tags = Mapping[str, Any]
Entry = tuple[str, str, Any]  # Phrase, tag and value.

_WORD = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d\d?(?!\d)(?:T(?=\d))?|[12]\d{3}-[01]\d(?![\d-])"
    r"|\d\d?-\d\d?-\d{4}(?!\d)|\d\d?/\d\d?(?:/\d{4}|/\d\d)?(?!\d)"
    r"|\d\d?:\d\d(?::\d\d)?|\d\d?h\d\d(?!\d)|\d{1,30}(?:[.,]\d{1,30}){0,5}"
    r"|[^\W\d_]+(?:(?<=[nN])['\u2019][tT]\b)?|['\u2019]s\b"
    # A hyphen or an apostrophe inside a compound only separates its words.
    r"|(?<!\w)-|-(?![^\W\d_])|[^\w\s'\u2019\"*\u201c\u201d\u201e\u00ab\u00bb-]"
)
_ALTERNATIVES = re.compile(r"\(([^()]*)\)")
# Accents are often omitted. Umlauts are kept because they distinguish German verb forms.
_ACCENTS = re.compile("[\u0300-\u0307\u0309-\u036f]")
_PUNCTUATION = str.maketrans("\u2019\u2013\u2014\u2212", "'---")
_CACHE_SIZE = 1 << 16


class Token(NamedTuple):
    """A normalized word or phrase, its character offsets and its tags."""

    word: str
    start: int
    end: int
    tags: Tags


@functools.lru_cache(maxsize=_CACHE_SIZE)
def normalize_word(word: str) -> str:
    """Returns `word` in lower case, without accents other than umlauts."""
    decomposed = unicodedata.normalize("NFD", word.casefold().translate(_PUNCTUATION))
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))


def split_words(text: str) -> list[Token]:
    """Returns the untagged words, numbers and punctuation marks of `text`."""
    return [Token(normalize_word(m[0]), m.start(), m.end(), {}) for m in _WORD.finditer(text)]


def read_entries(path: Path) -> Iterator[Entry]:
    """Yields each phrase of the lexicon file at `path`, with its tag and value."""
    for tag, content in tomllib.loads(path.read_text("utf-8")).items():
        groups = content if isinstance(content, dict) else {"": content}
        for key, phrases in groups.items():
            is_number = re.fullmatch(r"-?[\d.]+", key)
            value = (float(key) if "." in key else int(key)) if is_number else key or True
            for pattern in phrases.split(","):
                yield from ((phrase, tag, value) for phrase in _expand_alternatives(pattern))


def _expand_alternatives(pattern: str) -> Iterator[str]:
    if match := _ALTERNATIVES.search(pattern):
        for option in match[1].split("|"):
            yield from _expand_alternatives(
                pattern[: match.start()] + option + pattern[match.end() :]
            )
    elif pattern.strip():
        yield " ".join(pattern.split())


class Lexicon:
    """An index from phrases to their tags."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._phrases: dict[tuple[str, ...], dict[str, Any]] = collections.defaultdict(dict)
        self._max_lengths: dict[str, int] = {}
        wildcards = collections.defaultdict(list)
        for phrase, tag, value in entries:
            if "*" in phrase:
                wildcards[tag, value].append(fnmatch.translate(normalize_word(phrase)))
            elif words := tuple(token.word for token in split_words(phrase)):
                self._phrases[words].setdefault(tag, value)
                self._max_lengths[words[0]] = max(len(words), self._max_lengths.get(words[0], 1))
        self._wildcards = {key: re.compile("|".join(group)) for key, group in wildcards.items()}
        self.get_tags = functools.lru_cache(maxsize=_CACHE_SIZE)(self._look_up_word)

    def _look_up_word(self, word: str) -> Tags:
        matches = {
            tag: value for (tag, value), pattern in self._wildcards.items() if pattern.match(word)
        }
        return matches | self._phrases.get((word,), {})

    def tag_phrases(self, words: Sequence[Token]) -> list[Token]:
        """Merges the longest known phrases into tokens. Tokens that have tags are unchanged."""
        tokens, index = [], 0
        while index < len(words):
            token, length = words[index], 1
            if not token.tags:
                for count in range(self._max_lengths.get(token.word, 1), 1, -1):
                    window = words[index : index + count]
                    phrase = tuple(["" if word.tags else word.word for word in window])
                    if phrase in self._phrases:
                        tags: Tags = self._phrases[phrase]
                        token = Token(" ".join(phrase), token.start, window[-1].end, tags)
                        length = len(window)
                        break
                else:
                    if tags := self.get_tags(token.word):
                        token = Token(token.word, token.start, token.end, tags)
            tokens.append(token)
            index += length
        return tokens
