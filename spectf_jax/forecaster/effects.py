"""Measures the effect of each covariate, event and note on a forecast by ablation."""

import numpy as np
import pandas as pd

from spectf_jax.forecaster.frames import build_label_frame
from spectf_jax.forecaster.inputs import Inputs
from spectf_jax.inference.predictor import Predictor
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.interface import BatchRunner

_INTERVAL_LEVEL = 80
# An effect is listed if it exceeds this fraction of that interval's width at some step.
_MIN_NOTE_EFFECT = 0.1
_MIN_EFFECT = 1e-4
# Each ablation costs a forecast, so a series has at most this many notes and single events.
_MAX_NOTES = 8
_MAX_EVENTS = 12
OTHERS = "(others)"


def compute_effects(
    predictor: Predictor, inputs: Inputs, series_indices: np.ndarray, *, only_notes: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns `Explanation.effects` and `Explanation.notes` for `series_indices`."""
    dataset, columns, horizon = (
        inputs.dataset,
        inputs.schema.columns,
        predictor.fitted.model.horizon,
    )
    panel, runner = dataset.panel, predictor.fitted.get_runner(dataset)
    ablations = [
        x
        for cutoff in panel.last_rows[series_indices].tolist()
        for x in _select_ablations(runner, cutoff)
    ]
    ablations = [
        x._replace(name=columns.known[x.name]) if isinstance(x.name, int) else x for x in ablations
    ]
    ablations = [ablation for ablation in ablations if ablation.kind == "notes" or not only_notes]
    table = pd.DataFrame(ablations, columns=Ablation._fields).astype({"cutoff": int, "row": int})
    effect, relative_effects = np.zeros((2, 0, horizon))
    if ablations:
        effect, relative_effects = _measure_ablations(predictor, inputs, ablations)
    is_note = (table["kind"] == "notes").to_numpy()
    is_significant = relative_effects.max(axis=1) > np.where(is_note, _MIN_NOTE_EFFECT, _MIN_EFFECT)
    table, effect, is_note = (
        table[is_significant],
        np.where(relative_effects > _MIN_EFFECT, effect, 0)[is_significant],
        is_note[is_significant],
    )

    rows = table["cutoff"].to_numpy()[:, None] + np.arange(1, horizon + 1)
    effects = build_label_frame(panel, columns, rows.ravel()).assign(
        kind=table["kind"].to_numpy().repeat(horizon),
        name=table["name"].to_numpy().repeat(horizon),
        effect=effect.ravel(),
    )
    notes = build_label_frame(panel, columns, table["row"].to_numpy()[is_note]).assign(
        text=table["name"].to_numpy()[is_note],
        change=np.abs(effect[is_note]).mean(axis=1),
        effect=effect[is_note].mean(axis=1),
    )
    return effects, notes.sort_values(["change", columns.time], ascending=False, ignore_index=True)


def _measure_ablations(
    predictor: Predictor, inputs: Inputs, ablations: list[Ablation]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each ablation's effect at each step, and its magnitude in interval widths."""
    dataset, cutoffs = inputs.dataset, np.array([ablation.cutoff for ablation in ablations])
    unique_cutoffs, cutoff_indices = np.unique(cutoffs, return_inverse=True)
    prediction = predictor.predict(dataset, unique_cutoffs, [_INTERVAL_LEVEL])
    effect = (
        prediction.mean[cutoff_indices]
        - predictor.predict(dataset, cutoffs, ablations=ablations).mean
    )
    width = np.ptp(prediction.bounds[_INTERVAL_LEVEL], axis=0)[cutoff_indices]
    scale = dataset.scaling.spread[dataset.panel.series[cutoffs], None]
    return effect, np.abs(effect) / np.where(width > 0, width, scale)


def _select_ablations(runner: BatchRunner, cutoff: int) -> list[Ablation]:
    """Returns one ablation for each cause, with the smaller events of each kind combined."""
    ablations = _merge_ablations(runner.list_ablations(cutoff))
    events = [x for x in ablations if x.kind in ("event", "holiday")]
    events.sort(key=lambda event: -sum(np.abs(amount).sum() for _, _, amount in event.edits))
    others = _merge_ablations([event._replace(name=OTHERS) for event in events[_MAX_EVENTS:]])
    notes = [x for x in ablations if x.kind == "notes"]
    if len(notes) > _MAX_NOTES and (ranked := runner.rank_ablations(notes)):
        notes = ranked[:_MAX_NOTES]
    remaining = [x for x in ablations if x.kind not in ("event", "holiday", "notes")]
    return [*remaining, *events[:_MAX_EVENTS], *others, *notes]


def _merge_ablations(ablations: list[Ablation]) -> list[Ablation]:
    """Concatenates the edits of each cause. Notes with one text on different rows stay separate."""
    merged: dict[tuple[object, ...], Ablation] = {}
    for ablation in ablations:
        key = ablation.kind, ablation.name, ablation.row if ablation.kind == "notes" else None
        edits = merged.setdefault(key, ablation._replace(edits=[])).edits
        # A note that is repeated within a step is removed once.
        fields = {field for field, _, _ in edits if ablation.kind == "notes"}
        edits += [edit for edit in ablation.edits if edit[0] not in fields]
    return list(merged.values())
