"""Rejects a reading that leaves a word of its clause unexplained.

The other rules look for known signs that a clause must not be applied. This one works the other
way: a word that the reading does not use is allowed only in a position where it cannot alter the
meaning. Those are the speaker, the cause and a trailing adjunct.
"""

import itertools
from collections.abc import Sequence

from spectf_jax.data.temporal.lexicon import Token
from spectf_jax.data.temporal.points import Point
from spectf_jax.statements.claims import Operation, UnusableClaimError
from spectf_jax.statements.rules.amounts import Effect
from spectf_jax.statements.rules.tagging import has_tag

_CHANGES = (Operation.ADD, Operation.PERCENT_CHANGE)
_SERIES_TAGS = ("id", "target", "site")
_OBJECT_TAGS = (*_SERIES_TAGS, "generic", "measure", "we")
_VERB_TAGS = ("verb", "auxiliary", "future", "copula", "direction", "factor", "bound", "closure")
# A word with one of these tags has a role, even if it can also name another quantity.
_ROLE_TAGS = (
    *_OBJECT_TAGS,
    *_VERB_TAGS,
    "times",
    "activity",
    "function",
    "normal",
    "modifier",
    "covariate",
)


def check_coverage(tokens: Sequence[Token], effects: Sequence[Effect]) -> None:
    """Raises `UnusableClaimError` if a word in `tokens` has no role in stating `effects`."""
    effect = effects[0]
    start = _find_proposition_start(tokens, effect)
    if effect.amount and effect.amount.operation in (Operation.EXCLUDE, Operation.DRIFT):
        return
    used = {index for x in effects for index in range(x.start, x.stop)}
    used.update(_find_cause(tokens, start, effect), _find_adjunct(tokens, effect))
    for index in range(start, len(tokens)):
        if index not in used and not _has_role(tokens, index, effect):
            raise UnusableClaimError(
                f"it is unclear how {tokens[index].word!r} affects its meaning"
            )


def _find_proposition_start(tokens: Sequence[Token], effect: Effect) -> int:
    """Returns the index after an introduction such as "the landlord confirms that"."""
    for index in reversed(range(1, effect.start)):
        introduction = tokens[:index]
        if "subordinator" in tokens[index].tags and not has_tag(introduction, "negation"):
            if has_tag(introduction, "assertion", "probability", "causative"):
                return index + 1
            if has_tag(introduction, "unlisted"):
                raise UnusableClaimError("it is reported, and may not be asserted")
    # Without "that", the speaker directly precedes the verb.
    for index, token in enumerate(tokens[: effect.start]):
        if has_tag([token], *_SERIES_TAGS):
            break
        if token.tags.keys() >= {"assertion", "verb"}:
            # In "Acme says sales will rise", they may be Acme's.
            has_first_party = has_tag(tokens[index:], "id", "we", "all")
            return index if has_first_party or not has_tag(tokens[index - 1 : index], "name") else 0
    return 0


def _find_cause(tokens: Sequence[Token], start: int, effect: Effect) -> range:
    """Returns the indices of the subject in "the detour will cut sales"."""
    for index in range(start + 1, min(effect.start + 1, len(tokens))):
        token, subject, following = tokens[index], tokens[start:index], tokens[index + 1 :]
        is_noun = has_tag([token], "noun", "capacity") and has_tag(following[:1], *_VERB_TAGS)
        if not has_tag([token], *_VERB_TAGS) or is_noun or "determiner" in subject[-1].tags:
            continue
        is_transitive = "copula" not in token.tags or has_tag(following[:2], "verb", "future")
        is_finite = not has_tag([subject[-1], token], "preposition")
        is_finite |= "expectation" in subject[0].tags  # As in "expect the fair to double sales".
        # In "coffee sales will rise at Harbour", the subject is a part of the target.
        head = itertools.takewhile(lambda x: "preposition" not in x.tags, subject)
        is_series = any(has_tag([x], *_SERIES_TAGS, "we") and "event" not in x.tags for x in head)
        has_object = has_tag(following, *(("target",) if is_series else _OBJECT_TAGS))
        is_transitive &= (
            "assertion" not in token.tags or "causative" in token.tags or "stay" in token.tags
        )
        return range(start, index if is_transitive and is_finite and has_object else start)
    return range(0)


def _find_adjunct(tokens: Sequence[Token], effect: Effect) -> list[int]:
    """Returns the indices of phrases such as "under the new contract" or "to fit it"."""
    indices, is_inside = [], False
    for index, token in enumerate(tokens):
        is_purpose = effect.is_closure and "object" in token.tags
        is_purpose &= has_tag(tokens[index - 1 : index], "time")
        is_peripheral = index >= effect.stop or index == 0
        if "cause" in token.tags or (is_peripheral and (is_purpose or "adjunct" in token.tags)):
            is_inside = True
        elif has_tag([token], "time", "number", "id") or (
            index < effect.stop and has_tag([token], *_VERB_TAGS, "target")
        ):
            is_inside = False
        indices += [index] * is_inside
    return indices


def _has_role(tokens: Sequence[Token], index: int, effect: Effect) -> bool:
    """Whether the token at `index`, which is outside `effect`, agrees with reading it."""
    token, before, after = tokens[index], tokens[max(index - 1, 0) : index], tokens[index + 1 :]
    if effect.is_closure and token.tags.keys() >= {"noun", "direction"} and index < effect.start:
        return not has_tag(before, "possessive", "determiner", "id")  # As in "the lift is shut".
    if has_tag([token], "number", "fraction", "factor"):
        is_id_suffix = has_tag(before, "site") and has_tag(tokens, "id")
        return is_id_suffix or has_tag(before, "origin", "quantifier")
    if "time" in token.tags:
        return _is_exact_time(token, before, after)
    alters_effect = _alters_closure if effect.is_closure else _alters_amount
    if alters_effect(tokens, index, effect) or _alters_series(tokens, index):
        return False
    if "habitual" in token.tags:
        return has_tag(tokens[:index], "than", "as_many") or index >= effect.stop
    if "unlisted" in token.tags:
        return _can_ignore_word(tokens, index, effect)
    if "audience" in token.tags and effect.is_closure and has_tag(before, "object"):
        return True
    is_foreign = has_tag([token], "other_metric", "meeting", "fault", "falsity")
    return not is_foreign or has_tag([token], *_ROLE_TAGS)


def _drop_modifiers(tokens: Sequence[Token]) -> list[Token]:
    return [x for x in tokens if not has_tag([x], "determiner", "modifier")]


def _alters_closure(tokens: Sequence[Token], index: int, effect: Effect) -> bool:
    """Finds "closed the deal", "the third floor is closed" and "not the only shop open"."""
    token = tokens[index]
    if index == effect.stop and "determiner" in token.tags:
        head = _drop_modifiers(tokens[index:])[:1]
        return not has_tag(head, *_OBJECT_TAGS, "time", "function")
    is_exclusive = "only" in token.tags and has_tag(tokens, "negation")
    return is_exclusive or has_tag([token], "bound", "denominator", "exemption")


def _alters_amount(tokens: Sequence[Token], index: int, effect: Effect) -> bool:
    """Finds "2% a week", "more than Station", "must rise" and "turned down 40 extra units"."""
    token, after, amount = tokens[index], tokens[index + 1 :], effect.amount
    if "per" in token.tags and index == effect.stop and has_tag(after[:1], "unit"):
        return not has_tag([tokens[index - 1]], "number", "measure", "target")
    if "than" in token.tags and index >= effect.stop:
        return has_tag(_drop_modifiers(after)[:2], "id", "others")
    if "subtraction" in token.tags and amount:
        return amount.operation not in _CHANGES
    if amount is None or amount.operation not in (*_CHANGES, Operation.MULTIPLY):
        return False
    if "obligation" in token.tags:
        return has_tag([token, *after[:1]], "auxiliary")
    is_opposite = token.tags.get("direction", 0) * float(amount.value) < 0
    is_opposite &= amount.operation in _CHANGES
    return is_opposite and "verb" not in token.tags and not has_tag(after[:1], "number")


def _alters_series(tokens: Sequence[Token], index: int) -> bool:
    """Finds "Harbour or Station", "their store", "opposite Station" and "the bar at Seaview"."""
    token, after = tokens[index], _drop_modifiers(tokens[index + 1 :])
    if "or" in token.tags and has_tag(after[:1], "id"):
        return not has_tag(tokens, "negation", "no")
    if "owned" in token.tags and index == 0:
        return has_tag(after[:1], "site")
    is_part = any(tag.startswith("site_") for tag in token.tags) and "column" not in token.tags
    is_part &= has_tag(after[:1], "location") and has_tag(after[1:2], "id")
    return is_part or "proximity" in token.tags


def _can_ignore_word(tokens: Sequence[Token], index: int, effect: Effect) -> bool:
    """Whether a word that is in no lexicon is an adverb, a verb, or names an event or a day."""
    token, after = tokens[index], tokens[index + 1 :]
    if "name" not in token.tags:
        # The adverbs that weaken a statement are few, and are in the lexicons.
        if "adverb_suffix" in token.tags:
            return True
        is_verb = has_tag(tokens[max(index - 1, 0) : index], "auxiliary")
        if is_verb and not effect.is_closure and index < effect.start:
            return has_tag(after, "target")
    head = next((x for x in after if "unlisted" not in x.tags), token)
    if "event" in head.tags and index != effect.stop:
        return True
    # As in "on regatta day, 3 March".
    content = [x for x in after if "function" not in x.tags]
    return index > 0 and has_tag(content[:1], "comma") and has_tag(content[1:2], "time")


def _is_exact_time(token: Token, before: Sequence[Token], after: Sequence[Token]) -> bool:
    """Rejects "around 3 March", "by 3 March", "a Monday" and "the day before the fair on 3 May"."""
    expression = token.tags["time"]
    if expression.role in ("preceding_day", "following_day", "following_week"):
        return not has_tag(after, "time")
    is_point = isinstance(expression.value, Point) and expression.role == "on"
    return not (is_point and has_tag(before, "imprecise"))
