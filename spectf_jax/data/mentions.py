"""Finds the future days that a note mentions, such as "on 14 March" or "next Friday"."""

import collections
import datetime
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from spectf_jax.data.temporal.expressions import Expression, extract_expressions
from spectf_jax.data.temporal.lexicon import normalize_word, split_words
from spectf_jax.data.temporal.points import DAY, Point, Tense
from spectf_jax.data.temporal.schedule import resolve_range
from spectf_jax.data.temporal.tokens import LANGUAGES, count_languages, load_entries

_MAX_DAYS_AHEAD = 366
# A full stop after a long word ends a sentence. After a short one, it may mark an abbreviation.
_SENTENCE_END = r"(\pL{5}[.!?;]) "
_CACHE_SIZE = 1 << 16
_extract_phrase = functools.lru_cache(maxsize=_CACHE_SIZE)(extract_expressions)


class _Chunk(NamedTuple):
    """Text between spaces. Each phrase for a day has an anchor, such as a month's name."""

    text: str
    languages: tuple[str, ...]
    is_temporal: bool
    is_anchor: bool


def find_mentioned_days(texts: pd.Series, written: pd.Series) -> pd.DataFrame:
    """Returns the `first` and `last` day of each mention, indexed by position in `texts`."""
    codes, distinct = texts.factorize()
    mentions: dict[int, set[tuple[Point, Point | None]]] = {}
    for code, sentence in _select_sentences(pa.array(distinct, pa.large_string())):
        for expression in _extract_cached(sentence):
            if _is_future_day(expression, distinct[code]):
                mentions.setdefault(code, set()).add((expression.value, expression.last))  # type: ignore[arg-type]
    indices = np.isin(codes, list(mentions)).nonzero()[0]
    rows = {
        (index, *days)
        for index, today in zip(indices, written.iloc[indices].dt.date, strict=True)
        for first, last in mentions[codes[index]]
        if (days := _resolve_days(first, last, today))
    }
    frame = pd.DataFrame(sorted(rows), columns=["index", "first", "last"])
    return frame.set_index("index").astype("datetime64[us]")


def _select_sentences(texts: pa.Array) -> list[tuple[int, str]]:
    """Returns the sentences that may contain a day, each with its index in `texts`.

    Arrow's regular expressions skip the others far faster than the extractor would.
    """
    pattern = _build_day_pattern()
    indices = pa.compute.indices_nonzero(pa.compute.match_substring_regex(texts, pattern))
    marked = pa.compute.replace_substring_regex(texts.take(indices), _SENTENCE_END, "\\1\0")
    nested = pa.compute.split_pattern(marked, "\0")
    sentences = pa.compute.list_flatten(nested)
    mask = pa.compute.match_substring_regex(sentences, pattern)
    parents = indices.take(pa.compute.list_parent_indices(nested).filter(mask))
    return list(zip(parents.to_pylist(), sentences.filter(mask).to_pylist(), strict=True))


def _extract_cached(sentence: str) -> Iterator[Expression]:
    """Parses only the runs of temporal words in `sentence`, which recur across notes."""
    chunks = [_classify_chunk(chunk) for chunk in sentence.split()]
    counts = collections.Counter([name for chunk in chunks for name in chunk.languages])
    language = max(LANGUAGES, key=counts.__getitem__)
    stop = 0
    for index, chunk in enumerate(chunks):
        if chunk.is_anchor and index >= stop:
            start = stop = index
            while start > 0 and chunks[start - 1].is_temporal:
                start -= 1
            while stop < len(chunks) and chunks[stop].is_temporal:
                stop += 1
            # The grammar looks one word ahead.
            phrase = " ".join([x.text for x in chunks[start : stop + 1]])
            yield from _extract_phrase(phrase, language)


@functools.lru_cache(maxsize=_CACHE_SIZE)
def _classify_chunk(text: str) -> _Chunk:
    words = split_words(text)
    is_anchor = any(_compile_anchor_pattern().fullmatch(token.word) for token in words)
    is_temporal = is_anchor or any(
        token.word in _collect_vocabulary() or not token.word.isalpha() for token in words[:1]
    )
    return _Chunk(text, tuple(count_languages(words).elements()), is_temporal, is_anchor)


@functools.cache
def _collect_vocabulary() -> set[str]:
    entries = [entry for language in LANGUAGES for entry in load_entries(language)]
    return {x.word for phrase, tag, _ in entries if tag != "function" for x in split_words(phrase)}


@functools.cache
def _compile_anchor_pattern() -> re.Pattern[str]:
    names = "|".join(_join_phrases(tag) for tag in ("month", "weekday", "relative_day", "unit"))
    return re.compile(rf"\d+[-./]\d+[-./]\d+t?|{names}")


@functools.cache
def _join_phrases(tag: str) -> str:
    """Returns a regular expression for the phrases with `tag` in any language."""
    phrases = {x for name in LANGUAGES for x, other, _ in load_entries(name) if other == tag}
    phrases |= {normalize_word(phrase) for phrase in phrases}
    return "(?:" + "|".join(re.escape(x).replace("\\ ", " ") for x in sorted(phrases)) + ")"


def _build_day_pattern() -> str:
    month, day_name = _join_phrases("month"), _join_phrases("weekday")
    return (
        rf"(?i)\d[-./]\d\d?[-./]|\d\pL{{0,3}}\.?[\s-]*(?:of |de )?{month}\b"
        rf"|\b{month}\.?\s+(?:the )?\d|\b(?:{day_name}|{_join_phrases('relative_day')})\b"
        rf"|\b{_join_phrases('in')} \S+ {_join_phrases('unit')}\b"
    )


def _is_future_day(expression: Expression, text: str) -> bool:
    """Whether `expression` names single days that need not be past."""
    point = expression.value
    if not isinstance(point, Point) or point.is_ambiguous or point.stride or point.part:
        return False
    if point.day:
        return bool(point.month)
    if point.weekday is not None and point.direction is None and not point.unit:
        # "On Friday" is as often the last one.
        return re.search(rf"(?i)\b{_join_phrases('future')}\b", text) is not None
    return point.weekday is not None or point.unit == "day"


@functools.lru_cache(maxsize=_CACHE_SIZE)
def _resolve_days(
    first: Point, last: Point | None, today: datetime.date
) -> tuple[datetime.date, datetime.date] | None:
    now = datetime.datetime.combine(today, datetime.time())
    try:
        start, end = resolve_range(Expression(0, 0, "on", first, last), now, Tense.UNKNOWN)
    except (ValueError, OverflowError):
        return None
    last_day = max(start, end - datetime.timedelta.resolution).date()
    first_day = max(start.date(), today + DAY)
    is_ahead = first_day <= last_day and (last_day - today).days <= _MAX_DAYS_AHEAD
    return (first_day, last_day) if is_ahead else None
