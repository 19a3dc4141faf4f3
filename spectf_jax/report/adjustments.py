"""Groups the rows of adjustments and statements into causes, and measures the effect of each."""

import dataclasses

import numpy as np
import pandas as pd

from spectf_jax.data.changes import Changes, Coverage
from spectf_jax.errors import InputError
from spectf_jax.forecaster.inputs import Inputs
from spectf_jax.inference.predictor import Predictor
from spectf_jax.report.formatting import format_intervals

#: The columns that identify a cause.
CAUSE_KEY = ["kind", "text", "when"]
_OVERLAP_CAUSE = ("overlap", "Overlap between adjustments", "")
_MAX_PAIRS = 20_000_000
_RELATIVE_TOLERANCE = 1e-9


def label_rules(inputs: Inputs) -> pd.DataFrame:
    """Returns `CAUSE_KEY` for each rule of the panel's adjustments, which must have some.

    All rules of one statement have the same key, with the statement as its `text`.
    """
    panel, statements = inputs.dataset.panel, inputs.tables.statements
    assert panel.adjustments is not None
    rules = panel.adjustments.rules.reset_index(drop=True)
    # The statements' rules follow those of the table. A saved model does not store their text.
    stated_count = len(statements.adjustments.rows) if statements and statements.adjustments else 0
    is_stated = rules.index >= len(rules) - stated_count
    reasons = rules.get("reason", pd.Series("", rules.index)).fillna("")
    descriptions = [
        f"{reason}: {rule['description'].removesuffix(f' ({reason})')}".removeprefix(": ")
        for rule, reason in zip(panel.adjustments.metadata, reasons, strict=True)
    ]
    has_source = is_stated & (reasons != "")
    first, last = (
        rules[side].where(~has_source, rules[side].groupby(reasons).transform(reduction))
        for side, reduction in (("first", "min"), ("last", "max"))
    )
    return pd.DataFrame(
        {
            "kind": np.where(is_stated, "statement", "adjustment"),
            "text": reasons.where(has_source, pd.Series(descriptions)),
            "when": format_intervals(panel, first.to_numpy(), last.to_numpy()),
        }
    )


def compute_adjustment_effects(predictor: Predictor, inputs: Inputs) -> pd.DataFrame | None:
    """Returns `series`, `CAUSE_KEY` and `effect`, or None if no adjustment is in the horizon.

    An effect is the forecast's sum minus its sum without that cause. Where causes overlap, the
    remainder is a further cause, so that the effects sum to that of all adjustments.
    """
    dataset, horizon = inputs.dataset, predictor.fitted.model.horizon
    panel, adjustments = dataset.panel, dataset.panel.adjustments
    if adjustments is None:
        return None
    series = np.unique(adjustments.compute_coverage(panel.last_rows, horizon).step // horizon)
    if not series.size:
        return None
    cutoffs = panel.last_rows[series]
    coverage = adjustments.compute_coverage(cutoffs, horizon)
    # The history stays cleaned, so the backbone's forecasts can be reused.
    base_panel = dataclasses.replace(panel, adjustments=adjustments.clear_spans(panel.raw_values))
    base_dataset = dataset.share_forecasts(dataclasses.replace(dataset, panel=base_panel))
    base_forecast = predictor.predict(base_dataset, cutoffs).mean.ravel()
    floor = np.repeat(
        predictor.get_constraints(panel, cutoffs, with_volatility=False).floor, horizon
    )

    def apply_rules(rule_coverage: Coverage, steps: np.ndarray) -> np.ndarray:
        changes = Changes.from_coverage(adjustments.rules, rule_coverage, (len(steps),))
        return changes.apply(base_forecast[steps], floor[steps])

    cause_indices, causes = pd.MultiIndex.from_frame(label_rules(inputs)).factorize()
    pairs = pd.DataFrame({"step": coverage.step, "cause": cause_indices[coverage.rule]})
    ablations = pairs.drop_duplicates(ignore_index=True)
    if np.bincount(pairs["step"]) @ np.bincount(ablations["step"]) > _MAX_PAIRS:
        raise InputError("Too many adjustments cover the same steps.")
    # Each ablation is one step, with the rules of all the other causes on that step.
    remaining = ablations.reset_index(names="ablation").merge(
        pairs.reset_index(names="pair"), on="step", suffixes=("_removed", "")
    )
    remaining = remaining[remaining["cause"] != remaining["cause_removed"]]
    remaining_coverage = coverage.select(remaining["pair"].to_numpy())._replace(
        step=remaining["ablation"].to_numpy()
    )
    steps = ablations["step"].to_numpy()
    adjusted = apply_rules(coverage, np.arange(len(base_forecast)))
    effects = adjusted[steps] - apply_rules(remaining_coverage, steps)
    overlap = adjusted - base_forecast - np.bincount(steps, effects, len(adjusted))
    overlap_steps = np.flatnonzero(
        np.abs(overlap) > _RELATIVE_TOLERANCE * (np.abs(adjusted) + np.abs(base_forecast))
    )
    frame = pd.DataFrame(
        {
            "series": series[np.append(steps, overlap_steps) // horizon],
            "cause": np.append(ablations["cause"], np.full(len(overlap_steps), len(causes))),
            "effect": np.append(effects, overlap[overlap_steps]),
        }
    )
    sums = frame.groupby(["series", "cause"], as_index=False).sum()
    labels = pd.DataFrame([*causes, _OVERLAP_CAUSE], columns=CAUSE_KEY)
    return sums.join(labels, on="cause").drop(columns="cause")
