"""Applies a clause that ends, extends, moves or cancels an earlier claim."""

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.points import Duration, Point
from spectf_jax.statements.claims import Operation, UnusableClaimError
from spectf_jax.statements.rules.clauses import is_anchored
from spectf_jax.statements.rules.frames import Frame
from spectf_jax.statements.rules.references import Neighbors, is_end_only, is_open_ended
from spectf_jax.statements.rules.subjects import find_series
from spectf_jax.statements.rules.tagging import has_tag


def revise_earlier_claims(frame: Frame, neighbors: Neighbors) -> bool:
    """Applies a reopening, an extension or a cancellation. Returns whether `frame` is one."""
    clause = frame.clause
    has_amount = any(
        x.amount and not x.is_bare and not x.is_closure and x.amount.operation != Operation.EXCLUDE
        for x in frame.effects
    )
    antecedents = _find_antecedents(frame, neighbors)
    if has_amount or not antecedents:
        return False
    is_other = frame.subject is not None and frame.subject.kind == "other"
    is_correction = (
        not frame.effects
        and not is_other
        and any(x.clause.has("correction") for x in (frame, *neighbors.before))
    )
    if (
        (is_correction or clause.has("reschedule", "extension"))
        and frame.expressions
        and not clause.has("negation")
    ):
        for other in antecedents:
            _reschedule_frame(other, frame)
    elif clause.has("cancellation", "denial", "reschedule", "retraction"):
        is_cause = has_tag(clause.connectors, "conjunction") or (
            is_other and not clause.has("denial", "retraction")
        )
        if is_cause or (frame.effects and frame.sentence is antecedents[0].sentence):
            return False
        for other in antecedents:
            other.reason = "it is cancelled or replaced"
    elif clause.has("unconfirmed"):
        for other in antecedents:
            other.is_hedged = True
    elif clause.has("resume", "lifted") or (
        clause.has("activity")
        and not frame.effects
        and not clause.has("unaffected")
        and antecedents[0].effects[0].is_closure
    ):
        ends = [_convert_to_end(x) for x in frame.expressions or _find_adjacent_dates(neighbors)]
        if not ends or (
            clause.has("negation") and not any(x.role == "until" for x in frame.expressions)
        ):
            return False
        for other in antecedents:
            _end_frame(other, ends[-1])
    elif (
        is_end_only(frame.expressions)
        and not frame.effects
        and frame.sentence is not antecedents[0].sentence
        and not clause.has("meeting")
    ):
        for other in antecedents:
            _end_frame(other, frame.expressions[-1])
    elif _continues_closure(frame, antecedents[0]):
        for end in frame.expressions:
            _end_frame(antecedents[0], end)
    else:
        return False
    return True


def _continues_closure(frame: Frame, antecedent: Frame) -> bool:
    """Whether `frame` is the second half of "closes on 3 March and stays shut until 7 March"."""
    return (
        frame.sentence is antecedent.sentence
        and frame.subject is None
        and all(x.effects and x.effects[0].is_closure for x in (frame, antecedent))
        and not frame.clause.has("negation", "hedge", "unlisted")
        and (not frame.expressions or is_end_only(frame.expressions))
    )


def _find_antecedents(frame: Frame, neighbors: Neighbors) -> list[Frame]:
    """Returns the latest frames with claims about the series that `frame` names."""
    try:
        ids = find_series(frame.clause.tokens, None)[0]
    except UnusableClaimError:
        return []
    matches = [
        other
        for other in (*neighbors.before, *neighbors.earlier)
        if other.claims
        and not isinstance(other.claims[0].amount.value, str)
        and all(
            set(values) >= set(other.claims[0].included.get(name, [None]))
            for name, values in ids.items()
        )
    ]
    if frame.clause.has("all"):
        return [other for other in matches if other.sentence is matches[0].sentence]
    return matches[:1]


def _find_adjacent_dates(neighbors: Neighbors) -> list[Expression]:
    return next((x.expressions for x in neighbors.before[:1] if not x.effects), [])


def _convert_to_end(expression: Expression) -> Expression:
    """The day of a reopening is the exclusive end of the closure."""
    if isinstance(expression.value, Duration):
        return expression._replace(role="on")
    if expression.role == "following_day":
        return Expression(0, 0, "on", Duration(1, "day"))
    return expression._replace(role="until" if expression.role == "after" else "before", last=None)


def _end_frame(frame: Frame, end: Expression) -> None:
    expressions = [x for x in frame.expressions if x.role != "open"]
    if (end.value is None and end.role != "open") or not is_open_ended(expressions):
        return
    if sum(is_anchored([x]) for x in expressions) > 1:
        return
    starts = [
        x._replace(role="from") if x.role == "on" and is_anchored([x]) else x for x in expressions
    ]
    _set_expressions(frame, [*starts, end])


def _reschedule_frame(frame: Frame, revision: Frame) -> None:
    new = revision.expressions[-1]
    if revision.clause.has("extension"):
        starts = [x._replace(role="from", last=None) for x in frame.expressions if is_anchored([x])]
        if new.role == "until" and isinstance(new.value, Point):
            _set_expressions(frame, [*starts[:1], new])
            return
    elif isinstance(new.value, Point) and (new.last or is_open_ended(frame.expressions)):
        is_start = any(x.role == "from" for x in frame.expressions) and not new.last
        if not new.last or not is_open_ended(frame.expressions):
            _set_expressions(frame, [new._replace(role="from" if is_start else "on")])
            return
    frame.reason = "its dates were changed, and the new ones are unclear"


def _set_expressions(frame: Frame, expressions: list[Expression]) -> None:
    frame.expressions = expressions
    for claim in frame.claims:
        claim.expressions = expressions
