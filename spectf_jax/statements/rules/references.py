"""Finds the dates, series and subject that a clause takes from the clauses around it."""

from collections.abc import Sequence

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.lexicon import split_words
from spectf_jax.data.temporal.points import Duration, Point
from spectf_jax.statements.claims import Operation, SeriesFilter, UnusableClaimError
from spectf_jax.statements.rules.clauses import is_anchored
from spectf_jax.statements.rules.frames import Frame
from spectf_jax.statements.rules.subjects import Subject, find_series, find_unknown_id
from spectf_jax.statements.rules.tagging import has_tag, load_lexicon

_ANAPHORS = ("same", "subsequent", "from_then", "following_day", "following_week", "preceding_day")
_MAX_SENTENCE_DISTANCE = 3


class Neighbors:
    """The frames around `frame`, each list with the nearest first.

    Attributes:
        before: Earlier frames of its sentence.
        after: Later frames of its sentence.
        heading: The frames of the heading that it is listed under.
        earlier: Frames of the preceding sentences.
    """

    def __init__(self, frame: Frame, frames: Sequence[Frame], heading: Sequence[Frame]) -> None:
        index = frames.index(frame)
        preceding = list(reversed(frames[:index]))
        self.frame, self.heading = frame, list(reversed(heading))
        self.before = [x for x in preceding if x.sentence_index == frame.sentence_index]
        self.after = list(frames[index + 1 :])
        self.earlier = [
            x
            for x in preceding
            if 0 < frame.sentence_index - x.sentence_index <= _MAX_SENTENCE_DISTANCE
            and (x.sentence.line_index == frame.sentence.line_index or not x.sentence.is_list_item)
        ]

    def resolve_subject(self) -> Subject | None:
        """Returns the frame's subject or, for a pronoun or none, that of its antecedent."""
        frame, subject = self.frame, self.frame.subject
        if has_tag(frame.clause.tokens[:1], "owned") and not frame.clause.has("id"):
            # In "Acme is on strike and their sales will fall", the owner is the subject.
            owner = next((x.subject for x in (*self.before, *self.earlier) if x.subject), None)
            if owner and owner.kind == "other":
                return owner
        if (
            subject
            and subject.kind != "pronoun"
            and not (frame.predicate and subject.kind == "site")
        ):
            return subject
        if subject is None and frame.clause.has("nothing"):
            return None
        is_implicit = subject is None or subject.kind == "site"
        has_pronoun = not is_implicit or any(
            x.subject and x.subject.kind == "pronoun" for x in self.before
        )
        candidates = [*self.before, *self.heading, *(self.earlier if has_pronoun else [])]
        for other in candidates:
            if not other.subject or other.subject.kind == "pronoun":
                continue
            # A label such as "Refit:" is not the subject of "closed on 3 March".
            is_label = (
                not other.clause.has("verb", "copula", "future", "id", "name")
                and not other.has_effect
            )
            is_label &= not other.clause.has("other_party", "other_metric", "covariate", "site")
            is_label &= not (
                frame.effects[0].is_closure and has_tag(frame.clause.tokens[:1], "copula")
            )
            if other.subject.kind in ("other", "event") and is_label:
                continue
            is_named = other.clause.has("other_party", "other_metric", "covariate")
            if (
                other.subject.kind in ("other", "event")
                and is_implicit
                and not is_named
                and frame.clause.has("expectation", "causative", "noun")
                and not frame.effects[0].is_closure
            ):
                continue
            return other.subject
        return subject if subject and subject.kind == "site" else None

    def resolve_dates(self) -> tuple[list[Expression], list[list[Expression]]]:
        """Returns the frame's expressions, and the chain of those that they refer to."""
        stated = self.frame.expressions
        if is_anchored(stated):
            return [*_drop_anaphors(stated), *self._find_end(stated)], []
        dated = [x for x in (*self.before, *self.heading, *self.earlier) if x.expressions]
        if any(expression.role in _ANAPHORS for expression in stated) and dated:
            origin = dated[0]
            is_consequence = not origin.has_effect and any(x.role == "subsequent" for x in stated)
            if is_consequence:
                return [*_drop_anaphors(stated), *origin.expressions], []
            chain = origin.claims[0].antecedent if origin.claims else []
            return stated, [*chain, origin.expressions]
        for origin in self._list_date_sources():
            inherited = origin.expressions
            is_ending = (
                origin.clause.has("resume")
                and (origin not in self.before or self.frame.effects[0].is_closure)
                and not any(x.last for x in inherited)
            )
            if (
                not inherited
                or is_ending
                or origin.clause.has("meeting")
                or (stated and origin.has_effect and not is_anchored(inherited))
            ):
                continue
            if origin.has_effect and any(x.role == "until" for x in stated):
                break
            inherited = self._join_dates(origin)
            kinds = {_classify_expression(x) for x in stated}
            inherited = [x for x in inherited if _classify_expression(x) not in kinds]
            combined = [*stated, *inherited]
            return [*combined, *self._find_end(combined)], origin.claims[
                0
            ].antecedent if origin.claims else []
        return stated, []

    def _join_dates(self, origin: Frame) -> list[Expression]:
        """Returns the dates of `origin`, joined with the other end that its sentence gives."""
        if origin.claims and origin.has_effect:
            return origin.expressions
        if origin.clause.has("vague") and all(
            getattr(x.value, "time", None) is None for x in origin.expressions
        ):
            raise UnusableClaimError("its dates are unclear")
        frames = [*reversed(self.earlier), *reversed(self.before), *self.after]
        dated = [
            x
            for x in frames
            if x.sentence is origin.sentence
            and x.expressions
            and not x.claims
            and not x.clause.has("meeting", "negation")
        ]
        if len(dated) == 2 and all(
            len(x.expressions) == 1 and not x.expressions[0].last for x in dated
        ):
            first, last = (x.expressions[0] for x in dated)
            if is_end_only([last]):
                return [first, last]
            if dated[1].clause.has("ending", "resume"):
                role = "before" if dated[1].clause.has("resume") else "until"
                return [first._replace(role="from"), last._replace(role=role)]
        if sum(is_anchored(x.expressions) for x in dated) > 1 and origin not in self.before[:1]:
            raise UnusableClaimError("it is unclear which of the dates it refers to")
        if (
            has_tag(origin.clause.connectors[-1:], "until")
            and len(origin.expressions) == 1
            and not origin.expressions[0].last
        ):
            return [origin.expressions[0]._replace(role="before")]
        if (
            not self.frame.expressions
            and is_end_only(origin.clause.expressions)
            and _has_ending_verb(origin)
        ):
            raise UnusableClaimError("it is unclear whether it applies before or after the end")
        is_inception = has_tag([*origin.clause.connectors, *origin.clause.tokens], "inception")
        if (
            is_inception
            and len(origin.expressions) == 1
            and not origin.expressions[0].last
            and not self.frame.clause.has("time")
        ):
            return [origin.expressions[0]._replace(role="from")]
        return origin.expressions

    def _list_date_sources(self) -> list[Frame]:
        frame = self.frame
        after = [
            x
            for x in self.after
            if not x.has_effect or has_tag(x.clause.connectors, "and", "comma")
        ]
        after = [
            x for x in after if not x.clause.has("negation", "past") or frame.clause.has("past")
        ]
        sources = [*self.before, *after, *self.heading]
        amount = frame.effects[0].amount
        is_bound = amount and amount.operation in (Operation.AT_LEAST, Operation.AT_MOST)
        if (
            is_bound
            and not frame.clause.has("pronoun", "cause", "there")
            and not any(x.clause.has("event") for x in self.earlier[:1])
        ):
            return sources
        return sources + [
            x
            for x in self.earlier
            if (
                frame.sentence_index - x.sentence_index == 1
                or x.clause.has("event")
                or not x.has_effect
            )
            and (
                x.sentence.line_index == frame.sentence.line_index
                or frame.sentence_index - x.sentence_index == 1
            )
        ]

    def _find_end(self, expressions: list[Expression]) -> list[Expression]:
        """Returns the end in "starts on 3 March, and lasts two weeks"."""
        if not is_open_ended(expressions):
            return []
        for other in (*self.after, *self.before):
            if (
                not other.has_effect
                and not other.clause.has("resume")
                and is_end_only(other.expressions)
            ):
                return other.expressions
        return []

    def resolve_series(self, has_ids: bool) -> tuple[SeriesFilter, SeriesFilter]:
        """Returns the ids that the frame includes and excepts."""
        frame = self.frame
        included, excluded = _find_known_series(frame, has_ids)
        for other in self.after:
            if other.clause.has("except") and not other.has_effect:
                excluded = {**excluded, **_find_known_series(other, has_ids)[1]}
            elif other.clause.has("id") and other.clause.has("unaffected") and not included:
                excluded = {**excluded, **find_series(other.clause.tokens, None)[0]}
        if (
            frame.clause.has("only")
            and frame.effects[0].is_closure
            and frame.clause.has("activity")
            and not frame.clause.has("closure", "negation")
        ):
            return {}, included
        if frame.clause.has("others") and not included:
            named = [x for x in (*self.before, *self.earlier) if x.clause.has("id")]
            if not named or frame.clause.has("unknown"):
                raise UnusableClaimError("it is unclear which series are the others")
            return {}, find_series(named[0].clause.tokens, None)[0]
        if frame.clause.has("all") and not included:
            return included, excluded
        is_continued = not is_anchored(frame.clause.expressions) or frame.clause.has(
            "pronoun", "there", "site", "too"
        )
        earlier = [x for x in self.earlier if is_continued or not x.has_effect]
        earlier = [
            x
            for x in earlier
            if x.sentence.line_index == frame.sentence.line_index
            or is_continued
            or frame.sentence_index - x.sentence_index == 1
        ]
        after = [
            x for x in self.after if not x.has_effect and not x.clause.has("unaffected", "except")
        ]
        for other in (*self.before, *self.heading, *([] if included else (*after, *earlier))):
            if other.claims and other.claims[0].included:
                return {
                    **other.claims[0].included,
                    **included,
                } if not included or frame.predicate else included, excluded
            if other.clause.has("all") and not other.clause.has("id"):
                break
            is_conceded = other in self.before and has_tag(frame.clause.connectors, "contrast")
            is_conceded &= not frame.effects[0].is_closure
            if other.clause.has("unaffected") and not included and not is_conceded:
                raise UnusableClaimError("it is unclear which series it is about")
            if other.clause.has("proximity") and frame.effects[0].is_closure and not included:
                raise UnusableClaimError("it is unclear which series it is about")
            inherited, inherited_exceptions = _find_known_series(other, has_ids and not included)
            if inherited or inherited_exceptions:
                return {**inherited, **included}, excluded or (
                    {} if included else inherited_exceptions
                )
        return included, excluded


def _has_ending_verb(frame: Frame) -> bool:
    """Whether the frame's only date is given as in "the offer ends on 9 March"."""
    words = [
        split_words(token.word)[0].word for token in frame.clause.tokens if "time" in token.tags
    ]
    return "ending" in load_lexicon(frame.language).get_tags(words[0])


def _find_known_series(frame: Frame, has_ids: bool) -> tuple[SeriesFilter, SeriesFilter]:
    if not frame.clause.has("id", "name", "site"):
        return {}, {}
    tokens = frame.clause.tokens
    if not frame.effects and has_tag(tokens[:1], "negation") and has_tag(tokens[1:2], "id"):
        return {}, {}  # The "not Station" of "Harbour, not Station, is closed".
    if has_ids and (name := find_unknown_id(tokens, frame.language)):
        raise UnusableClaimError(f"{name!r} is not one of the series")
    return find_series(tokens, frame.effects[0] if frame.effects else None)


def _drop_anaphors(expressions: list[Expression]) -> list[Expression]:
    return [x for x in expressions if x.role not in _ANAPHORS]


def _classify_expression(expression: Expression) -> str:
    if isinstance(expression.value, Duration) or expression.role in ("until", "before", "open"):
        return "end"
    if isinstance(expression.value, Point) and expression.value.stride:
        return "cycle"
    return "start" if is_anchored([expression]) else "time"


def is_open_ended(expressions: Sequence[Expression]) -> bool:
    """Whether `expressions` give at most a start."""
    return len(expressions) < 3 and not any(
        x.last or (_classify_expression(x) == "end" and x.role != "open") for x in expressions
    )


def is_end_only(expressions: Sequence[Expression]) -> bool:
    """Whether `expressions` give only an end or a duration."""
    return bool(expressions) and all(_classify_expression(x) == "end" for x in expressions)
