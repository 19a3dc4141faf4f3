"""Rejects a claim that the clauses around it dispute, or whose dates they make ambiguous."""

from collections.abc import Sequence

from spectf_jax.data.temporal.points import Tense
from spectf_jax.statements.claims import Operation
from spectf_jax.statements.rules.clauses import is_anchored
from spectf_jax.statements.rules.frames import Frame
from spectf_jax.statements.rules.references import is_open_ended
from spectf_jax.statements.rules.tagging import has_tag


def reject_disputed_claims(frames: Sequence[Frame], following: Sequence[Frame]) -> None:
    """Sets the `reason` of the disputed `frames` of a sentence. `following` is the next one."""
    for index, frame in enumerate(frames):
        if frame.reason or not frame.claims or frame.claims[0].covariate:
            continue
        comments = []
        for other in (*frames[index + 1 :], *following):
            if other.claims and not other.reason and other.sentence is not frame.sentence:
                break
            comments.append(other)
        if _has_doubtful_label(frames[: index + 1]) or any(
            _is_dispute(other, frame) for other in comments
        ):
            frame.reason = "the text around it disputes it"
        elif _has_unused_date(frame, frames):
            frame.reason = "it is unclear which of the dates it refers to"


def _has_doubtful_label(frames: Sequence[Frame]) -> bool:
    """Whether the last frame follows words such as "Not adopted:" or "It is not planned,"."""
    separators = [
        index
        for index, frame in enumerate(frames)
        if has_tag(frame.clause.connectors, "colon", "bracket", "dash")
        or (frame.clause.has("particle") and has_tag(frame.clause.connectors, "comma"))
    ]
    return any(
        not x.clause.has("id", "time", "target", "site")
        and x.clause.has("negation", "discard", "cancellation", "superseded", "denial", "falsity")
        for x in frames[: max(separators, default=0)]
    )


def _is_dispute(comment: Frame, frame: Frame) -> bool:
    """Whether `comment`, which follows `frame`, may take it back."""
    clause, claim = comment.clause, frame.claims[0]
    if comment.is_revision or (comment.claims and not comment.reason):
        return False
    included = {value for values in claim.included.values() for value in values}
    if any(x.tags["id"][1] not in included for x in clause.tokens if "id" in x.tags):
        return False
    if clause.has("others", "time") or frame.tense == Tense.PAST:
        return False
    if clause.has("falsity"):
        return True
    words = [
        x
        for x in clause.tokens
        if "demonstrative" in x.tags or not has_tag([x], "function", "colon", "punctuation")
    ]
    is_anaphoric = has_tag([*clause.connectors, *words[:1]], "pronoun", "demonstrative")
    if clause.has("negation", "no"):
        if has_tag(words[-1:], "negation", "no") and not clause.has("id"):
            return True  # As in "I don't".
        is_restated = comment.has_effect or clause.has("activity")
        has_subject = comment.subject is not None and comment.subject.kind == "other"
        is_contrast = has_tag(clause.connectors, "contrast") and not has_subject
        return not is_restated and (is_anaphoric or is_contrast)
    is_same_subject = is_anaphoric or clause.has("id")
    is_open = clause.has("activity") and not clause.has("resume", "unlisted")
    return is_same_subject and is_open and frame.effects[0].is_closure


def _has_unused_date(frame: Frame, frames: Sequence[Frame]) -> bool:
    """Whether a later clause that makes no claim has a date that `frame` could also take."""
    used = [x.value for x in frame.expressions]
    is_dated, is_open = is_anchored(frame.clause.expressions), is_open_ended(frame.expressions)
    return any(
        is_anchored(other.expressions)
        and not other.is_revision
        and not _has_dated_change(other)
        and (not is_dated or (is_open and has_tag(other.clause.connectors, "until")))
        and any(x.value not in used for x in other.expressions)
        for other in frames[frames.index(frame) + 1 :]
    )


def _has_dated_change(frame: Frame) -> bool:
    """Whether `frame` uses its dates. A fault, as in "the lift is broken", may be only a cause."""
    is_change = any(claim.amount.operation != Operation.EXCLUDE for claim in frame.claims)
    return is_change and not (frame.reason or frame.is_hedged)
