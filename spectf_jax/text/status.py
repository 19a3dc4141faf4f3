"""Classifies whether a text reports an event that takes place, a closure or another party's event.

Embeddings and n-grams barely separate "shut" from "not shut", so texts are compared only if their
statuses are equal. A false flag then costs little: the text still matches itself and its like.
"""

import enum
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Int

from spectf_jax.data.panel import Events
from spectf_jax.data.temporal import tokens as temporal
from spectf_jax.data.temporal.lexicon import Lexicon, Token, read_entries, split_words
from spectf_jax.tables.ranges import expand_ranges
from spectf_jax.text.lexicon import LEXICON_DIRECTORY, detect_language, load_lexicon
from spectf_jax.text.ngrams import hash_strings
from spectf_jax.text.redacted import RedactedText

# Of a longer text only the start is read, and only a brief first clause can negate or close.
_MAX_HEADLINE_LENGTH = 160
_MAX_CLAUSE_LENGTH = 12
_MAX_NEGATION_DISTANCE = 3
_BOUNDARY_TAGS = ("comma", "colon", "semicolon", "dash", "punctuation", "bracket", "contrast")
_SUBORDINATOR_TAGS = ("cause", "conjunction", "condition", "against")
_PREDICATE_TAGS = ("cancellation", "reschedule", "denial", "negation", "closure")
_STATE_TAGS = ("closure", "activity", "resume", "unaffected", "cancellation")
_TIME_TAGS = {"month", "weekday", "unit", "relative_day", "direction", "vague", "season", "later"}
_FUNCTION_TAGS = (
    *("function", "determiner", "modifier", "pronoun", "we", "all", "copula", "auxiliary"),
    *("verb", "past", "future", "negation", "no", "time"),
)


class Status(enum.IntFlag):
    """The flags of a text. With none, it reports an event of the user's that takes place."""

    CANCELLED = 1  # Also negated, postponed or ended.
    THIRD_PARTY = 2
    CLOSURE = 4
    SITE = 8  # What closes is a whole site or its output. It does not affect `compare_statuses`.


def classify_texts(texts: Sequence[str]) -> Int[np.ndarray, " texts"]:
    """Returns the `Status` of each of `texts`."""
    return np.array(
        [
            x.features["status"][0]
            if isinstance(x, RedactedText)
            else _classify_headline(x[: _MAX_HEADLINE_LENGTH + 1])
            for x in texts
        ],
        int,
    )


def compare_statuses(statuses: np.ndarray, reference_statuses: np.ndarray) -> np.ndarray:
    """Returns [statuses, reference statuses]: whether the two may have the same effect."""
    left, right = (np.asarray(x | Status.SITE, np.int8) for x in (statuses, reference_statuses))
    return left[:, None] == right


def find_cancellations(events: Events) -> Int[np.ndarray, "2 pairs"]:
    """Returns the entries that cancel another on their row, and the entries that they cancel.

    A cancellation names the event, and is visible no earlier. Each entry is cancelled only once.
    """
    is_cancelled = (classify_texts(events.texts) & Status.CANCELLED)[events.text_index] > 0
    entries = np.flatnonzero(is_cancelled)
    entries = entries[np.argsort(events.visible[entries], kind="stable")]
    starts, stops = np.searchsorted(events.rows, [events.rows[entries], events.rows[entries] + 1])
    pair, offset = expand_ranges(stops - starts)
    entries, others = entries[pair], starts[pair] + offset
    mask = ~is_cancelled[others] & (events.visible[entries] >= events.visible[others])
    pairs = np.stack([entries, others])[:, mask]
    text_pairs, inverse = np.unique(events.text_index[pairs], axis=1, return_inverse=True)
    is_named = [_names_event(events.texts[a], events.texts[b]) for a, b in text_pairs.T]
    pairs = pairs[:, np.array(is_named, bool)[inverse.ravel()]]
    return pairs[:, np.unique(pairs[1], return_index=True)[1]]


def extract_status_features(text: str) -> Mapping[str, np.ndarray]:
    """Returns the status of `text`, and the hashed words that `find_cancellations` compares."""
    if isinstance(text, RedactedText):
        return text.features
    tokens, subject = _tag_text(text[:_MAX_HEADLINE_LENGTH]), set[str]()
    for token in tokens:
        if _has_tag(token, "cancellation", "reschedule", "denial"):
            if subject:
                break
        elif _is_content_word(token) and not _has_tag(token, *_BOUNDARY_TAGS, "preposition"):
            subject.add(token.word)
    return {
        "status": classify_texts([text]),
        "subject": hash_strings(subject),
        "words": hash_strings(x.word for x in tokens),
        "event_words": hash_strings(x.word for x in tokens if _has_tag(x, "event", "closure")),
    }


def _names_event(cancellation: str, text: str) -> bool:
    """Returns whether `text` has each word of the subject of `cancellation`, and is about it."""
    subject = set(extract_status_features(cancellation)["subject"])
    features = extract_status_features(text)
    has_same_party = not np.ptp(classify_texts([cancellation, text]) & Status.THIRD_PARTY)
    is_subject = bool(subject & (set(features["event_words"]) or subject))
    return is_subject and subject <= set(features["words"]) and has_same_party


@functools.lru_cache(maxsize=1 << 16)
def _classify_headline(text: str) -> Status:
    """Reads the clauses up to the first that names an event, and later ones with no subject."""
    status, has_event, is_short = Status(0), False, len(text) <= _MAX_HEADLINE_LENGTH
    for index, clause in enumerate(_split_clauses(_tag_text(text))):
        subject = itertools.takewhile(lambda x: not _has_tag(x, *_PREDICATE_TAGS), clause)
        has_subject = index > 0 and any(map(_is_content_word, subject))
        is_brief = is_short or (index == 0 and len(clause) <= _MAX_CLAUSE_LENGTH)
        closure = _classify_closure(clause) if is_brief else Status(0)
        # Ignores the details in "Concert, roads closed" and "Plant shut, no deliveries".
        has_site = any(tag.startswith("site") for token in clause for tag in token.tags)
        is_detail = Status.SITE not in closure if has_event else has_subject and not has_site
        if is_detail or Status.CLOSURE in status:
            closure = Status(0)
        if has_event and has_subject and not closure:
            continue
        names_event = bool(closure) or (not has_event and _has_any_tag(clause, "event"))
        if (is_brief and names_event) or (is_short and index == 0 and not _is_title(clause)):
            is_negated = any(_is_negation(clause, i) for i in range(len(clause)))
        else:
            is_negated = not has_subject and _has_negated_occurrence(clause)
        if is_negated and _has_any_tag(clause, "cancellation", "reschedule"):
            is_cancelled = False
        else:
            is_cancelled = is_negated or _has_cancellation(clause)
        # In "not open", the negation is what makes the closure.
        if is_cancelled and (not closure or _has_any_tag(clause, "closure", "down")):
            status |= Status.CANCELLED
        if not has_event and _has_third_party(clause):
            status |= Status.THIRD_PARTY
        status, has_event = status | closure, has_event or names_event
    return status


@functools.cache
def _load_status_lexicon(language: str) -> Lexicon:
    entries = read_entries(LEXICON_DIRECTORY / "status.toml")
    return Lexicon(entry for entry in entries if entry[2] == language)


def _tag_text(text: str) -> list[Token]:
    """Returns the tokens of `text`, with the further tags `time` and `capitalized`."""
    words = split_words(text)
    language = detect_language(words)
    has_title_case = language != "de" and not text.isupper()
    tokens, time_lexicon = [], temporal.load_lexicon(language)
    for token in load_lexicon(language).tag_phrases(words):
        tags = {**token.tags, **_load_status_lexicon(language).get_tags(token.word)}
        if token.word[0].isdigit() or time_lexicon.get_tags(token.word).keys() & _TIME_TAGS:
            tags["time"] = True
        if has_title_case and text[token.start : token.end].istitle():
            tags["capitalized"] = True
        tokens.append(token._replace(tags=tags))
    return tokens


def _split_clauses(tokens: list[Token]) -> Iterator[list[Token]]:
    """Yields the clauses, without causes that follow a predicate, as in "shut due to a strike"."""
    for is_boundary, group in itertools.groupby(tokens, lambda x: _has_tag(x, *_BOUNDARY_TAGS)):
        clause, has_predicate = [], False
        for token in group:
            if has_predicate and _has_tag(token, *_SUBORDINATOR_TAGS):
                break
            clause.append(token)
            has_predicate |= _has_tag(token, *_STATE_TAGS) and not _has_tag(token, "noun")
        if not is_boundary and not all(_has_tag(x, "function", "time") for x in clause):
            yield clause


def _classify_closure(clause: list[Token]) -> Status:
    """Returns `CLOSURE` for "shut", "site down", "not open" or "no production", with `SITE`."""
    for index, token in enumerate(clause):
        previous = clause[max(index - _MAX_NEGATION_DISTANCE, 0) : index]
        if _has_tag(token, "resume"):
            break
        is_output = _has_tag(token, "metric_production", "metric_money")
        is_activity = _has_tag(token, "activity") or (is_output and len(previous) == 1)
        is_negated = _has_any_tag(previous[-2:], "negation", "no", "without") or (
            _has_any_tag(clause[index + 1 : index + 2], "negation")
        )
        is_down = token.word == "down" and any(
            tag.startswith("site") for other in previous for tag in other.tags
        )
        if _has_tag(token, "closure") or is_down or (is_activity and is_negated):
            has_site = _has_any_tag(clause, "site", "we", "metric_production", "metric_money")
            return Status.CLOSURE | (Status.SITE if has_site else 0)
    return Status(0)


def _is_negation(clause: list[Token], index: int) -> bool:
    """Returns whether `clause[index]` negates its clause, unlike in "No. 3" or "with no music"."""
    token, following = clause[index], clause[index + 1 : index + 2]
    if not _has_tag(token, "negation", "no") or _has_tag(token, "without"):
        return False
    if token.word == "no" and not (following and following[0].word.isalpha()):
        return False
    return not (index and _has_tag(token, "no") and _has_tag(clause[index - 1], "preposition"))


def _has_negated_occurrence(clause: list[Token]) -> bool:
    return _has_any_tag(clause, "negation") and _has_any_tag(clause, "occurrence")


def _is_title(clause: list[Token]) -> bool:
    """Returns whether a negation is in title case, as in "No Country for Old Men"."""
    return any(
        _has_tag(token, "negation", "no")
        and all(_has_tag(x, "capitalized") for x in (token, other))
        for token, other in itertools.pairwise(clause)
    )


def _has_cancellation(clause: list[Token]) -> bool:
    if _has_any_tag(clause, "cancellation_verb") and _has_tag(clause[-1], "cancellation_particle"):
        return True
    for index, token in enumerate(clause):
        previous, following = clause[:index], clause[index + 1 : index + 3]
        if _has_tag(token, "cancellation", "denial") and not _has_tag(token, "ambiguous_denial"):
            return True
        # "Rescheduled concert" and "concert, rescheduled from March" take place on their date.
        is_attribute = not previous and any(map(_is_content_word, following[:1]))
        is_attribute &= not _has_any_tag(following[:1], "preposition", *_SUBORDINATOR_TAGS)
        is_new_date = is_attribute or _has_any_tag(following[:1], "origin")
        has_date = _has_any_tag(following[1:], "time") or not following
        if _has_tag(token, "reschedule") and not is_new_date:
            return has_date or not _has_tag(token, "relocation")
        is_end = _has_tag(token, "termination") and not _has_any_tag(following[:1], "determiner")
        if (is_end or _has_tag(token, "resume")) and _has_any_tag(previous, "closure"):
            return True
        if (is_end and _has_any_tag(previous, "event")) or (previous and _has_tag(token, "lifted")):
            return True
    return False


def _has_third_party(clause: list[Token]) -> bool:
    """Returns whether the subject is another party's, unlike in "match against our rivals"."""
    subject = list(itertools.takewhile(lambda x: not _has_tag(x, *_SUBORDINATOR_TAGS), clause))
    for index, token in enumerate(subject):
        following = subject[index + 1 : index + 3]
        is_owner = _has_any_tag(following[:1], "possessive")
        if _has_tag(token, "other_party") and (
            not _has_tag(token, "ambiguous_party")
            or is_owner
            or _has_any_tag(following[:1], "site", "closure")
        ):
            return True
        if is_owner and token.tags.keys() <= {"capitalized"} and _has_any_tag(following, "site"):
            return True  # An unknown name, as in "Acme's plant".
    return False


def _is_content_word(token: Token) -> bool:
    return not _has_tag(token, *_FUNCTION_TAGS) and token.word != "event"


def _has_tag(token: Token, *names: str) -> bool:
    return not token.tags.keys().isdisjoint(names)


def _has_any_tag(tokens: Sequence[Token], *names: str) -> bool:
    return any(_has_tag(token, *names) for token in tokens)
