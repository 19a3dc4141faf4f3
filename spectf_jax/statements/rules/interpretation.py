"""Converts one clause's effects to claims about the target or a covariate."""

import itertools
from collections.abc import Sequence

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.grammar import RollingPeriod
from spectf_jax.data.temporal.points import Point, Tense
from spectf_jax.statements.claims import Amount, Claim, Operation, UnusableClaimError
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.rules.amounts import Effect
from spectf_jax.statements.rules.clauses import Clause
from spectf_jax.statements.rules.frames import Frame
from spectf_jax.statements.rules.references import Neighbors
from spectf_jax.statements.rules.subjects import Subject
from spectf_jax.statements.rules.tagging import has_tag

_BOUNDS = (Operation.AT_LEAST, Operation.AT_MOST)
_MAX_COVARIATE_NAME_LENGTH = 40


def is_list_entry(clauses: Sequence[Clause]) -> bool:
    """Whether a sentence is only a date and a number, as in "2025-03-01, 4.5"."""
    tags = [
        tag
        for clause in clauses
        for token in clause.tokens
        for tag in token.tags
        if not token.tags.keys() & {"comma", "colon", "dash", "bracket", "punctuation", "currency"}
    ]
    return tags == ["time", "number"]


def build_claims(frame: Frame, neighbors: Neighbors, context: StatementContext) -> list[Claim]:
    """Returns the claims of `frame`, and stores its resolved subject and dates in it.

    Raises:
        UnusableClaimError: Its amount is not exact, or is not of the target or a covariate.
    """
    frame.subject = neighbors.resolve_subject()
    covariate = _find_covariate(frame, neighbors, context)
    is_new_covariate = covariate is not None and covariate not in context.covariates
    antecedent: list[list[Expression]] = []
    if not is_new_covariate:
        frame.expressions, antecedent = neighbors.resolve_dates()
    frame.expressions = _select_expressions(frame, is_covariate=covariate is not None)
    if len(frame.effects) > 1 and not all(
        x.amount and x.amount.operation in _BOUNDS for x in frame.effects
    ):
        raise UnusableClaimError("it has several amounts in one clause")
    amounts = [_check_amount(frame, effect, neighbors, covariate) for effect in frame.effects]
    included, excluded = neighbors.resolve_series(bool(context.ids))
    if amounts[0].operation == Operation.EXCLUDE and (
        frame.clause.has("discard") or frame.tense == Tense.UNKNOWN
    ):
        frame.tense = Tense.PAST
    is_sample = covariate is not None and is_list_entry([frame.clause])
    return [
        Claim(
            frame.sentence.text,
            amount,
            frame.expressions,
            antecedent,
            frame.tense,
            included,
            excluded,
            covariate,
            is_sample=is_sample,
        )
        for amount in amounts
    ]


def _find_covariate(frame: Frame, neighbors: Neighbors, context: StatementContext) -> str | None:
    """Returns the known or new covariate that the frame gives a value of."""
    effect, subject = frame.effects[0], frame.subject
    for token in frame.clause.tokens[effect.start : effect.stop]:
        if "level_name" in token.tags or "covariate" in token.tags:
            return token.tags.get("covariate") or token.tags["level_name"][0]
    if subject and subject.kind == "covariate":
        is_flag = len(context.covariate_levels.get(subject.name, ())) > 0
        frame.subject = Subject("event", subject.name) if is_flag else subject
        return None if is_flag else subject.name
    if not effect.amount or effect.amount.operation != Operation.SET_TO or effect.is_closure:
        return None
    heading = neighbors.heading
    if heading and is_list_entry([frame.clause]):
        is_plan = (
            subject
            and subject.kind == "target"
            and not any(x.clause.has("hedge", "unknown") for x in heading)
        )
        if not is_plan:
            return heading[0].sentence.text.rstrip(" :")[:_MAX_COVARIATE_NAME_LENGTH]
    return subject.name if subject and subject.kind == "other" else None


def _check_amount(
    frame: Frame, effect: Effect, neighbors: Neighbors, covariate: str | None
) -> Amount:
    amount, subject, clause = effect.amount, frame.subject, frame.clause
    if amount is None:
        raise UnusableClaimError("its amount is not an exact change")
    if clause.has("other_party"):
        raise UnusableClaimError("it is about another business")
    if covariate:
        # A sign with no word of change belongs to the value, as in "-5 degrees".
        is_signed = amount.operation == Operation.ADD and not clause.has("direction")
        return amount._replace(operation=Operation.SET_TO) if is_signed else amount
    sentence = [x.clause for x in (frame, *neighbors.before, *neighbors.after)]
    if (
        amount.operation == Operation.ADD
        and amount.rate_unit
        and any(x.has("drift") for x in sentence)
    ):
        return amount._replace(operation=Operation.DRIFT)
    if amount.operation in (Operation.EXCLUDE, Operation.DRIFT):
        is_about_data = any(
            x.has("data", "target", "site", "id", "generic", "discard") for x in sentence
        )
        if not is_about_data or (
            subject and subject.kind == "other" and clause.has("other_metric")
        ):
            raise UnusableClaimError("it is not about the target's recorded values")
        return amount
    kind = subject.kind if subject else None
    is_causal = not effect.is_closure and (
        clause.has("causative") or _has_change_noun(clause, effect)
    )
    if kind == "other" or (kind == "event" and not is_causal):
        raise UnusableClaimError(f"it is about {subject and subject.name!r}, not the target")
    if isinstance(amount.value, str):
        raise UnusableClaimError("it states no amount")
    if not effect.is_closure and any(
        "discount" in x.tags
        and not has_tag(clause.tokens[i + 1 : i + 2], "id")
        and not has_tag(clause.tokens[i + 1 : max(i + 2, effect.start)], "target", "generic")
        for i, x in enumerate(clause.tokens)
    ):
        raise UnusableClaimError("its amount is not of the target")
    if clause.has("currency") and not clause.has("metric_money"):
        raise UnusableClaimError("its amount is money, and not of the target")
    if amount.operation == Operation.SET_TO and amount.value and not effect.is_closure:
        is_stated = clause.has("verb", "copula", "future", "exact", "direction") or frame.predicate
        if (
            kind != "target" and not (kind == "site" and clause.has("sell", "exact"))
        ) or not is_stated:
            raise UnusableClaimError("its amount is not of the target")
        is_counted = (
            has_tag(clause.tokens[effect.stop : effect.stop + 1], "target", "measure")
            or frame.predicate
        )
        is_qualified = has_tag(clause.tokens[effect.start :], "activity") or clause.has("only")
        if is_qualified or (effect.is_bare and (clause.has("unknown") or not is_counted)):
            raise UnusableClaimError("it is unclear what its number means")
        if clause.has("average", "normal"):
            raise UnusableClaimError("it describes the usual level")
        if clause.has("sell") and not amount.rate_unit and len(clause.expressions) == 1:
            # "Sells 1,000 from 10 to 14 March" is a total, which only one row can take.
            return amount._replace(rate_unit="total") if clause.expressions[0].last else amount
    if amount.operation in _BOUNDS and frame.tense == Tense.PAST and not frame.expressions:
        raise UnusableClaimError("it reports past results")
    return amount


def _has_change_noun(clause: Clause, effect: Effect) -> bool:
    """Whether the amount is phrased as "a 20% rise" or "a rise of 20%"."""
    return has_tag(clause.tokens[effect.stop : effect.stop + 2], "noun") or any(
        "noun" in first.tags and "of" in second.tags
        for first, second in itertools.pairwise(clause.tokens)
    )


def _select_expressions(frame: Frame, is_covariate: bool) -> list[Expression]:
    """Drops the dates that do not say when the effect applies, and opens a lasting change."""
    clause, expressions = frame.clause, frame.expressions
    for index, token in enumerate(clause.tokens):
        if "time" in token.tags and has_tag(clause.tokens[max(index - 1, 0) : index], "than"):
            raise UnusableClaimError("it compares with another period, not with the normal level")
    points = [x.value for x in expressions if isinstance(x.value, Point)]
    offsets = [point.offset or point.direction or 0 for point in points]
    if (
        len(points) > 1
        and min(offsets) < 0
        and frame.tense != Tense.PAST
        and all(x.role == "on" and not x.last for x in expressions if getattr(x.value, "offset", 0))
    ):
        raise UnusableClaimError("it compares with another period, not with the normal level")
    if any(x.last and x.last.day for x in expressions):
        # A range of dates is more exact than "for the next 32 days".
        expressions = [
            x
            for x in expressions
            if x.last or not (isinstance(x.value, RollingPeriod) or getattr(x.value, "part", None))
        ]
    if len(points) > 1 and points[0].part == "weekend" and all(x.day for x in points):
        # "The weekend of 15 and 16 March" lists its days.
        first = points[0]._replace(part=None, part_index=Point().part_index)
        expressions = [x._replace(value=first) if x.value == points[0] else x for x in expressions]
    if any(point.day for point in points):
        expressions = [x for x in expressions if x.value != Point(unit="weekend", offset=0)]
    # In "0.01 every hour", the cycle is a rate.
    expressions = [
        x
        for x in expressions
        if not (
            isinstance(x.value, Point)
            and x.value.stride == 1
            and x.value.unit in ("hour", "minute")
        )
    ]
    if clause.has("final_day") and len(expressions) == 1:
        return [expressions[0]._replace(role="after")]
    clause = (frame.predicate or frame).clause
    is_lasting = clause.has("become") or (is_covariate and clause.has("direction", "exact"))
    is_single = len(expressions) == 1 and expressions[0].role == "on" and not expressions[0].last
    if (
        is_single
        and is_lasting
        and isinstance(expressions[0].value, Point)
        and not expressions[0].value.stride
    ):
        is_period = (
            not expressions[0].value.day
            and expressions[0].value.time is None
            and expressions[0].value.weekday is None
        )
        if (
            is_covariate
            and not expressions[0].value.part
            and not (is_period and not clause.has("become"))
        ):
            return [expressions[0]._replace(role="from")]
    return expressions
