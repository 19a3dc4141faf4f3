"""Splits a sentence into clauses, each with at most one predicate."""

import dataclasses
import functools
from collections.abc import Sequence

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.grammar import RollingPeriod
from spectf_jax.data.temporal.lexicon import Token
from spectf_jax.data.temporal.points import Point
from spectf_jax.statements.rules.amounts import find_effects
from spectf_jax.statements.rules.tagging import has_tag

CONNECTOR_TAGS = frozenset(
    (
        "comma",
        "and",
        "conjunction",
        "contrast",
        "semicolon",
        "colon",
        "dash",
        "bracket",
        "condition",
        "instead_of",
    )
)
# A clause with only these tags has no predicate of its own.
_MODIFIER_TAGS = frozenset(
    (
        "time",
        "id",
        "site",
        "all",
        "except",
        "function",
        "preposition",
        "determiner",
        "punctuation",
        "modifier",
        "about",
        "ignored",
        "others",
        *CONNECTOR_TAGS,
    )
)
_PHRASE_END_TAGS = frozenset(
    (
        "time",
        "vague",
        "partial",
        "preposition",
        "verb",
        "copula",
        "future",
        "past",
        "we",
        "number",
        "negation",
        "punctuation",
        *CONNECTOR_TAGS,
    )
)


@dataclasses.dataclass(eq=False)
class Clause:
    """The `tokens` of a clause, and the `connectors` that precede it."""

    tokens: list[Token]
    connectors: list[Token]

    @functools.cached_property
    def tags(self) -> frozenset[str]:
        """The tags of all tokens."""
        return frozenset(tag for token in self.tokens for tag in token.tags)

    @property
    def expressions(self) -> list[Expression]:
        """The temporal expressions."""
        return [token.tags["time"] for token in self.tokens if "time" in token.tags]

    @functools.cached_property
    def has_predicate(self) -> bool:
        """Whether it has more than ids, dates and function words."""
        return any(
            not _MODIFIER_TAGS & token.tags.keys()
            or token.tags.keys() & {"closure", "negation", "direction"}
            for token in self.tokens
        )

    def has(self, *names: str) -> bool:
        """Whether any token has any of the tags `names`."""
        return not self.tags.isdisjoint(names)


def split_clauses(tokens: Sequence[Token]) -> list[Clause]:
    """Returns the clauses of a sentence. Bare ids and dates join the clause that they modify."""
    tokens = _mask_causes(_tag_metric_nouns(_tag_speakers(_tag_exceptions(tokens))))
    fragments = [Clause([], [])]
    for index, token in enumerate(tokens):
        role = getattr(token.tags.get("time"), "role", None)
        if _is_connector(tokens, index, fragments[-1].tokens) or (
            role == "subsequent" and has_tag(fragments[-1].tokens, "time")
        ):
            if fragments[-1].tokens:
                fragments.append(Clause([], []))
            (fragments[-1].tokens if role else fragments[-1].connectors).append(token)
        else:
            fragments[-1].tokens.append(token)
    return _attach_modifiers([fragment for fragment in fragments if fragment.tokens])


def _tag_exceptions(tokens: Sequence[Token]) -> list[Token]:
    """Reads the "but" of "all stores but Harbour" as "except"."""
    return [
        token._replace(tags={"except": True})
        if has_tag([token], "contrast", "apart")
        and has_tag(tokens[max(index - 3, 0) : index], "all")
        and has_tag(tokens[index + 1 : index + 3], "id", "name")
        else token
        for index, token in enumerate(tokens)
    ]


def _tag_speakers(tokens: Sequence[Token]) -> list[Token]:
    """Reads the subject of "management expects" as "we"."""
    return [
        token._replace(tags={"we": True})
        if "speaker" in token.tags
        and has_tag(tokens[index + 1 : index + 3], "expectation", "assertion")
        else token
        for index, token in enumerate(tokens)
    ]


def _tag_metric_nouns(tokens: Sequence[Token]) -> list[Token]:
    """Reads the "costs" of "costs for Harbour will rise" as a noun only."""
    return [
        token._replace(tags={"other_metric": True})
        if token.tags.keys() >= {"other_metric", "verb"}
        and has_tag(tokens[index + 1 : index + 2], "preposition", "auxiliary", "copula")
        and not has_tag(tokens[max(index - 1, 0) : index], "auxiliary", "we")
        else token
        for index, token in enumerate(tokens)
    ]


def _mask_causes(tokens: Sequence[Token]) -> list[Token]:
    """Hides the noun phrase of a cause, as in "due to the road closure"."""
    masked: list[Token] = []
    is_in_phrase = has_noun = False
    for token in tokens:
        # In "demand for parking will rise", the phrase is a part of the subject.
        is_complement = "preposition" in token.tags and len(masked) < 3
        is_complement &= has_tag(masked[-1:], "target", "generic") and not has_tag(masked, "no")
        if "cause" in token.tags and is_complement:
            token = token._replace(tags={"preposition": True, "of": True})
        elif "cause" in token.tags:
            is_in_phrase, has_noun = True, False
            token = token._replace(tags={"ignored": True, "cause": True})
        elif is_in_phrase and has_noun and "relative" in token.tags:
            is_in_phrase, token = False, token._replace(tags={"conjunction": True})
        elif is_in_phrase and not _ends_phrase(token, has_noun):
            has_noun |= not has_tag([token], "determiner", "modifier")
            token = token._replace(tags={"ignored": True})
        else:
            is_in_phrase = False
        masked.append(token)
    return masked


def _ends_phrase(token: Token, has_noun: bool) -> bool:
    if has_tag([token], *_PHRASE_END_TAGS, "id", "all", "probability"):
        return True
    is_predicate = has_tag([token], "direction", "closure", "factor", "activity") and not has_tag(
        [token], "noun", "event"
    )
    return has_noun and (
        is_predicate or has_tag([token], "participle", "particle", "determiner", "no", "target")
    )


def _is_connector(tokens: Sequence[Token], index: int, fragment: Sequence[Token]) -> bool:
    token, before, after = (
        tokens[index],
        tokens[max(index - 1, 0) : index],
        tokens[index + 1 : index + 2],
    )
    if not CONNECTOR_TAGS & token.tags.keys():
        return False
    if has_tag(after, "complementizer") or (
        before and after and all(has_tag([x], "adverb", "adverb_suffix") for x in (*before, *after))
    ):
        return False
    is_id_list = has_tag([token], "and", "comma") and has_tag(before, "id") and has_tag(after, "id")
    if is_id_list and not find_effects(fragment) and not has_tag(fragment, "cause", "event"):
        return False
    if has_tag(after, "number", "currency"):
        is_sign = token.word in ("+", "-") and token.end == after[0].start
        is_range = token.tags.keys() & {"dash", "and"} and has_tag(before, "number", "percent")
        is_between = "dash" in token.tags or has_tag(tokens[max(index - 4, 0) : index], "between")
        is_label = "colon" in token.tags and not has_tag(before, "time")
        return not (is_sign or (is_range and is_between) or is_label)
    return True


def _attach_modifiers(fragments: list[Clause]) -> list[Clause]:
    clauses: list[Clause] = []
    pending: Clause | None = None
    for index, fragment in enumerate(fragments):
        if pending:
            fragment = Clause(
                [*pending.tokens, *fragment.connectors, *fragment.tokens], pending.connectors
            )
            pending = None
        following = next((x for x in fragments[index + 1 :] if x.has_predicate), None)
        previous = clauses[-1] if clauses else None
        # In "Update 3 March: closed on 7 March", the first date labels the message.
        is_label = (
            following
            and has_tag(following.connectors, "colon")
            and fragment.has("time")
            and following.has("time")
            and not fragment.has("id")
        )
        is_label = is_label and all(is_anchored(x.expressions) for x in (fragment, following) if x)
        if (
            is_label
            or fragment.has_predicate
            or (previous and _is_elliptical(fragment, previous, following))
        ):
            clauses.append(fragment)
        elif following and (previous is None or _modifies_next(fragment, previous, following)):
            pending = fragment
        elif previous:
            tokens = [*previous.tokens, *fragment.connectors, *fragment.tokens]
            clauses[-1] = Clause(tokens, previous.connectors)
        else:
            clauses.append(fragment)
    return clauses


def _is_elliptical(fragment: Clause, previous: Clause, following: Clause | None) -> bool:
    """Whether the predicate is omitted, as in "and Station on 5 March"."""
    if has_tag(fragment.connectors, "instead_of", "condition"):
        return True
    if has_tag(fragment.connectors, "contrast") and previous.has("negation") and not following:
        return True
    return all(
        x.has("id", "others") and x.has("time") for x in (fragment, previous)
    ) and not fragment.has("except")


def _modifies_next(fragment: Clause, previous: Clause, following: Clause) -> bool:
    if fragment.has("except"):
        return False
    if not find_effects(previous.tokens):
        return (
            not fragment.has("time")
            or not previous.has("time")
            or has_tag(fragment.connectors, "and", "contrast", "semicolon")
        )
    if has_tag(fragment.connectors, "contrast", "semicolon", "conjunction"):
        return True
    if fragment.has("time"):
        return (
            previous.has("time")
            and not following.has("time")
            and has_tag(fragment.connectors, "and")
        )
    return previous.has("id") and "id" not in previous.tokens[-1].tags


def is_anchored(expressions: Sequence[Expression]) -> bool:
    """Whether `expressions` say when a period starts, beyond a duration, a cycle or a time."""
    return any(
        expression.role in ("on", "from", "since", "after")
        and (
            bool(expression.value.fields.keys() - {"time"}) and not expression.value.stride
            if isinstance(expression.value, Point)
            else isinstance(expression.value, RollingPeriod)
        )
        for expression in expressions
    )
