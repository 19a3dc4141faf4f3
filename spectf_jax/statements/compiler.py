"""Converts claims to table rows, and describes each in words."""

import datetime
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from spectf_jax.data.temporal.points import DAY, Duration, Interval, add_duration
from spectf_jax.data.temporal.schedule import OPEN_END
from spectf_jax.statements.claims import Amount, Claim, Operation, Statement, UnusableClaimError
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.scheduling import resolve_claim

Row = dict[str, Any]

MAX_ROWS_PER_CLAIM = 100_000
_MAX_LISTED_ITEMS = 6
_BOUNDS = (Operation.AT_LEAST, Operation.AT_MOST)
_DESCRIPTIONS = {
    "percent": "{:+.4g}%",
    "add": "add {:.10g}",
    "at_least": "at least {:.10g}",
    "at_most": "at most {:.10g}",
    "set_to": "set to {:.10g}",
    "exclude": "recorded values excluded",
    "value": "set to {}",
}


def compile_claim(
    claim: Claim, statement: Statement, context: StatementContext
) -> tuple[list[Row], str]:
    """Returns the rows of `claim`, and its series, dates and amount in words.

    Raises:
        UnusableClaimError: The claim cannot be applied safely.
    """
    series = _select_series(claim, statement, context)
    if claim.probability is not None and not 0 < claim.probability <= 1:
        raise UnusableClaimError(f"its probability is {claim.probability:g}")
    intervals = []
    if claim.expressions:
        intervals = resolve_claim(claim, statement.published or context.as_of, context)
    elif claim.amount.operation not in _BOUNDS and claim.covariate not in context.covariates:
        raise UnusableClaimError("it states no date")
    if claim.amount.operation == Operation.DRIFT:
        cells = list(_expand_drift(claim.amount, intervals[0], context))
        change = f"drift of {claim.amount.value:+g} per {claim.amount.rate_unit}"
    else:
        column, value = _convert_amount(claim, intervals, context)
        dates = [_format_interval(x, claim, context) for x in intervals] or [{}]
        cells, change = [{**x, column: value} for x in dates], _DESCRIPTIONS[column].format(value)
    if len(cells) * math.prod(map(len, series.values())) > MAX_ROWS_PER_CLAIM:
        raise UnusableClaimError(f"it needs over {MAX_ROWS_PER_CLAIM:,} rows")
    shared = {
        "covariate": claim.covariate,
        "probability": claim.probability,
        "published": statement.published and _format_time(statement.published),
        "source": claim.source,
    }
    shared = {name: value for name, value in shared.items() if value is not None}
    rows = [
        {**dict(zip(series, ids, strict=True)), **cell, **shared}
        for ids in itertools.product(*series.values())
        for cell in cells
    ]
    return rows, _describe_claim(claim, series, intervals, change, context)


def _select_series(
    claim: Claim, statement: Statement, context: StatementContext
) -> dict[str, list[Any]]:
    for name, values in statement.ids.items():
        if values[0] not in list(context.ids[name]):
            raise UnusableClaimError(f"there is no {name} {values[0]!r}")
    series = {name: list(values) for name, values in {**statement.ids, **claim.included}.items()}
    if len(claim.excluded) > 1:
        raise UnusableClaimError("its exception names several id columns")
    for name, excluded in claim.excluded.items():
        series[name] = [x for x in series.get(name, context.ids[name]) if x not in excluded]
        if not series[name]:
            raise UnusableClaimError("its exception leaves no series")
    is_closure = claim.amount[:2] == (Operation.SET_TO, 0)
    has_target = any(set(values) <= set(context.targets) for values in series.values())
    if len(context.targets) > 1 and not (has_target or is_closure or claim.covariate):
        raise UnusableClaimError("it does not name one of the targets")
    return series


def _convert_amount(
    claim: Claim, intervals: list[Interval], context: StatementContext
) -> tuple[str, Any]:
    """Returns the table column and the cell for the claim's amount."""
    operation, value, rate_unit = claim.amount
    if claim.covariate and claim.probability is not None:
        raise UnusableClaimError("a covariate cannot have a probability")
    if claim.covariate in context.covariates:
        _check_covariate_value(claim, context.covariate_levels.get(str(claim.covariate), ()))
    if claim.covariate and operation == Operation.SET_TO:
        return "value", value
    if claim.covariate and operation in (*_BOUNDS, Operation.EXCLUDE):
        raise UnusableClaimError(f"it gives no value of {claim.covariate!r}")
    if operation == Operation.EXCLUDE:
        return "exclude", True
    value = float(value)
    percent = {
        Operation.PERCENT_CHANGE: value,
        Operation.PERCENT_OF_NORMAL: value - 100,
        Operation.MULTIPLY: 100 * (value - 1),
    }.get(operation)
    if percent is not None:
        if percent < -100:
            raise UnusableClaimError("it is a decrease of over 100%")
        return "percent", round(percent, 6)
    if rate_unit == "total":
        if not intervals or intervals[-1].end == OPEN_END:
            raise UnusableClaimError("it gives a total but no end date")
        step_count = sum(_count_steps(interval, context) for interval in intervals)
        if step_count > 1 and operation != Operation.ADD:
            raise UnusableClaimError("it gives a total over several rows")
        value /= max(step_count, 1)
    elif rate_unit and value and not claim.covariate:
        origin = datetime.datetime(2001, 1, 1)
        if add_duration(origin, Duration(1, rate_unit)) != add_duration(origin, context.step):
            raise UnusableClaimError(f"its amount is per {rate_unit}, unlike the series' rows")
    return str(operation), value


def _check_covariate_value(claim: Claim, levels: Sequence[Any]) -> None:
    """Rejects a label for a numeric covariate, and all but a known label for a categorical one."""
    operation, value, _ = claim.amount
    labels = [level.casefold() for level in levels if isinstance(level, str)]
    label = value.casefold() if isinstance(value, str) else f"{value:g}"
    if labels and (operation != Operation.SET_TO or label not in labels):
        raise UnusableClaimError(f"it gives none of the known levels of {claim.covariate!r}")
    if not labels and isinstance(value, str):
        raise UnusableClaimError(f"it gives no number for {claim.covariate!r}")


def _count_steps(interval: Interval, context: StatementContext) -> int:
    step = add_duration(interval.start, context.step) - interval.start
    return round((interval.end - interval.start) / step)


def _expand_drift(amount: Amount, interval: Interval, context: StatementContext) -> Iterator[Row]:
    """Yields one `add` row per step. The first step already has one step's error."""
    start, end = interval.start, min(interval.end, context.forecast_end)
    if _count_steps(Interval(start, end), context) > MAX_ROWS_PER_CLAIM:
        raise UnusableClaimError(f"it needs over {MAX_ROWS_PER_CLAIM:,} rows")
    if amount.rate_unit in (None, "total"):
        raise UnusableClaimError("it does not say how fast the drift grows")
    unit_length = add_duration(start, Duration(1, amount.rate_unit)) - start
    while start < end:
        stop = add_duration(start, context.step)
        error = float(amount.value) * ((stop - interval.start) / unit_length)
        yield {**_format_dates(Interval(start, stop)), "add": round(error, 10)}
        start = stop


def _format_time(time: datetime.datetime) -> str:
    return time.isoformat(" ").removesuffix(" 00:00:00")


def _format_dates(interval: Interval) -> Row:
    """An end date is inclusive and an end time is exclusive, as in a table of adjustments."""
    start, end = interval
    if end == OPEN_END:
        return {"date": _format_time(start), "end_date": "onwards"}
    if start.time() == end.time() == datetime.time() and start < end:
        return {"date": _format_time(start), "end_date": _format_time(end - DAY)}
    return {"date": start.isoformat(" "), "end_date": end.isoformat(" ")}


def _format_interval(interval: Interval, claim: Claim, context: StatementContext) -> Row:
    if claim.is_sample and interval.end - interval.start <= DAY * (not context.is_intraday):
        return {"date": _format_time(interval.start)}
    return _format_dates(interval)


def _join_items(items: list[str]) -> str:
    remainder = len(items) - _MAX_LISTED_ITEMS
    return ", ".join(items[:_MAX_LISTED_ITEMS]) + f" and {remainder:,} more" * (remainder > 0)


def _describe_interval(interval: Interval) -> str:
    first, last = _format_dates(interval).values()
    if last == "onwards":
        return f"from {first} onwards"
    return f"on {first}" if first == last else f"from {first} to {last}"


def _describe_claim(
    claim: Claim,
    series: dict[str, list[Any]],
    intervals: list[Interval],
    change: str,
    context: StatementContext,
) -> str:
    quantity = claim.covariate or ", ".join(context.targets)
    scope = "; ".join(
        f"{name} {_join_items([str(x) for x in ids])}" for name, ids in series.items()
    )
    scope = f" of {scope}" if scope else " of all series" * bool(context.ids)
    dates = _join_items([_describe_interval(x) for x in intervals]) or "at all times"
    probability = "" if claim.probability is None else f", with probability {claim.probability:.0%}"
    return f"{quantity}{scope}: {change} {dates}{probability}"
