"""Finds the amount that a clause states: a change, a level, a bound, a closure or a fault."""

from collections.abc import Sequence
from typing import NamedTuple

from spectf_jax.data.temporal.lexicon import Tags, Token
from spectf_jax.data.temporal.points import Point
from spectf_jax.statements.claims import Amount, Operation
from spectf_jax.statements.rules.quantities import find_quantities, get_tags
from spectf_jax.statements.rules.tagging import has_tag

_SKIPPED = frozenset(("about", "currency", "determiner", "only", "colon"))


class Effect(NamedTuple):
    """An amount and the tokens from `start` to `stop` that express it.

    Attributes:
        amount: The amount, or None if it is not exact.
        start: The index of its first token.
        stop: The index after its last token.
        is_closure: Whether it is stated with a word such as "closed".
        is_bare: Whether it is a number with no word that says what it means.
    """

    amount: Amount | None
    start: int
    stop: int
    is_closure: bool = False
    is_bare: bool = False


def _get_prefix(tokens: Sequence[Token], start: int) -> Tags:
    """Returns the tags of the word that governs the quantity at `start`."""
    index = start - 1
    while index >= 0 and _SKIPPED & tokens[index].tags.keys():
        index -= 1
    return get_tags(tokens, index)


def _find_direction(tokens: Sequence[Token], start: int, stop: int) -> int:
    """Returns 1, -1, or 0 if no sign or word gives the direction."""
    if (
        start
        and tokens[start - 1].end == tokens[start].start
        and tokens[start - 1].word in ("+", "-")
    ):
        return 1 if tokens[start - 1].word == "+" else -1
    if has_tag(tokens[:start], "causative") and has_tag(tokens[stop : stop + 4], "subtraction"):
        return -1
    distances = {
        (max(start - index, index - stop + 0.5), token.tags["direction"])
        for index, token in enumerate(tokens)
        if "direction" in token.tags
    }
    return min(distances)[1] if distances else 0


def _find_rate_unit(tokens: Sequence[Token], stop: int) -> str | None:
    for index, token in enumerate(tokens):
        point = getattr(token.tags.get("time"), "value", None)
        if "unit" in token.tags and "per" in get_tags(tokens, index - 1):
            return token.tags["unit"]
        if "rate" in token.tags:
            return token.tags["rate"]
        if (
            index >= stop
            and isinstance(point, Point)
            and point.fields.keys() == {"unit", "stride"}
            and point.unit in ("hour", "minute")
        ):
            return point.unit
    return "total" if has_tag(tokens, "total") else None


def find_effects(
    tokens: Sequence[Token], default_direction: int = 0, is_percentage: bool = False
) -> list[Effect]:
    """Returns the effects of a clause.

    Args:
        tokens: The clause.
        default_direction: The direction of the previous clause, for "and 10% at Station".
        is_percentage: Whether the target is itself measured in percent.
    """
    quantities = find_quantities(tokens)
    effects: list[Effect] = []
    for index, (value, kind, start, stop) in enumerate(quantities):
        prefix = _get_prefix(tokens, start)
        has_next = index + 1 < len(quantities)
        if (
            "site" in prefix
            and kind == "plain"
            and not has_tag(tokens[stop : stop + 1], "measure", "target", "direction")
        ):
            continue
        if "quantifier" in prefix and kind == "plain" and has_tag(tokens[stop : stop + 1], "site"):
            continue
        if has_next and "origin" in prefix and "between" not in prefix:
            continue
        if has_next and has_tag(
            tokens[stop : stop + 1], "covariate", "covariate_price", "discount"
        ):
            continue  # The cause in "a 10% price cut adds 25% to sales".
        if effects and "origin" in prefix:
            continue
        link = tokens[effects[-1].stop : start] if effects else []
        if len(link) == 1 and link[0].tags.keys() & {"dash", "level", "and", "or"}:
            lower = quantities[index - 1]
            is_band = (
                kind == "plain"
                and has_tag(tokens, "stay", "bound")
                and not has_tag(tokens, "direction")
            )
            effects[-1] = Effect(
                Amount(Operation.AT_LEAST, lower[0]) if is_band else None, lower[2], stop
            )
            effects += [Effect(Amount(Operation.AT_MOST, value), lower[2], stop)] * is_band
            continue
        direction = _find_direction(tokens, start, stop) or default_direction
        is_absolute = kind == "plain" or (is_percentage and kind == "points")
        is_absolute |= (
            is_percentage
            and kind == "percent"
            and not has_tag(tokens, "normal")
            and (has_tag(tokens, "bound") or "level" in prefix or not direction)
        )
        if is_absolute:
            effects.append(_read_absolute(tokens, value, start, stop, direction))
        else:
            effects.append(
                Effect(_read_relative(tokens, value, kind, start, stop, direction), start, stop)
            )
    explicit = [effect for effect in effects if not effect.is_bare]
    effects = [x for x in effects if tokens[x.start].word[:1].isdigit()]
    return explicit or _find_qualitative_effect(tokens, bool(effects)) or effects


def _read_relative(
    tokens: Sequence[Token], value: float, kind: str, start: int, stop: int, direction: int
) -> Amount | None:
    prefix, after = _get_prefix(tokens, start), tokens[stop : stop + 4]
    if (
        kind == "points"
        or prefix.keys() & {"bound", "comparison"}
        or has_tag(tokens[:start], "comparison")
    ):
        return None
    if any("bound" in x.tags and "capacity" not in x.tags for x in tokens):
        return None
    if kind == "factor":
        if has_tag(after[:1], "per") and has_tag(after[1:2], "unit"):
            return None
        is_inverse = value > 1 and any(x.tags.get("direction") == -1 for x in after[:1])
        return Amount(Operation.MULTIPLY, 1 / value if is_inverse else value)
    percent = value * 100 if kind == "fraction" else value
    has_comparative = has_tag(tokens[stop:], "comparative") or any(
        x.tags.keys() >= {"noun", "direction"} for x in after[:1]
    )
    is_level = (
        "level" in prefix
        and not has_comparative
        and (has_tag(tokens, "direction", "normal", "operate", "capacity") or not direction)
    )
    if is_level or (
        not _find_direction(tokens, start, stop)
        and (has_tag(after, "normal", "capacity") or (kind == "fraction" and not direction))
    ):
        is_share = (
            not has_tag(tokens, "normal", "capacity", "operate", "direction") and kind != "fraction"
        )
        is_share |= (
            not has_tag(tokens, "normal", "capacity", "operate", "direction", "copula")
            and "level" not in prefix
        )
        # "Harbour at 70%" is a level, and "Harbour is 70% of sales" is a share.
        is_share &= not (
            "level" in prefix
            and has_tag(tokens[max(start - 3, 0) : start], "id")
            and not has_tag(after[:1], "of")
        )
        is_share &= not (
            kind == "fraction" and has_tag(tokens, "sell") and "of" not in get_tags(tokens, stop)
        )
        return None if is_share else Amount(Operation.PERCENT_OF_NORMAL, percent)
    return Amount(Operation.PERCENT_CHANGE, direction * percent) if direction else None


def _read_absolute(
    tokens: Sequence[Token], value: float, start: int, stop: int, direction: int
) -> Effect:
    prefix, rate_unit = _get_prefix(tokens, start), _find_rate_unit(tokens, stop)
    is_negative = (
        start > 0 and tokens[start - 1].word == "-" and tokens[start - 1].end == tokens[start].start
    )
    signed = -value if is_negative else value
    bounds = [
        (abs(index - start), x.tags["bound"]) for index, x in enumerate(tokens) if "bound" in x.tags
    ]
    comparisons = [x.tags["comparison"] for x in tokens[:start] if "comparison" in x.tags]
    if not comparisons and "threshold" in prefix and has_tag(tokens, "negation"):
        comparisons = [prefix["threshold"]]
    has_comparative = has_tag(tokens[stop : stop + 3], "comparative")
    if has_tag(tokens, "only") and has_tag(tokens, "availability") and not direction:
        bounds = [(0, "at_most")]
    if comparisons:
        # "Will not exceed" and "stays below" are bounds. "Will exceed" is only an expectation.
        is_negated = has_tag(tokens, "negation", "no")
        side = comparisons[-1] * (-1 if is_negated else 1)
        if not (is_negated or bounds or has_tag(tokens, "stay")):
            return Effect(None, start, stop)
        bounds = [(0, "at_least" if side > 0 else "at_most")]
    if bounds:
        if has_comparative or (
            direction and "by" in prefix and "level" not in prefix and has_tag(tokens, "direction")
        ):
            return Effect(None, start, stop)
        return Effect(Amount(Operation(min(bounds)[1]), signed, rate_unit), start, stop)
    if has_tag(tokens, "drift") and rate_unit:
        return Effect(Amount(Operation.DRIFT, (direction or 1) * value, rate_unit), start, stop)
    if direction and not has_comparative and has_tag(tokens[max(start - 2, 0) : start], "cause"):
        return Effect(None, start, stop)  # "Put it down for 75" may be a level or a change.
    if direction and ("level" not in prefix or has_comparative):
        return Effect(Amount(Operation.ADD, direction * value, rate_unit), start, stop)
    is_bare = not (
        prefix.keys() & {"level", "copula", "exact"} or has_tag(tokens, "exact") or value == 0
    )
    return Effect(Amount(Operation.SET_TO, signed, rate_unit), start, stop, is_bare=is_bare)


def _find_qualitative_effect(tokens: Sequence[Token], has_number: bool) -> list[Effect]:
    zero = Amount(Operation.SET_TO, 0.0)
    for index, token in enumerate(tokens):
        tags, following = token.tags, tokens[index + 1 : index + 4]
        is_negated_activity = (
            "activity" in tags
            and not has_tag(tokens, "normal", "direction", "closure")
            and (
                has_tag(tokens, "negation", "no", "nothing")
                or (has_tag(tokens[:1], "only") and has_tag(tokens[1:2], "id"))
            )
        )
        is_down = (
            "down" in tags
            and (
                has_tag(tokens[: index + 1], "copula", "go")
                or (has_tag(tokens[index - 1 : index], "id", "site") and has_tag(tokens, "cause"))
            )
            and not has_tag(tokens, "target", "generic", "degree")
            and not (index == 0 and "cancellation" in tags)
        )
        is_down |= (
            "particle" in tags
            and all(x.tags.keys() & {"punctuation"} for x in tokens[index + 1 :])
            and not has_tag(tokens, "target", "generic", "direction")
        )
        if "closure" in tags or is_negated_activity or is_down:
            return [
                Effect(None if has_number and is_down else zero, index, index + 1, is_closure=True)
            ]
        head = [x for x in following if not x.tags.keys() & {"of", "modifier", "time"}][:1]
        if (
            ("no" in tags or ("any" in tags and has_tag(tokens[:index], "negation")))
            and has_tag(head, "target", "generic")
            and not has_tag(tokens, "direction", "impact")
        ):
            return [Effect(zero, index, index + 1)]
        if (
            "cancellation" in tags
            and has_tag(tokens[:index], "target")
            and has_tag(tokens[:index], "all")
        ):
            return [Effect(zero, index, index + 1)]
    faults = [index for index, token in enumerate(tokens) if "fault" in token.tags]
    return [Effect(Amount(Operation.EXCLUDE), index, index + 1) for index in faults[:1]]
