"""Quantiles of sums under uncertain adjustments, each of which acts on all its steps or on none."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from spectf_jax.data.changes import COARSE_LEVELS, compute_mixture_quantiles, refine_quantiles
from spectf_jax.data.panel import Panel
from spectf_jax.inference import joint
from spectf_jax.inference.predictor import Prediction

_MAX_SCENARIOS = 32
_CHUNK_SIZE = 64


def compute_mixed_sum_quantiles(
    panel: Panel,
    cutoffs: Int[np.ndarray, " windows"],
    base_forecasts: Prediction,
    matrix: "scipy.sparse.csr_array",
    levels: Sequence[float],
) -> Float[np.ndarray, "sums levels"]:
    """Returns `joint.compute_sum_quantiles`, mixed over the uncertain adjustments' scenarios."""
    adjustments, horizon = panel.adjustments, base_forecasts.mean.shape[1]
    if adjustments is None or base_forecasts.unadjusted is None:
        return joint.compute_sum_quantiles(panel, cutoffs, base_forecasts, matrix, levels)
    mean, quantiles, floor = base_forecasts.unadjusted
    probabilities = adjustments.rules["probability"].to_numpy()
    rules = np.unique(adjustments.compute_coverage(cutoffs, horizon).rule)
    rules = rules[probabilities[rules] < 1]
    occurrences, weights = _list_scenarios(probabilities[rules])
    grids = []
    for occurs in occurrences:
        scenario_probabilities = probabilities.copy()
        scenario_probabilities[rules] = occurs
        scenario_rules = adjustments.rules.assign(probability=scenario_probabilities)
        changes = dataclasses.replace(adjustments, rules=scenario_rules).compute_changes(
            cutoffs, horizon
        )
        scenario = base_forecasts._replace(
            mean=changes.apply(mean, floor),
            quantiles={level: changes.apply(values, floor) for level, values in quantiles.items()},
        )
        grids.append(joint.compute_sum_quantiles(panel, cutoffs, scenario, matrix, COARSE_LEVELS))
    chunks = np.array_split(np.stack(grids, axis=1), -(-matrix.shape[0] // _CHUNK_SIZE))
    return np.concatenate(
        [compute_mixture_quantiles(refine_quantiles(chunk), weights, levels) for chunk in chunks]
    )


def _list_scenarios(
    probabilities: Float[np.ndarray, " rules"],
) -> tuple[Bool[np.ndarray, "scenarios rules"], Float[np.ndarray, " scenarios"]]:
    """Returns every combination of the rules, or a Latin hypercube sample, and their weights."""
    rule_count = len(probabilities)
    if 2**rule_count <= _MAX_SCENARIOS:
        occurs = (np.arange(2**rule_count)[:, None] >> np.arange(rule_count)) % 2 == 1
        return occurs, np.where(occurs, probabilities, 1 - probabilities).prod(axis=1)
    strata = np.tile((np.arange(_MAX_SCENARIOS) + 0.5) / _MAX_SCENARIOS, (rule_count, 1))
    occurs = probabilities > np.random.default_rng(0).permuted(strata, axis=1).T
    return occurs, np.full(_MAX_SCENARIOS, 1 / _MAX_SCENARIOS)
