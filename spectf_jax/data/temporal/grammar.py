"""The rules that convert sequences of tags to dates, times and durations."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from spectf_jax.data.temporal.lexicon import Token
from spectf_jax.data.temporal.points import Duration, Point

Values = dict[str, Any]


class Atom(NamedTuple):
    """The value of the tokens from `start` to `stop`.

    An incomplete atom, such as the "3" of "3 to 7 March", counts only beside a complete one.
    """

    start: int
    stop: int
    value: Any
    is_complete: bool = True


class RollingPeriod(NamedTuple):
    """The `duration` after the reference time or, if `direction` is -1, before it."""

    duration: Duration
    direction: int


def _build_date(values: Values) -> Point:
    return Point(values.get("year"), values["month"], values.get("day", values.get("ordinal")))


def _build_time(values: Values) -> Point:
    seconds = values["clock"] if "clock" in values else round(values["hour"] * 3600)
    if "meridiem" in values and seconds < 13 * 3600:
        seconds = seconds % 43200 + values["meridiem"] * 3600
    return Point(time=seconds)


def _build_offset(values: Values) -> Point:
    count, unit = (
        int(values["number"]) * (-1 if "ago" in values or "ago_prefix" in values else 1),
        values["unit"],
    )
    if day_count := {"week": 7, "fortnight": 14}.get(unit):
        count, unit = count * day_count, "day"
    return Point(unit=unit, offset=count)


def _build_duration(values: Values) -> Duration:
    return Duration(values.get("number", 1), values["unit"])


def _build_rolling_period(values: Values) -> RollingPeriod:
    return RollingPeriod(_build_duration(values), values["direction"] or 1)


def _build_relative(values: Values) -> Point | RollingPeriod:
    if values.get("unit") in ("fortnight", "hour"):
        return _build_rolling_period(values)
    if "unit" in values:
        return Point(unit=values["unit"], offset=values["direction"])
    return Point(
        month=values.get("month"), weekday=values.get("weekday"), direction=values["direction"]
    )


def _build_part(values: Values) -> Point:
    index = values.get("ordinal", -1)
    if values.get("unit") == "quarter" and 1 <= index <= 4:
        return Point(quarter=index)
    return Point(
        weekday=values.get("weekday"),
        part=values.get("unit", "weekday" if "weekday" in values else "half"),
        part_index=index,
        part_length=int(values.get("number", 1)),
    )


def _build_recurrence(values: Values) -> Point:
    stride = int(values.get("number") or values.get("ordinal") or values["every"])
    return Point(weekday=values.get("weekday"), unit=values.get("unit"), stride=max(stride, 1))


# In a pattern, `a|b` matches either tag, `a?` is optional, and `!a` is a negative lookahead.
_RULES: list[tuple[str, Callable[[Values], Any]]] = [
    ("date", lambda values: values["date"]),
    ("day|ordinal of? month !percent", _build_date),
    ("day|ordinal of? month dot? of? year !percent", _build_date),
    ("month dot? the? day|ordinal !percent|month|unit|meridiem", _build_date),
    ("month dot? the? day|ordinal comma? year", _build_date),
    ("month of? year", _build_date),
    ("holiday", lambda values: Point(None, *divmod(values["holiday"], 100))),
    ("easter", lambda values: Point(easter_offset=values["easter"])),
    ("weekday", lambda values: Point(weekday=values["weekday"])),
    ("relative_day", lambda values: Point(unit="day", offset=values["relative_day"])),
    ("week_label number", lambda values: Point(week=int(values["number"]))),
    ("quarter", lambda values: Point(quarter=values["quarter"])),
    ("clock meridiem|oclock?", _build_time),
    ("hour meridiem|oclock", _build_time),
    ("hour oclock meridiem", _build_time),
    ("at_hour hour oclock? meridiem? !percent", _build_time),
    ("direction unit|weekday|month !of_period", _build_relative),
    (
        "unit|weekday postfix_direction",
        lambda values: _build_relative({**values, "direction": values["postfix_direction"]}),
    ),
    ("direction number unit", _build_rolling_period),
    ("number direction unit", _build_rolling_period),
    ("in number unit", _build_offset),
    ("number unit ago|hence", _build_offset),
    ("ago_prefix number unit", _build_offset),
    ("ordinal|final number? unit|weekday|half", _build_part),
    (
        "ordinal|final period_of",
        lambda values: _build_part({**values, "unit": values["period_of"]}),
    ),
    ("number ordinal|final unit", _build_part),
    ("part", lambda values: Point(part=values["part"])),
    (
        "part of? the? unit !postfix_direction",
        lambda values: Point(part=values["part"], unit=values["unit"], offset=0),
    ),
    ("period_of", lambda values: Point(part=values["period_of"], part_index=0)),
    ("current", lambda values: Point(unit=values["current"], offset=0)),
    ("every number|ordinal? unit|weekday", _build_recurrence),
    ("recurring_weekday", lambda values: Point(weekday=values["recurring_weekday"], stride=1)),
    ("recurring_unit", lambda values: Point(unit=values["recurring_unit"], stride=1)),
    ("for about? number extra? unit", _build_duration),
    ("for number period_of", lambda values: Duration(values["number"], values["period_of"])),
    ("for the unit", _build_duration),
    ("number extra? unit later?", _build_duration),
]
_INCOMPLETE_RULES: list[tuple[str, Callable[[Values], Any]]] = [
    ("month", _build_date),
    ("year !percent|unit", lambda values: Point(year=values["year"])),
    (
        "day|ordinal !percent|unit",
        lambda values: Point(day=values.get("day", values.get("ordinal"))),
    ),
]


class _Element(NamedTuple):
    tags: tuple[str, ...]
    is_optional: bool
    is_negated: bool


@functools.cache
def _index_rules() -> dict[str, list[tuple[list[_Element], Callable[[Values], Any], bool]]]:
    """Indexes the parsed rules by each tag that they may start with."""
    index: dict[str, list[Any]] = {}
    for rules, is_complete in ((_RULES, True), (_INCOMPLETE_RULES, False)):
        for pattern, build in rules:
            elements = [
                _Element(tuple(item.strip("!?").split("|")), item[-1] == "?", item[0] == "!")
                for item in pattern.split()
            ]
            for tag in elements[0].tags:
                index.setdefault(tag, []).append((elements, build, is_complete))
    return index


def _match_rule(
    elements: list[_Element], tokens: Sequence[Token], index: int
) -> tuple[int, Values] | None:
    values: Values = {}
    for names, is_optional, is_negated in elements:
        tags = tokens[index].tags if index < len(tokens) else {}
        for name in names:
            if name in tags:
                if is_negated:
                    return None
                values[name], index = tags[name], index + 1
                break
        else:
            if not (is_optional or is_negated):
                return None
    return index, values


def find_atoms(text: str, tokens: Sequence[Token]) -> Iterator[Atom]:
    """Yields the longest match of any rule, from left to right."""
    rules, stop = _index_rules(), 0
    for start, token in enumerate(tokens):
        if start < stop:
            continue
        longest = None
        for tag in token.tags:
            for elements, build, is_complete in rules.get(tag, ()):
                match = _match_rule(elements, tokens, start)
                if match and (longest is None or match[0] > longest.stop):
                    atom = Atom(start, match[0], build(match[1]), is_complete)
                    longest = atom if _is_temporal(text, tokens, atom) else longest
        if longest:
            stop = longest.stop
            yield longest


def _is_temporal(text: str, tokens: Sequence[Token], atom: Atom) -> bool:
    """Rejects matches such as "15 may close", "250 a day" and "1/3 of sales"."""
    first = tokens[atom.start]
    before = tokens[atom.start - 1].tags if atom.start else {}
    after = tokens[atom.stop].tags if atom.stop < len(tokens) else {"dot": True}
    has_preposition = not before.keys().isdisjoint(("on", "from", "until", "range_from", "the"))
    if isinstance(atom.value, RollingPeriod) and first.tags.keys() & {"number", "for"}:
        # "Les 3 prochains jours" is a period. "3.50 next week" and "will last 2 weeks" are not.
        return "the" in before
    last, second_to_last = tokens[atom.stop - 1].tags, tokens[atom.stop - 2].tags
    if "in" in first.tags and "article" in second_to_last and last.get("unit") in ("day", "hour"):
        return False  # The rate in "300 in a day".
    if isinstance(atom.value, Duration):
        if "the" in second_to_last and "for" in first.tags:
            return "from" in after
        if "direction" in first.tags and "the" in before:
            return False
        if atom.value.unit == "quarter":
            return "for" in first.tags
        return "article" not in first.tags or "later" in tokens[atom.stop - 1].tags
    if "final" in first.tags and getattr(atom.value, "part", None):
        # "Last week" is the previous one, unless a period follows.
        return "period_of" in tokens[atom.stop - 1].tags or bool(
            after.keys() & {"of", "month", "in"}
        )
    if "fraction" in first.tags:
        return has_preposition or "weekday" in before
    if "month" in first.tags and "of" in after and atom.stop + 1 < len(tokens):
        return "month" not in tokens[atom.stop + 1].tags
    for token in tokens[atom.start : atom.stop]:
        if "homograph" in token.tags and text[token.start].islower():
            is_delimited = bool(after) and "function" not in after
            if "weekday" in token.tags and "the" in before:
                return False
            has_preposition |= text[token.start - 1 : token.start] == "-"
            return has_preposition or (is_delimited and token is not first) or "to" in before
    return True
