"""Resolves the dates of a claim against the series, and rejects those that are unsafe."""

import datetime

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.points import DAY, Interval, Point, Tense, add_duration
from spectf_jax.data.temporal.schedule import OPEN_END, Reference, resolve_schedule
from spectf_jax.statements.claims import Claim, Operation, UnusableClaimError
from spectf_jax.statements.context import StatementContext

# A past date with no year is taken as last year's news if it is older than this.
_MAX_ANOMALY_AGE = 270 * DAY


def resolve_claim(
    claim: Claim, now: datetime.datetime, context: StatementContext
) -> list[Interval]:
    """Returns the intervals of `claim`, written at `now`.

    Raises:
        UnusableClaimError: The dates are vague, ambiguous or outside the series.
    """
    try:
        intervals = _resolve_day_order(claim, now, context)
    except (ValueError, OverflowError) as error:
        raise UnusableClaimError(f"its dates are unclear: {error}") from error
    if claim.covariate:
        return intervals
    if any(start == end for start, end in intervals):
        if not context.is_intraday:
            raise UnusableClaimError("it gives a time of day but no period")
        intervals = [
            Interval(x.start, max(x.end, add_duration(x.start, context.step))) for x in intervals
        ]
    has_time = any(x.time() != datetime.time() for y in intervals for x in y if x != OPEN_END)
    if has_time and not context.is_intraday:
        raise UnusableClaimError("it affects only a part of a day")
    if claim.amount.operation == Operation.EXCLUDE:
        intervals = [
            Interval(start, min(end, context.forecast_start) if end == OPEN_END else end)
            for start, end in intervals
            if start < context.forecast_start
        ]
        if not intervals:
            raise UnusableClaimError("it states no amount")
    if not intervals or intervals[-1].end <= context.first_date:
        raise UnusableClaimError("its dates are outside the series")
    if intervals[0].start < now and (claim.tense == Tense.PAST or intervals[-1].end <= now):
        _check_past_claim(claim, intervals, now)
    return intervals


def _list_points(expressions: list[Expression]) -> list[Point]:
    return [x for item in expressions for x in (item.value, item.last) if isinstance(x, Point)]


def _check_past_claim(claim: Claim, intervals: list[Interval], now: datetime.datetime) -> None:
    """Separates an anomaly on stated days from a report of past results."""
    points, operation = _list_points(claim.expressions), claim.amount.operation
    is_last_year = any(
        (point.unit == "year" and point.offset) or (point.month and point.direction)
        for point in points
    )
    is_old = now - intervals[-1].start > _MAX_ANOMALY_AGE and not any(x.year for x in points)
    if is_last_year or is_old:
        raise UnusableClaimError("it is about an earlier year")
    is_outage = operation == Operation.SET_TO and claim.amount.value == 0
    if is_outage or operation in (Operation.EXCLUDE, Operation.DRIFT):
        return
    if now - intervals[-1].start > _MAX_ANOMALY_AGE:
        raise UnusableClaimError("it is about an earlier year")
    if operation == Operation.SET_TO or not any(point.day for point in points):
        raise UnusableClaimError("it reports past results")


def _resolve_day_order(
    claim: Claim, now: datetime.datetime, context: StatementContext
) -> list[Interval]:
    """Reads a date such as 12/03 in the only order that starts within the forecast."""
    points = _list_points(claim.expressions)
    if not any(point.is_ambiguous for point in points):
        return _resolve_tense(claim, claim.expressions, now, context)
    swapped = [
        x._replace(value=_swap_day_and_month(x.value), last=_swap_day_and_month(x.last))
        for x in claim.expressions
    ]
    candidates = []
    for expressions in (claim.expressions, swapped):
        try:
            intervals = _resolve_tense(claim, expressions, now, context)
        except ValueError:
            continue
        if all(now <= interval.start < context.forecast_end for interval in intervals):
            candidates.append(intervals)
    if len(candidates) != 1:
        raise ValueError("the day and the month could be in either order")
    return candidates[0]


def _swap_day_and_month(point: object) -> Point:
    if isinstance(point, Point) and point.is_ambiguous:
        return point._replace(day=point.month, month=point.day)
    return point  # type: ignore[return-value]


def _resolve_tense(
    claim: Claim, expressions: list[Expression], now: datetime.datetime, context: StatementContext
) -> list[Interval]:
    history = Interval(context.first_date, context.forecast_start)
    # A statement that was published earlier has applied since then.
    start = (
        context.forecast_start
        if now >= context.last_date
        else now + DAY * (not context.is_intraday)
    )
    reference = Reference(now, Interval(start, context.forecast_end))
    if claim.tense == Tense.PAST:
        reference = Reference(now, history, Tense.PAST)
    for antecedent in claim.antecedent:
        reference = reference._replace(previous=tuple(resolve_schedule(antecedent, reference)))
    if claim.covariate and claim.covariate not in context.covariates:
        reference = reference._replace(window=Interval(history.start, context.forecast_end))
    intervals = resolve_schedule(expressions, reference)
    if claim.tense == Tense.FUTURE and intervals and intervals[-1].end <= now:
        intervals = resolve_schedule(expressions, reference._replace(tense=Tense.FUTURE))
    _check_weekdays(expressions, intervals)
    return intervals


def _check_weekdays(expressions: list[Expression], intervals: list[Interval]) -> None:
    for point in _list_points(expressions):
        if point.weekday is None or not point.day:
            continue
        days = [day for x in intervals for day in (x.start, x.end - DAY) if day.day == point.day]
        if days and all(day.weekday() != point.weekday for day in days):
            raise ValueError(f"{days[0]:%Y-%m-%d} is a {days[0]:%A}")
