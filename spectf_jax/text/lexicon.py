"""Loads the lexicons with which statements are parsed and event statuses are classified."""

import functools
from collections.abc import Sequence
from pathlib import Path

from spectf_jax.data.temporal import tokens as temporal
from spectf_jax.data.temporal.lexicon import Lexicon, Token, read_entries

LANGUAGES = ("en", "de", "fr", "es")
LEXICON_DIRECTORY = Path(__file__).parent / "lexicons"
_SHARED_TEMPORAL_TAGS = ("vague", "season", "unit", "except", "and", "weekday")


@functools.cache
def load_lexicon(language: str) -> Lexicon:
    """Returns the lexicon of `language`."""
    return Lexicon(
        [
            *read_entries(LEXICON_DIRECTORY / f"{language}.toml"),
            *read_entries(LEXICON_DIRECTORY / f"{language}_nouns.toml"),
            *read_entries(LEXICON_DIRECTORY / "common.toml"),
            *(
                entry
                for entry in temporal.load_entries(language)
                if entry[1] in _SHARED_TEMPORAL_TAGS
            ),
            (",", "comma", True),
            *((bracket, "bracket", True) for bracket in "()[]"),
        ]
    )


def detect_language(words: Sequence[Token], default: str = "en") -> str:
    """Returns the language whose lexicons have the most of `words`, or `default` on a tie."""
    counts = temporal.count_languages(words)
    for name in LANGUAGES:
        counts[name] += sum(bool(load_lexicon(name).get_tags(x.word)) for x in words)
    return max((default, *LANGUAGES), key=counts.__getitem__)
