"""Decides whether a clause asserts its effect, and in which tense."""

import itertools
from collections.abc import Sequence

from spectf_jax.data.temporal.points import Tense
from spectf_jax.statements.claims import Operation, UnusableClaimError
from spectf_jax.statements.rules.amounts import Effect
from spectf_jax.statements.rules.clauses import Clause
from spectf_jax.statements.rules.tagging import has_tag


def find_tense(clause: Clause) -> Tense:
    """Returns the tense that the verbs of `clause` show."""
    if clause.has("future"):
        return Tense.FUTURE
    # In "it was agreed that" and "it has been moved", only the decision is past.
    is_past = clause.has("past") and not clause.has("decision", "reschedule", "extension")
    return Tense.PAST if is_past else Tense.UNKNOWN


def check_asserted(clause: Clause, effect: Effect, sentence: Sequence[Clause]) -> None:
    """Raises `UnusableClaimError` if the clause is a question, a denial or a cancellation."""
    opening = sentence[0].tokens[:2]
    is_inverted = has_tag(opening[:1], "interrogative") and has_tag(
        opening[1:], "we", "pronoun", "id", "determiner", "target", "interrogative"
    )
    if is_inverted or any(other.has("question") for other in sentence):
        raise UnusableClaimError("it is a question")
    tokens = [x for index, x in enumerate(clause.tokens) if not effect.start <= index < effect.stop]
    operation = effect.amount.operation if effect.amount else None
    is_bound = operation in (Operation.AT_LEAST, Operation.AT_MOST)
    is_negation_used = (is_bound and clause.has("comparison", "threshold")) or (
        effect.is_closure and "activity" in clause.tokens[effect.start].tags
    )
    is_negation_used |= operation == Operation.SET_TO and has_tag(
        [clause.tokens[effect.start]], "no", "any"
    )
    is_negated = has_tag(tokens, "negation", "no", "nothing") and not is_negation_used
    is_denied = any("denial" in x.tags and "negation" not in x.tags for x in tokens)
    is_denied |= (
        has_tag(clause.tokens[: effect.start], "relative")
        and has_tag(clause.tokens[effect.stop :], "fault")
        and operation != Operation.EXCLUDE
    )
    if is_negated or is_denied or has_tag(clause.connectors, "instead_of"):
        raise UnusableClaimError("it is a denial")
    is_moved = clause.has("reschedule") and len(clause.expressions) > 1
    if (
        has_tag(tokens, "cancellation")
        or (has_tag(tokens, "superseded") and not is_moved)
        or (clause.has("lifted") and (is_bound or effect.is_closure))
    ):
        raise UnusableClaimError("it is cancelled or replaced")
    if (
        clause.has("reschedule")
        and len(clause.expressions) < 2
        and not any(x.role == "until" or x.last for x in clause.expressions)
    ):
        raise UnusableClaimError("it is cancelled or replaced")
    if any(other.has("otherwise") for other in sentence[: sentence.index(clause) + 1]):
        raise UnusableClaimError("it depends on a condition")
    following = clause.tokens[effect.stop : effect.stop + 3]
    is_restricted = (
        effect.is_closure
        and has_tag(following[:1], "object")
        and not has_tag(following, "audience", "verb")
    )
    has_weekdays = any(
        x.tags.get("unit") in ("weekend", "workday") for x in clause.tokens
    ) and not any(getattr(x.value, "day", None) for x in clause.expressions)
    for previous, token in itertools.pairwise(clause.tokens):
        is_duration = token.tags.get("unit") in ("week", "fortnight", "month", "hour")
        if (
            is_duration
            and not has_tag([previous], "per", "all")
            and not any(x.last for x in clause.expressions)
        ):
            raise UnusableClaimError(f"{token.word!r} is not part of an exact period")
    if clause.has("partial") or is_restricted or has_weekdays:
        raise UnusableClaimError("it affects only a part, of unstated size")
    if (
        clause.has("season")
        and not clause.has("event")
        and any(
            x.value
            and not getattr(x.value, "month", None)
            and not getattr(x.value, "day", None)
            and x.role != "on"
            for x in clause.expressions
        )
    ):
        raise UnusableClaimError("a season is not an exact date")
    if clause.has("vague") and not any(
        getattr(x.value, "time", None) is not None for x in clause.expressions
    ):
        word = next(token.word for token in clause.tokens if "vague" in token.tags)
        raise UnusableClaimError(f"{word!r} is not an exact time")


def is_hedged(clause: Clause, effect: Effect, sentence: Sequence[Clause]) -> bool:
    """Whether the clause is a wish, a guess or conditional, so that it needs a probability."""
    if any(x.has("condition") or has_tag(x.connectors, "condition") for x in sentence):
        return True
    is_trigger = len(clause.connectors) == 1 and has_tag(clause.connectors, "trigger")
    if is_trigger or has_tag(clause.connectors, "until"):
        return True
    if effect.is_closure and clause.has("advice") and clause.has("we"):
        return True
    # A hedge covers later clauses too, until one has a verb in the future tense or a contrast.
    is_limit = effect.amount is not None and effect.amount.operation == Operation.AT_MOST
    is_limit &= clause.has("comparison")
    for other in reversed(sentence[: sentence.index(clause) + 1]):
        # In "may sell no more than 90", the modal verb states a rule.
        is_rule = is_limit and other is clause
        hedges = [x for x in other.tokens if not (is_rule and "permission" in x.tags)]
        if has_tag(hedges, "hedge", "chance") and not has_tag(other.connectors, "instead_of"):
            return True
        if has_tag(other.connectors, "contrast", "semicolon") or (
            other.has("future") and has_tag(other.connectors, "and", "conjunction")
        ):
            break
    following = sentence[sentence.index(clause) + 1 :]
    return any(other.has("unconfirmed") for other in (clause, *following))
