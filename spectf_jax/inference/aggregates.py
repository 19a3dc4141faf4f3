"""Finds input series that are already sums of other series, which a total must not add again."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from spectf_jax.data.panel import Panel

_TOTAL_LABEL = (
    r"(?i)\b(?:(?:sub)?tota(?:ls?|le|al|lt)|all|overall|sum|summe|(?:ins)?gesamt|ensemble|todos)\b"
)


@dataclasses.dataclass(frozen=True)
class AggregateConfig:
    """How closely a series must match the sum of the others in its group.

    Attributes:
        labelled_tolerance: Relative error allowed where an id labels the series as a total.
        unlabelled_tolerance: Relative error allowed for any other series.
        min_match_fraction: Of the dates on which the series is nonzero and another is observed.
        min_unlabelled_matches: Matching dates that a series with no such id needs.
        min_variation_ratio: The others' proportions must also vary this many times as much as the
            mismatch, as copies and multiples of one series can add up by coincidence.
    """

    labelled_tolerance: float = 0.05
    unlabelled_tolerance: float = 0.001
    min_match_fraction: float = 0.8
    min_unlabelled_matches: int = 5
    min_variation_ratio: float = 5


_CONFIG = AggregateConfig()
_ROUNDING_ERROR = 1e-6


def find_aggregates(panel: Panel, id_columns: list[str]) -> pd.DataFrame:
    """Returns, for each series and each of `id_columns`, whether it is a sum over that column."""
    keys = panel.keys
    is_sum_over = pd.DataFrame(False, keys.index, id_columns)
    is_label = {name: keys[name].astype(str).str.contains(_TOTAL_LABEL) for name in id_columns}
    for size in range(1, len(id_columns) + 1):
        # Subtotals over fewer columns would be counted twice in a larger total's group.
        is_candidate = ~is_sum_over.any(axis=1).to_numpy()
        for columns in itertools.combinations(id_columns, size):
            groups = compute_group_indices(keys, [name for name in keys if name not in columns])
            is_labelled = np.any([is_label[name] for name in columns], axis=0)
            is_sum = _match_group_sums(panel, groups, is_candidate, is_labelled)
            is_sum_over.loc[is_sum, list(columns)] = True
    return is_sum_over


def compute_group_indices(keys: pd.DataFrame, columns: list[str]) -> Int[np.ndarray, " series"]:
    """Returns each series' index among the distinct values of `columns`, in order of appearance."""
    if not columns:
        return np.zeros(len(keys), int)
    return keys.groupby(columns, sort=False).ngroup().to_numpy()


def _match_group_sums(
    panel: Panel,
    groups: Int[np.ndarray, " series"],
    is_candidate: Bool[np.ndarray, " series"],
    is_labelled: Bool[np.ndarray, " series"],
) -> Bool[np.ndarray, " series"]:
    """Returns a mask of the candidates that equal the sum of the others in their group."""
    rows = np.flatnonzero(is_candidate[panel.series] & ~np.isnan(panel.raw_values))
    series, values = panel.series[rows], panel.raw_values[rows]
    cells = pd.factorize(groups[series] * (panel.time_index.max() + 1) + panel.time_index[rows])[0]
    # A randomly weighted sum is proportional to the unweighted one only for fixed proportions.
    weighted = values * np.random.default_rng(0).normal(size=len(groups))[series]
    other_count, other_sum, weighted_sum = (
        np.bincount(cells, x)[cells] - x for x in (np.ones(len(rows)), values, weighted)
    )
    tolerance = np.where(is_labelled, _CONFIG.labelled_tolerance, _CONFIG.unlabelled_tolerance)
    is_compared = (other_count > 0) & (values != 0)
    is_match = is_compared & (np.abs(other_sum - values) <= tolerance[series] * np.abs(values))
    compared_count, match_count = (
        np.bincount(series[mask], minlength=len(groups)) for mask in (is_compared, is_match)
    )
    weighted_std, error_std = (
        pd.Series(x[is_match] / values[is_match]).groupby(series[is_match]).std()
        for x in (weighted_sum, other_sum)
    )
    has_varying_proportions = (
        weighted_std > _CONFIG.min_variation_ratio * error_std + _ROUNDING_ERROR
    )
    has_evidence = has_varying_proportions.reindex(range(len(groups)), fill_value=False).to_numpy(
        bool
    ) & (match_count >= _CONFIG.min_unlabelled_matches)
    is_sum = match_count >= np.maximum(_CONFIG.min_match_fraction * compared_count, 1)
    is_sum &= is_labelled | has_evidence
    # Two series that match each other are peers, such as "All Saints" and "All Souls".
    return is_sum & (np.bincount(groups, is_sum)[groups] == 1)
