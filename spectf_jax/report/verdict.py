"""Formats the result of the text ablation as one sentence."""

from typing import NamedTuple

from spectf_jax.evaluation.text_ablation import TextEffect
from spectf_jax.forecaster.api import Forecaster
from spectf_jax.forecaster.inputs import has_listed_events
from spectf_jax.report.formatting import format_percent


class Verdict(NamedTuple):
    """The verdict on the text.

    Attributes:
        sentence: For the top of the page.
        effect: The result of the ablation, or None if the forecast uses no text.
    """

    sentence: str
    effect: TextEffect | None


def compute_verdict(model: Forecaster) -> Verdict | None:
    """Returns the verdict on the text of `model`'s default tables, or None if they have none."""
    inputs, fitted = model.load_inputs(for_forecast=False), model.predictor.fitted
    panel, sources = inputs.dataset.panel, inputs.sources
    # A model that ignores text does not load it into the panel.
    is_present = {
        "notes": panel.notes is not None or not isinstance(sources.text, bool | None),
        "events": has_listed_events(panel) or not isinstance(sources.events, bool | None),
    }
    is_used = {"notes": fitted.model.uses_text(fitted.params), "events": fitted.model.uses_events}
    kinds = [kind for kind in is_present if is_present[kind]]
    if not kinds:
        return None
    if used_kinds := [kind for kind in kinds if is_used[kind]]:
        effect = model.text_effect(diagnostics=False)
        return Verdict(format_text_effect(effect, " and ".join(used_kinds)), effect)
    subject = " and ".join(kinds)
    return Verdict(f"The {subject} showed no clear effect, so this forecast leaves them out.", None)


def format_text_effect(effect: TextEffect, subject: str) -> str:
    """Returns `effect` in plain words, as a reduction of the larger root mean squared error."""
    if not effect.used:
        return f"It is too early to judge the {subject}: they made no difference to past forecasts."
    ratio = (1 + effect.change.estimate) ** 0.5
    reduction = format_percent(abs(ratio - 1) / max(ratio, 1))
    side = "with them than without" if ratio < 1 else "without them"
    finding = f"past forecasts missed by {reduction} less {side}"
    return {
        "helps": f"The {subject} help: {finding}.",
        "hurts": f"The {subject} hurt: {finding}.",
        "cannot tell": f"It is too early to judge the {subject}: {finding}, which may be luck.",
    }[effect.verdict]
