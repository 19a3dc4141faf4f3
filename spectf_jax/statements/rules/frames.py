"""Parses each clause by itself, before references between clauses are resolved."""

import dataclasses

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.lexicon import split_words
from spectf_jax.data.temporal.points import Point, Tense
from spectf_jax.data.temporal.tokens import load_lexicon
from spectf_jax.statements.claims import Amount, Claim, Operation
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.rules.amounts import Effect, find_effects
from spectf_jax.statements.rules.clauses import Clause
from spectf_jax.statements.rules.modality import find_tense
from spectf_jax.statements.rules.subjects import Subject, find_subject
from spectf_jax.statements.rules.tagging import has_tag
from spectf_jax.statements.segmentation import Sentence


@dataclasses.dataclass(eq=False)
class Frame:
    """A clause and what is known about it.

    Attributes:
        clause: The tokens.
        sentence: The sentence that it is in.
        sentence_index: The position of that sentence in the statement.
        language: The sentence's language.
        effects: The amounts that it states.
        subject: What it is about.
        tense: Its tense, or that of the previous clause.
        expressions: Its dates, including those that it inherits.
        predicate: The frame whose words state its effect, if it omits them.
        claims: The claims that it makes.
        reason: Why its claims must not be applied.
        is_hedged: Whether its claims need a probability.
        is_revision: Whether it ends, moves or cancels an earlier claim.
    """

    clause: Clause
    sentence: Sentence
    sentence_index: int
    language: str
    effects: list[Effect]
    subject: Subject | None
    tense: Tense
    expressions: list[Expression]
    predicate: "Frame | None" = None
    claims: list[Claim] = dataclasses.field(default_factory=list)
    reason: str | None = None
    is_hedged: bool = False
    is_revision: bool = False

    @property
    def has_effect(self) -> bool:
        """Whether it states more than a word that may be a category, as in "it is finished"."""
        return any(
            not (x.is_bare and x.amount and isinstance(x.amount.value, str)) for x in self.effects
        )


def parse_frame(
    clause: Clause,
    sentence: Sentence,
    sentence_index: int,
    language: str,
    previous: Frame | None,
    context: StatementContext,
    is_percentage: bool,
) -> Frame:
    """Returns the frame of `clause`. `previous` is the clause or heading that it may continue."""
    tokens = clause.tokens
    has_verb = clause.has("verb", "copula", "future", "normal", "operate")
    # "But we expect only 10%" repeats the previous direction too.
    has_verb &= not (
        has_tag(clause.connectors, "contrast")
        and clause.has("expectation")
        and not clause.has("target", "normal")
    )
    direction = _get_direction(previous) if previous and not has_verb else 0
    effects = find_effects(tokens, direction, is_percentage) or _find_level(clause, context)
    subject = find_subject(tokens, effects[0] if effects else None, language, bool(context.ids))
    tense = find_tense(clause)
    if (
        tense == Tense.UNKNOWN
        and previous
        and previous.sentence_index == sentence_index
        and not clause.has("copula")
    ):
        tense = previous.tense
    frame = Frame(
        clause,
        sentence,
        sentence_index,
        language,
        effects,
        subject,
        tense,
        _select_current_dates(clause, language),
    )
    if previous and (not has_verb or (clause.has("too") and not effects)):
        _complete_ellipsis(frame, previous)
    return frame


def _select_current_dates(clause: Clause, language: str) -> list[Expression]:
    """Drops the old date in "moved from 3 to 10 March", and a contrasting "this year"."""
    expressions = [
        x for x in clause.expressions if x.role != "on" or x.value != Point(unit="year", offset=0)
    ]
    if [x.value for x in expressions] == [Point(unit="day", stride=1)]:
        return []  # The "daily" of "daily sales".
    verbs = [index for index, x in enumerate(clause.tokens) if "reschedule" in x.tags]
    # In "the offer pushed sales up", the verb moves the target and not a date.
    if not verbs or not expressions or has_tag(clause.tokens[verbs[0] :], "direction", "target"):
        return expressions
    new = expressions[-1]
    # "Moved to 10-12 March" gives a new range, and "moved from 3 to 10 March" a new day.
    words = [split_words(x.word)[0].word for x in clause.tokens if x.tags.get("time") == new]
    if (
        len(expressions) == 1
        and new.last
        and load_lexicon(language).get_tags(words[0]).keys() & {"from", "range_from"}
    ):
        return [Expression(new.start, new.end, "on", new.last)]
    if any(x.last for x in expressions[:-1]) and not new.last:
        return []
    return [new._replace(role="on")]


def _get_direction(frame: Frame) -> int:
    directions = [
        x.tags["direction"]
        for x in (frame.predicate or frame).clause.tokens
        if "direction" in x.tags
    ]
    return directions[-1] if directions else 0


def _complete_ellipsis(frame: Frame, previous: Frame) -> None:
    """Copies the omitted predicate in "and Station on 5 March" or "then 200 from Monday"."""
    origin = previous.predicate or previous
    is_repeated = not frame.clause.has_predicate or (
        frame.clause.has("too")
        and not frame.clause.has(
            "unknown", "activity", "negation", "unaffected", "other_metric", "event"
        )
    )
    if not frame.effects and is_repeated and previous.effects and frame.clause.has("time", "id"):
        frame.effects, frame.predicate = (
            [x._replace(start=0, stop=0) for x in previous.effects],
            origin,
        )
    elif (
        frame.effects
        and not frame.effects[0].is_closure
        and not frame.clause.has("direction", "bound")
    ):
        frame.predicate, effect = origin, frame.effects[0]
        bounds = [x.tags["bound"] for x in origin.clause.tokens if "bound" in x.tags]
        if (
            effect.amount
            and effect.amount.operation == Operation.SET_TO
            and effect.amount.value
            and bounds
        ):
            amount = effect.amount._replace(operation=Operation(bounds[-1]))
            frame.effects = [effect._replace(amount=amount, is_bare=False)]


def _find_level(clause: Clause, context: StatementContext) -> list[Effect]:
    """Finds a covariate's category or flag, as in "cloudy from 11:00" or "a promo on Monday"."""
    tokens = clause.tokens
    for index, token in enumerate(tokens):
        levels = context.covariate_levels.get(token.tags.get("covariate", ""), ())
        if "level_name" in token.tags:
            return [Effect(Amount(Operation.SET_TO, token.tags["level_name"][1]), index, index + 1)]
        if len(levels) and set(levels) <= {0, 1} and clause.has("time"):
            is_off = has_tag(tokens[max(index - 1, 0) : index], "no")
            return [Effect(Amount(Operation.SET_TO, float(not is_off)), index - is_off, index + 1)]
    words = [x for x in tokens if not x.tags.keys() & {"time", "punctuation"}]
    if len(words) > 2 and has_tag(words[-2:-1], "become", "copula") and "unknown" in words[-1].tags:
        index = tokens.index(words[-1])
        return [Effect(Amount(Operation.SET_TO, words[-1].word), index, index + 1, is_bare=True)]
    return []
