"""Builds claims clause by clause, and lets later clauses end, cancel or qualify earlier ones."""

import itertools

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.points import Point, Tense
from spectf_jax.statements.claims import Claim, Operation, UnusableClaimError, UnusedSentence
from spectf_jax.statements.context import StatementContext
from spectf_jax.statements.rules import consistency, coverage, modality
from spectf_jax.statements.rules.clauses import Clause
from spectf_jax.statements.rules.frames import Frame, parse_frame
from spectf_jax.statements.rules.interpretation import build_claims, is_list_entry
from spectf_jax.statements.rules.references import Neighbors
from spectf_jax.statements.rules.revisions import revise_earlier_claims
from spectf_jax.statements.rules.tagging import has_tag
from spectf_jax.statements.segmentation import Sentence

# How many earlier clauses a reference may reach. It keeps the time linear in the text's length.
_MAX_LOOKBACK_FRAMES = 30


class Discourse:
    """The state of one statement while its sentences are read.

    Attributes:
        used_sources: Sentences that have no claim but contribute to another's.
    """

    def __init__(self, context: StatementContext, is_percentage: bool) -> None:
        self._context, self._is_percentage = context, is_percentage
        self._frames: list[Frame] = []
        self._heading: list[Frame] = []
        self._sentence_count = 0
        self.used_sources: set[str] = set()

    def add_sentence(self, sentence: Sentence, clauses: list[Clause], language: str) -> None:
        """Reads the next sentence."""
        recent = self._frames[-_MAX_LOOKBACK_FRAMES:]
        self._update_heading(sentence, clauses, recent)
        frames: list[Frame] = []
        for clause in clauses:
            candidates = frames or [x for x in self._heading if x.effects] or self._heading
            previous = candidates[-1] if candidates else None
            if previous is None and recent and clause.has("too"):
                previous = recent[-1]
            frames.append(
                parse_frame(
                    clause,
                    sentence,
                    self._sentence_count,
                    language,
                    previous,
                    self._context,
                    self._is_percentage,
                )
            )
        self._sentence_count += 1
        for frame in frames:
            neighbors = Neighbors(frame, [*recent, *frames], self._heading)
            if revise_earlier_claims(frame, neighbors):
                frame.is_revision = True
                self.used_sources.add(sentence.text)
            elif frame.effects:
                self._read_frame(frame, neighbors, clauses)
        if sentence.is_list_item and any(x.clause.has("id", "time") for x in frames):
            # The items say where and when the heading's effect applies.
            for frame in self._heading:
                frame.claims = [x for x in frame.claims if x.covariate]
        self._frames += frames

    def _update_heading(
        self, sentence: Sentence, clauses: list[Clause], recent: list[Frame]
    ) -> None:
        """A line that ends in a colon, or that precedes a list, heads the following lines."""
        if not recent or recent[-1].sentence.line_index == sentence.line_index:
            return
        last = recent[-1].sentence
        is_item = sentence.is_list_item or is_list_entry(clauses)
        was_item = last.is_list_item or any(x.is_sample for x in recent[-1].claims)
        if last.text.endswith(":") or (is_item and not was_item):
            self._heading = [frame for frame in recent if frame.sentence is last]
        elif was_item and not is_item:
            self._heading = []

    def _read_frame(self, frame: Frame, neighbors: Neighbors, clauses: list[Clause]) -> None:
        try:
            frame.claims = build_claims(frame, neighbors, self._context)
            if (
                frame.claims[0].is_sample
                and frame.claims[0].covariate not in self._context.covariates
            ):
                return
            for checked in filter(None, (frame, frame.predicate)):
                is_contrasted = checked is not frame and has_tag(
                    frame.clause.connectors, "contrast"
                )
                if checked.effects and not is_contrasted:
                    sentence = clauses if checked.sentence is frame.sentence else [checked.clause]
                    modality.check_asserted(checked.clause, checked.effects[0], sentence)
                    frame.is_hedged |= modality.is_hedged(
                        checked.clause, checked.effects[0], sentence
                    )
                    claim = frame.claims[0]
                    # A covariate's values come in lists and free prose, under any name.
                    if claim.covariate is None or claim.amount.operation != Operation.SET_TO:
                        coverage.check_coverage(checked.clause.tokens, checked.effects)
            for other in neighbors.heading:
                frame.is_hedged |= other.clause.has("hedge", "unconfirmed", "question")
                if other.clause.has("cancellation", "superseded", "denial", "other_party"):
                    raise UnusableClaimError(f"it is listed under {other.sentence.text!r}")
                self.used_sources.add(other.sentence.text)
        except UnusableClaimError as error:
            frame.reason = str(error)
            return
        for other in neighbors.earlier:
            if any(expression in frame.expressions for expression in other.clause.expressions):
                self.used_sources.add(other.sentence.text)
                if not has_tag(clauses[0].connectors, "contrast"):
                    frame.is_hedged |= other.is_hedged or other.clause.has(
                        "hedge", "chance", "question"
                    )
                if (
                    not other.effects
                    and other.clause.has("cancellation", "negation")
                    and frame.clause.has("pronoun")
                ):
                    frame.reason = "it is cancelled or replaced"
        if frame.clause.has("correction") or any(
            x.clause.has("correction") for x in (*neighbors.before, *neighbors.after)
        ):
            self._supersede_claims(frame, neighbors)

    def _supersede_claims(self, frame: Frame, neighbors: Neighbors) -> None:
        for other in (*neighbors.before, *neighbors.earlier):
            if (
                other.claims
                and frame.claims
                and other.claims[0].included == frame.claims[0].included
            ):
                other.reason = "it is cancelled or replaced"
                return

    def collect_claims(self) -> tuple[list[Claim], list[UnusedSentence]]:
        """Returns the asserted claims, and the reason for each other amount."""
        sentences = [
            list(group) for _, group in itertools.groupby(self._frames, lambda x: x.sentence_index)
        ]
        for index, frames in enumerate(sentences):
            self._assign_probability(
                frames, sentences[max(index - 1, 0)], sentences[min(index + 1, len(sentences) - 1)]
            )
            _drop_explained_causes(frames)
            _pair_series_with_claims(frames)
            following = sentences[index + 1] if index + 1 < len(sentences) else []
            consistency.reject_disputed_claims(frames, following)
        claims, unused = [], []
        for frames in sentences:
            reasons = []
            for frame in frames:
                if frame.is_hedged and any(claim.probability is None for claim in frame.claims):
                    frame.reason = (
                        frame.reason or "it is a wish, a condition or a guess with no probability"
                    )
                if (
                    frame.reason
                    and frame.effects
                    and not isinstance(getattr(frame.effects[0].amount, "value", 0), str)
                ):
                    reasons.append(frame.reason)
                claims += [] if frame.reason else frame.claims
            if reasons and any(frame.claims and not frame.reason for frame in frames):
                reasons = [f"in one of its clauses, {reason}" for reason in reasons]
            unused += [UnusedSentence(frames[0].sentence.text, reason) for reason in reasons[:1]]
        return _anchor_paths(claims, self._context), unused

    def _assign_probability(
        self, frames: list[Frame], previous: list[Frame], following: list[Frame]
    ) -> None:
        for index, frame in enumerate(frames):
            values = [x.tags["probability"] for x in frame.clause.tokens if "probability" in x.tags]
            if not values:
                continue
            hedged = [x for x in (*following, *previous) if x.claims and x.is_hedged]
            for candidates in (frames[index:], frames[:index], hedged, following, previous):
                if targets := [x for x in candidates if x.claims]:
                    break
            for target in targets:
                for claim in target.claims:
                    claim.probability = values[0]
                if frame is not target and frame.clause.has("negation", "no", "cancellation"):
                    target.reason = "its probability is that of the opposite"
                self.used_sources.add(frame.sentence.text)


def _drop_explained_causes(frames: list[Frame]) -> None:
    """Drops a closure, fault or covariate change whose effect the sentence states.

    In "the price rises 5%, so sales fall 3%", applying both would count the effect twice.
    """
    claims = [(frame, frame.claims[0]) for frame in frames if frame.claims and not frame.reason]
    for (cause, first), (other, second) in itertools.permutations(claims, 2):
        is_same = first.included == second.included and first.expressions == second.expressions
        if is_same and first.excluded == second.excluded and second.covariate is None:
            is_fault = (
                first.amount.operation == Operation.EXCLUDE
                and second.amount.operation != Operation.EXCLUDE
            )
            if first.covariate:
                cause.reason = f"the effect of {first.covariate} is stated, and would count twice"
            elif is_fault or (
                cause.effects[0].is_closure
                and not other.effects[0].is_closure
                and second.amount.value
            ):
                cause.claims = []


def _pair_series_with_claims(frames: list[Frame]) -> None:
    """Reads "Harbour and Station gain 10% and 20% respectively"."""
    if not any(frame.clause.has("respectively") for frame in frames):
        return
    frames = [frame for frame in frames if frame.claims]
    ids = [
        {column: (value,)}
        for frame in frames[:1]
        for column, values in frame.claims[0].included.items()
        for value in values
    ]
    for index, frame in enumerate(frames):
        if len(ids) == len(frames):
            frame.claims[0].included = ids[index]
        else:
            frame.reason = "it is unclear which amount belongs to which series or date"


def _anchor_paths(claims: list[Claim], context: StatementContext) -> list[Claim]:
    """Starts the undated first value of a new covariate at the first row."""
    first_claims = {claim.covariate: claim for claim in reversed(claims)}
    for claim in first_claims.values():
        if claim.covariate and claim.covariate not in context.covariates and not claim.expressions:
            first = context.first_date
            point = Point(first.year, first.month, first.day)
            claim.expressions, claim.tense = [Expression(0, 0, "from", point)], Tense.UNKNOWN
    return claims
