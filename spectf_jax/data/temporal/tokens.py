"""Detects the language of a text, and tags its numbers and temporal words."""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spectf_jax.data.temporal.lexicon import Entry, Lexicon, Tags, Token, read_entries, split_words
from spectf_jax.data.temporal.points import Point

LANGUAGES = ("en", "de", "fr", "es", "it", "nl", "pt")  # In order of precedence on a tie.
_LEXICON_DIRECTORY = Path(__file__).parent / "lexicons"
_FRACTIONS = {"1/2": 1 / 2, "1/3": 1 / 3, "2/3": 2 / 3, "1/4": 1 / 4, "3/4": 3 / 4}


@functools.cache
def load_entries(language: str) -> list[Entry]:
    """Returns the entries of the temporal lexicon of `language`."""
    return list(read_entries(_LEXICON_DIRECTORY / f"{language}.toml"))


@functools.cache
def load_lexicon(language: str) -> Lexicon:
    """Returns the lexicon of `language`, with the unambiguous month names of the others."""
    entries = [*load_entries(language), *load_entries("common"), (",", "comma", True)]
    for other in LANGUAGES:
        homographs = {phrase for phrase, tag, _ in load_entries(other) if tag == "homograph"}
        entries += [
            entry
            for entry in load_entries(other)
            if entry[1] == "month" and entry[0] not in homographs
        ]
    return Lexicon(entries)


@functools.cache
def _index_languages() -> dict[str, set[str]]:
    languages = collections.defaultdict(set)
    for language in LANGUAGES:
        for phrase, _, _ in load_entries(language):
            if len(words := split_words(phrase)) == 1:
                languages[words[0].word].add(language)
    return dict(languages)


def count_languages(words: Sequence[Token]) -> collections.Counter[str]:
    """Counts the `words` that are in the lexicon of each language."""
    index = _index_languages()
    return collections.Counter([name for word in words for name in index.get(word.word, ())])


def tag_tokens(words: Sequence[Token], language: str) -> list[Token]:
    """Tags `words`, and merges each number that spans several words into one token."""
    tokens: list[Token] = []
    for token in load_lexicon(language).tag_phrases(words):
        if token.word[:1].isdigit() and not token.tags:
            token = token._replace(tags=_tag_digits(token.word, language))
        if (
            tokens
            and "number" in tokens[-1].tags
            and (merged := _merge_number(tokens[-1], token, language))
        ):
            previous = tokens.pop()
            token = Token(previous.word + token.word, previous.start, token.end, merged)
        tokens.append(token)
    return tokens


def _merge_number(number: Token, token: Token, language: str) -> Tags | None:
    """Returns the tags of `number` followed by `token`, or None if they are not one value."""
    value, is_attached = number.tags["number"], number.end == token.start
    has_dot = is_attached and token.word == "." and language == "de"
    if "day" in number.tags and (has_dot or (is_attached and "ordinal_suffix" in token.tags)):
        return {"day": int(value), "ordinal": int(value), **({"number": value} if has_dot else {})}
    if has_dot and (match := re.fullmatch(r"(\d\d?)\.(0?\d|1[0-2])", number.word)):
        return {"date": Point(month=int(match[2]), day=int(match[1]))}
    if "multiplier" in token.tags:
        return {"number": value * token.tags["multiplier"]}
    if "number" not in token.tags or "article" in token.tags or "article" in number.tags:
        return None
    addend = token.tags["number"]
    if number.word.isdigit():
        is_group = (
            language != "en" and re.fullmatch(r"\d{3}", token.word) and "year" not in number.tags
        )
        return {"number": value * 1000 + addend} if is_group else None
    is_sum = token.word.isalpha() and value >= 20 and value % (10 if addend < 10 else 100) == 0
    return {"number": value + addend} if is_sum else None


@functools.lru_cache(maxsize=1 << 16)
def _tag_digits(word: str, language: str) -> Tags:
    parts = [int(part) for part in re.findall(r"\d+", word)]
    if re.fullmatch(r"\d{4}[-/]\d+([-/]\d+t?)?", word):
        return {"date": Point(*parts[:3])}  # type: ignore[arg-type]
    if ":" in word or "h" in word:
        seconds = sum(part * size for part, size in zip(parts, (3600, 60, 1), strict=False))
        return {"clock": seconds} if seconds <= 86400 and max(parts[1:]) < 60 else {}
    if re.fullmatch(r"\d\d?/\d\d?|\d\d?([./-])\d\d?\1(\d\d|\d{4})", word):
        tags = {"date": _parse_numeric_date(parts, language == "en" and "." not in word)}
        return {**tags, "fraction": _FRACTIONS[word]} if word in _FRACTIONS else tags
    return _tag_number(word, language)


def _parse_numeric_date(parts: list[int], allows_month_first: bool) -> Point:
    day, month, *years = parts
    year = years[0] + 2000 * (years[0] < 100) if years else None
    if month > 12:
        return Point(year, month=day, day=month)
    return Point(year, month, day, is_ambiguous=allows_month_first and month != day <= 12)


def _tag_number(word: str, language: str) -> Tags:
    separator = "," if language == "en" else "."
    if re.fullmatch(rf"[1-9]\d{{0,2}}(\{separator}\d{{3}})+([.,]\d+)?", word):
        digits = word.replace(separator, "")
    else:
        digits = word
    if not re.fullmatch(r"\d+([.,]\d+)?", digits):
        return {}
    value = float(digits.replace(",", "."))
    tags: dict[str, Any] = {"number": value}
    if word.isdigit():
        ranges = {"day": (1, 31), "hour": (0, 24), "year": (1900, 2199)}
        tags |= {tag: int(value) for tag, (low, high) in ranges.items() if low <= value <= high}
    elif match := re.fullmatch(r"([01]?\d|2[0-3])\.([0-5]\d)", word):
        tags["hour"] = int(match[1]) + int(match[2]) / 60
    return tags
