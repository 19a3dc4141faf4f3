"""Tags a sentence's ids, dates, numbers and vocabulary."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from spectf_jax.data.temporal import tokens as temporal
from spectf_jax.data.temporal.expressions import parse_expressions
from spectf_jax.data.temporal.lexicon import (
    Entry,
    Lexicon,
    Token,
    normalize_word,
    read_entries,
    split_words,
)
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.rules.spelling import index_misspellings
from spectf_jax.text.lexicon import LANGUAGES, LEXICON_DIRECTORY, detect_language, load_lexicon

# These tags do not say what a word contributes to its clause.
_SECONDARY_TAGS = frozenset(("speaker", "keyword", "falsity"))
_DOMAIN_PREFIXES = ("metric_", "site_")


@functools.cache
def _load_suffixes(language: str) -> Lexicon:
    """Returns the endings that hint at an unknown word's part of speech."""
    entries = read_entries(LEXICON_DIRECTORY / "suffixes.toml")
    return Lexicon(entry for entry in entries if entry[2] == language)


@functools.cache
def _list_keywords(language: str) -> list[str]:
    """Returns the words whose misspellings are corrected."""
    entries = [*read_entries(LEXICON_DIRECTORY / f"{language}.toml")]
    entries += temporal.load_entries(language)
    return [normalize_word(x) for x, tag, _ in entries if tag in ("keyword", "month", "weekday")]


def has_tag(tokens: Sequence[Token], *names: str) -> bool:
    """Whether any of `tokens` has any of the tags `names`."""
    for token in tokens:  # noqa: SIM110 (a generator doubles the time of the reader's hottest call)
        if not token.tags.keys().isdisjoint(names):
            return True
    return False


def _split_name(name: str) -> list[str]:
    """Returns the words of a column name such as `unitsSold` or `units_sold`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return [token.word for token in split_words(spaced) if token.word.isalpha()]


def _collect_tags(words: Sequence[str]) -> set[str]:
    return {
        tag for name in LANGUAGES for word in words for tag in load_lexicon(name).get_tags(word)
    }


class Tagger:
    """Tags sentences with the names of one context."""

    def __init__(self, context: StatementContext) -> None:
        self._context = context
        self._names = Lexicon(self._list_names())
        self._get_misspellings = functools.cache(self._index_misspellings)
        words = [word for name in context.targets for word in _split_name(str(name))]
        tags = _collect_tags(words)
        self.is_percentage = "rate_metric" in tags or any("%" in str(x) for x in context.targets)
        self._domains = {tag.removeprefix("metric_") for tag in tags if tag.startswith("metric_")}
        self._target_stems = {
            _stem_word(word)
            for word in words
            if not _collect_tags([word]) & {"function", "preposition"}
        }
        self._site_stems = {_stem_word(word) for name in context.ids for word in _split_name(name)}
        # A name such as `y` or `value` says nothing, so any quantity may be the target.
        self._is_opaque = all(len(word) < 3 or "generic" in _collect_tags([word]) for word in words)
        self._covariate_kinds = {
            tag: name
            for name in context.covariates
            for tag in _collect_tags(_split_name(name))
            if tag.startswith("covariate_")
        }

    def _list_names(self) -> Iterator[Entry]:
        for column, values in self._context.ids.items():
            for value in values:
                spelling = str(value).replace("*", " ")
                for text in {spelling, spelling.replace(" ", "s ", 1)}:
                    yield text, "id", (column, value)
        for name in self._context.covariates:
            yield from ((text, "covariate", name) for text in (name, f"{name}s"))
            for level in self._context.covariate_levels.get(name, ()):
                if isinstance(level, str):
                    yield level.replace("*", " "), "level_name", (name, level)

    def _index_misspellings(self, language: str) -> dict[str, str]:
        names = [*self._context.targets, *itertools.chain(*self._context.ids.values())]
        words = [word for name in names for word in _split_name(str(name))]
        return index_misspellings([*words, *_list_keywords(language)])

    def _correct_spelling(self, token: Token, language: str) -> Token:
        word = self._get_misspellings(language).get(token.word)
        lexicons = (load_lexicon(language), temporal.load_lexicon(language))
        if word is None or any(lexicon.get_tags(token.word) for lexicon in lexicons):
            return token
        return token._replace(word=word)

    def detect_language(self, text: str, default: str = "en") -> str:
        """Returns the language whose lexicons have the most words of `text`."""
        words = [x for x in self._names.tag_phrases(split_words(text)) if "id" not in x.tags]
        return detect_language(words, default)

    def tag_sentence(self, text: str, language: str, aliases: frozenset[str]) -> list[Token]:
        """Returns the tokens of `text`. `aliases` are further words for the target."""
        words = [self._correct_spelling(word, language) for word in split_words(text)]
        words = self._tag_names(text, words, language)
        temporal_tokens = temporal.tag_tokens(words, language)
        spans = [
            Token(text[x.start : x.end], x.start, x.end, {"time": x})
            for x in parse_expressions(text, temporal_tokens)
        ]
        covered = {offset for span in spans for offset in range(span.start, span.end)}
        for token in temporal_tokens:
            tags = {name: token.tags[name] for name in ("number", "fraction") if name in token.tags}
            if tags and "article" not in token.tags and token.start not in covered:
                spans.append(token._replace(tags=tags))
                covered.update(range(token.start, token.end))
        spans += [word for word in words if word.start not in covered]
        tokens = _join_codes(text, sorted(spans, key=lambda token: token.start))
        tokens = load_lexicon(language).tag_phrases(tokens)
        return [self._tag_noun(text, token, language, aliases) for token in tokens]

    def _tag_names(self, text: str, words: list[Token], language: str) -> list[Token]:
        """Tags ids and covariates, except where an id's spelling is an ordinary word or number."""
        tokens: list[Token] = []
        for token in self._names.tag_phrases(words):
            if len(tokens) > 1 and "id" in tokens[-2].tags and "id" not in token.tags:
                token = self._continue_id_list(text, tokens[-2], tokens[-1], token, language)
                if "id" in token.tags:
                    tokens.append(token)
                    continue
            if "id" in token.tags and not self._is_id(text, token, tokens, language):
                tokens += [word for word in words if token.start <= word.start < token.end]
            else:
                tokens.append(token)
        return tokens

    def _continue_id_list(
        self, text: str, first: Token, link: Token, token: Token, language: str
    ) -> Token:
        """Tags the "3" of "Lines 2 and 3" as the id "Line 3"."""
        prefix = str(first.tags["id"][1]).rpartition(" ")[0]
        is_linked = load_lexicon(language).get_tags(link.word).keys() & {"and", "comma"}
        if not (prefix and is_linked) or re.match(r" ?%|[.,]\d", text[token.end :]):
            return token
        matches = self._names.tag_phrases(split_words(f"{prefix} {token.word}"))
        is_plural = first.word != " ".join(x.word for x in split_words(str(first.tags["id"][1])))
        is_match = len(matches) == 1 and (is_plural or link.word != ",")
        return token._replace(tags=matches[0].tags) if is_match else token

    def _is_id(self, text: str, token: Token, previous: list[Token], language: str) -> bool:
        spelling, written = str(token.tags["id"][1]), text[token.start : token.end]
        lexicon = load_lexicon(language)
        if spelling.isdigit() or (len(spelling) == 1 and written == spelling):
            before = [x for x in previous[-3:] if x.word not in ("#", ".", "no", "nr", "number")]
            if before and (
                _stem_word(before[-1].word) in self._site_stems
                or "site" in lexicon.get_tags(before[-1].word)
            ):
                return True
            is_listed = (
                len(before) > 1 and "id" in before[-2].tags and not before[-1].word.isdigit()
            )
            is_listed = is_listed and bool(
                {"and", "comma", "except"} & lexicon.get_tags(before[-1].word).keys()
            )
            is_amount = re.match(r" ?(%|[a-z]{5})", text[token.end :]) and spelling.isdigit()
            return (is_listed and not is_amount) or (spelling.isalpha() and bool(previous))
        if written.islower() and not spelling.islower():
            # "the harbour" is a place, and "the harbour store" is an id.
            following = split_words(text[token.end : token.end + 30])[:1]
            has_site = any(
                "site" in lexicon.get_tags(x.word) or _stem_word(x.word) in self._site_stems
                for x in following
            )
            is_word = bool(
                {"function", "preposition", "pronoun", "we", "determiner"}
                & lexicon.get_tags(token.word).keys()
            )
            modifiers = itertools.dropwhile(
                lambda x: not lexicon.get_tags(x.word), reversed(previous[-2:])
            )
            has_article = any("determiner" in lexicon.get_tags(x.word) for x in list(modifiers)[:1])
            return has_site or not (
                is_word or (has_article and language == "en" and " " not in spelling)
            )
        return True

    def _tag_noun(self, text: str, token: Token, language: str, aliases: frozenset[str]) -> Token:
        """Adds the tags that depend on the context: `target`, `site`, `covariate` and `name`."""
        if token.tags.keys() & {"time", "number"} or not token.word[0].isalnum():
            return token
        tags: dict[str, Any] = dict(token.tags)
        stem = _stem_word(token.word)
        for tag in token.tags:
            if tag.startswith(_DOMAIN_PREFIXES):
                kind, _, domain = tag.partition("_")
                is_relevant = self._is_opaque or domain in self._domains
                tags[
                    "other_metric" if not is_relevant else "target" if kind == "metric" else "site"
                ] = True
            elif tag in self._covariate_kinds:
                tags["covariate"] = self._covariate_kinds[tag]
        if "id" in tags:
            tags |= {"target": True} if tags["id"][1] in self._context.targets else {}
        elif "covariate" not in token.tags:
            if stem in self._target_stems or (stem in aliases and not tags):
                tags["target"] = True
            elif stem in self._site_stems:
                tags |= {"site": True, "column": True}
        if tags.keys() & {"target", "site", "generic", "measure"}:
            tags.pop("other_metric", None)
        is_unlisted = tags.keys() <= _SECONDARY_TAGS
        if is_unlisted and language == "de" and text[token.start].islower() and not text.islower():
            tags = {"function": True, "unlisted": True}  # A German noun has a capital.
        elif is_unlisted:
            tags |= {
                "unknown": True,
                "unlisted": True,
                **_load_suffixes(language).get_tags(token.word),
            }
            tags |= {"name": True} if text[token.start].isupper() else {}
        return token._replace(tags=tags)


def _stem_word(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:es|en|s|e)$", "", word)


def find_aliases(tokens: Sequence[Token]) -> frozenset[str]:
    """Returns the words that a sentence such as "This series is the number of X" defines."""
    for index, token in enumerate(tokens):
        if "definition" in token.tags:
            words = []
            for other in tokens[index + 1 :]:
                if (
                    other.tags.keys() & {"preposition", "comma", "bracket"}
                    and "of" not in other.tags
                ):
                    break
                words += [_stem_word(other.word)] * ("unknown" in other.tags)
            return frozenset(words)
    return frozenset()


def _join_codes(text: str, tokens: list[Token]) -> list[Token]:
    """Joins a word and the digits attached to it, as in `S17` or `X_0`, into one unknown word."""
    joined: list[Token] = []
    for token in tokens:
        previous = joined[-1] if joined else None
        is_attached = (
            previous and previous.word.isalpha() and text[previous.end : token.start] in ("", "_")
        )
        if (
            previous
            and is_attached
            and "number" in token.tags
            and not previous.tags
            and text[previous.start] != "x"
        ):
            joined[-1] = Token(
                text[previous.start : token.end].lower(), previous.start, token.end, {}
            )
        else:
            joined.append(token)
    return joined
