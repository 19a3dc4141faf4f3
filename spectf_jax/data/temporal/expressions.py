"""Combines atoms into ranges and lists, and gives each the role of its preposition."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from spectf_jax.data.temporal.grammar import Atom, RollingPeriod, find_atoms
from spectf_jax.data.temporal.lexicon import Token, split_words
from spectf_jax.data.temporal.points import Duration, Point
from spectf_jax.data.temporal.tokens import LANGUAGES, count_languages, tag_tokens

_ROLES = ("except", "since", "from", "after", "until", "before")
_FILLERS = frozenset(("the", "on", "of", "at"))
_MAX_LINK_TOKENS = 3


class Expression(NamedTuple):
    """A temporal phrase between the character offsets `start` and `end`.

    Attributes:
        start: The offset of the phrase, with its preposition.
        end: The offset after it.
        role: `on`, `from`, `since`, `after`, `until`, `before` or `except`. A phrase with no value
            is `open` ("onwards"), or refers to an earlier period: `same`, `subsequent`,
            `from_then`, `following_day`, `following_week` or `preceding_day`.
        value: The date, time or duration.
        last: The inclusive end, if `value` starts a range.
    """

    start: int
    end: int
    role: str
    value: Point | Duration | RollingPeriod | None = None
    last: Point | None = None


def extract_expressions(text: str, language: str | None = None) -> list[Expression]:
    """Returns the temporal expressions of `text`. By default, `language` is detected."""
    words = split_words(text)
    language = language or max(LANGUAGES, key=count_languages(words).__getitem__)
    return parse_expressions(text, tag_tokens(words, language))


def parse_expressions(text: str, tokens: Sequence[Token]) -> list[Expression]:
    """Returns the temporal expressions among the `tokens` of `text`, in order."""
    atoms = _merge_atoms(tokens, list(find_atoms(text, tokens)))
    links = [_classify_link(text, tokens, *pair) for pair in itertools.pairwise(atoms)]
    _complete_atoms(tokens, atoms, links)
    expressions: list[Expression] = []
    for index, atom in enumerate(atoms):
        if not atom.is_complete:
            continue
        start, end = _find_prefix(tokens, atom.start), tokens[atom.stop - 1].end
        link = links[index - 1] if index and atoms[index - 1].is_complete else None
        # "Sundays until 30 March" is not a range.
        is_bounded_cycle = (
            link
            and atoms[index - 1].value.stride
            and (atom.value.weekday is None or atom.value.day)
        )
        if link == "range" and expressions[-1].last is None and not is_bounded_cycle:
            role = "except" if expressions[-1].role == "except" else "on"
            expressions[-1] = expressions[-1]._replace(end=end, role=role, last=atom.value)
            continue
        prefix = {tag for token in tokens[start : atom.start] for tag in token.tags}
        role, offset = next((role for role in _ROLES if role in prefix), "on"), tokens[start].start
        if link == "list" and role == "on" and expressions[-1].role in ("on", "except"):
            role, offset = expressions[-1].role, expressions[-1].end
        expressions.append(Expression(offset, end, role, atom.value))
    ends = {expression.end for expression in expressions}
    expressions += [
        Expression(token.start, token.end, token.tags["reference"])
        for token in tokens
        if "reference" in token.tags and token.end not in ends
    ]
    return sorted(expressions, key=lambda expression: expression.start)


def _merge_atoms(tokens: Sequence[Token], atoms: list[Atom]) -> list[Atom]:
    """Merges adjacent points whose fields are disjoint, as in "Monday, 3 March at 9:00"."""
    merged: list[Atom] = []
    for atom in atoms:
        previous = merged[-1] if merged else None
        if previous and _can_merge(tokens, previous, atom):
            value = previous.value._replace(**atom.value.fields)
            merged[-1] = Atom(previous.start, atom.stop, value)
        else:
            merged.append(atom)
    return merged


def _can_merge(tokens: Sequence[Token], left: Atom, right: Atom) -> bool:
    link = tokens[left.stop : right.start]
    if len(link) > _MAX_LINK_TOKENS or not all(isinstance(x.value, Point) for x in (left, right)):
        return False
    if not all("comma" in token.tags or _FILLERS & token.tags.keys() for token in link):
        return False
    first, second = left.value, right.value
    if first.fields.keys() & second.fields.keys():
        return False
    if first.stride or second.stride:
        return second.unit == "month" and bool(first.day or first.part)
    if not right.is_complete:
        if second.day:
            return first.weekday is not None or first.part_index == 0
        return bool(first.part or (second.year and (first.quarter or first.week)))
    if not left.is_complete:
        is_ordinal = "ordinal" in tokens[left.start].tags
        return (is_ordinal and second.unit == "month") or bool(
            first.month and second.unit == "year"
        )
    return True


def _classify_link(text: str, tokens: Sequence[Token], left: Atom, right: Atom) -> str | None:
    """Returns `range`, `list` or None for the tokens between two atoms."""
    link = tokens[left.stop : right.start]
    if len(link) > _MAX_LINK_TOKENS or not all(isinstance(x.value, Point) for x in (left, right)):
        return None
    if text[tokens[left.stop - 1].end : tokens[right.start].start] == "-":
        return "range"
    connectors = [
        token.tags
        for token in link
        if token.tags.keys() & {"to", "until"} or not _FILLERS & token.tags.keys()
    ]
    if not link and "to" in tokens[right.start].tags:
        connectors = [tokens[right.start].tags]
    if not connectors or not all(x.keys() & {"to", "until", "and", "comma"} for x in connectors):
        return None
    prefix = tokens[_find_prefix(tokens, left.start) : left.start]
    if any(tags.keys() & {"to", "until"} for tags in connectors):
        if any("and" in tags for tags in connectors):
            return None
        return "range"
    is_between = any("between" in token.tags for token in prefix) and "and" in connectors[0]
    return "range" if is_between else "list"


def _complete_atoms(tokens: Sequence[Token], atoms: list[Atom], links: list[str | None]) -> None:
    """Copies the fields that linked atoms share, as the month in "3, 5 and 7 March"."""
    for index, atom in enumerate(atoms):
        if not atom.is_complete and _is_marked_as_date(tokens, atom):
            atoms[index] = atom._replace(is_complete=True)
    for index in reversed(range(len(links))):
        before = tokens[atoms[index].start - 1].tags if atoms[index].start else {}
        is_value = "value_prefix" in before and tokens[atoms[index].stop].word != "-"
        if "of" in before and index and atoms[index - 1].stop == atoms[index].start - 1:
            is_value = False  # As in "the weekend of 15 and 16 March".
        is_value |= "article" in before
        if links[index] and (atoms[index].is_complete or not is_value):
            atoms[index] = _inherit_fields(tokens, atoms[index], atoms[index + 1], links[index])
    for index, link in enumerate(links):
        atom = atoms[index + 1]
        after = tokens[atom.stop].tags if atom.stop < len(tokens) else {"dot": True}
        # In "on March 3, 20 extra units", the number is not a day.
        if link == "range" or (
            link
            and (
                atom.is_complete
                or atom.value.month
                or after.keys() & {"dot", "comma", "and", "function", "for"}
            )
        ):
            atoms[index + 1] = _inherit_fields(tokens, atom, atoms[index], link, is_forward=True)


def _inherit_fields(
    tokens: Sequence[Token], atom: Atom, source: Atom, link: str | None, is_forward: bool = False
) -> Atom:
    point, other = atom.value, source.value
    if not source.is_complete and not (point.month and other.month):
        return atom
    names: tuple[str, ...] = ()
    if other.time is not None and not atom.is_complete and "hour" in tokens[atom.start].tags:
        seconds = tokens[atom.start].tags["hour"] * 3600
        is_afternoon = seconds + 43200 < other.time or (is_forward and seconds < other.time)
        is_date = is_forward and "ordinal" in tokens[atom.start].tags
        if link == "range" and not is_date:
            point = Point(time=seconds + 43200 * is_afternoon)
            atom = Atom(atom.start, atom.stop, point)
    is_numeric = "date" in tokens[source.start].tags or other.time is not None
    if is_forward and link == "list" and is_numeric and not atom.is_complete:
        return atom
    if point.fields.keys() == {"time"}:
        names = () if is_forward else tuple(other.fields.keys() - {"time"})
    elif point.day and not point.month and other.day:
        names = (
            ("year", "month", "unit", "offset") if not is_forward or point.day > other.day else ()
        )
    elif point.month and other.month and bool(point.day) == bool(other.day):
        names = ("year",) if not is_forward and point.month <= other.month else ()
    elif point.weekday is not None and other.weekday is not None and not point.day:
        names = ("unit", "offset", "stride", "week") if not other.day else ()
    elif other.week and point.day and not atom.is_complete:
        return Atom(atom.start, atom.stop, Point(week=point.day))
    else:
        return atom
    inherited = {name: getattr(other, name) for name in names if getattr(point, name) is None}
    return Atom(atom.start, atom.stop, point._replace(**inherited))


def _is_marked_as_date(tokens: Sequence[Token], atom: Atom) -> bool:
    """Whether an incomplete atom is a date by itself, as in "in March" or "on the 12th"."""
    tags = tokens[atom.start].tags
    prefix = {
        tag for token in tokens[_find_prefix(tokens, atom.start) : atom.start] for tag in token.tags
    }
    has_preposition = bool(prefix & {"on", "range_from", "between", *_ROLES})
    after = tokens[atom.stop].tags if atom.stop < len(tokens) else {"dot": True}
    if atom.value.month:
        return has_preposition or ("homograph" not in tags and len(tokens[atom.start].word) > 3)
    if atom.value.year:
        return "in_year" in prefix and bool(after)
    if "ordinal" in tags:
        return tokens[atom.start].word[0].isdigit() and (
            has_preposition or ("the" in prefix and bool(after))
        )
    return "day_article" in prefix and bool(after)


def _find_prefix(tokens: Sequence[Token], index: int) -> int:
    """Returns the index of the first preposition or article before `tokens[index]`."""
    start = index
    while start > max(index - _MAX_LINK_TOKENS, 0):
        tags = tokens[start - 1].tags.keys()
        if not tags & {*_FILLERS, *_ROLES, "range_from", "between"}:
            break
        start -= 1
        if tags & {*_ROLES, "between"}:
            break
    return start
