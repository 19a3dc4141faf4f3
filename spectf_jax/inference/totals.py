"""Sums of forecasts over id columns and over the horizon."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.errors import InputError, format_count, format_option
from spectf_jax.inference import joint
from spectf_jax.inference.aggregates import compute_group_indices, find_aggregates
from spectf_jax.inference.predictor import Prediction, list_quantile_levels
from spectf_jax.inference.uncertain_sums import compute_mixed_sum_quantiles
from spectf_jax.tables.table import format_names, normalize_column_name

ALL = "(all)"
_TARGET = "target_name"
_MAX_NAMED_SERIES = 10

Totals: TypeAlias = str | Sequence[str | Sequence[str]] | None
#: The id columns that a total is grouped by.
Grouping: TypeAlias = tuple[str, ...]


def parse_groupings(keys: pd.DataFrame, totals: Totals) -> list[Grouping]:
    """Parses `totals`. An item is a column, several joined by `+` or in a tuple, or `all`."""
    columns = {normalize_column_name(name): name for name in keys}
    groupings = []
    for item in totals.split(",") if isinstance(totals, str) else totals or ():
        names = item
        if isinstance(item, str):
            names = [item] if normalize_column_name(item) in columns else item.split("+")
        requested = {normalize_column_name(name) for name in names}
        if unknown := requested - {*columns, "all", ALL}:
            raise InputError(
                f"{format_option('totals')} takes 'all' or the id columns {format_names(keys)}, "
                f"not {unknown.pop()!r}."
            )
        # Different targets have different units.
        grouping = tuple(
            name for key, name in columns.items() if key in requested or name == _TARGET
        )
        if len(grouping) == len(columns):
            raise InputError(
                f"A total for each {format_names(grouping)} would repeat the series. For the grand "
                f"total, set {format_option('totals')} to all."
            )
        groupings.append(grouping)
    return list(dict.fromkeys(groupings))


class Sums(NamedTuple):
    """The summing matrix from base forecasts to totals.

    Attributes:
        keys: The ids of each total, with `ALL` in the columns that it sums over.
        labels: The columns that each total is grouped by, joined by `+`, or `all`.
        cutoffs: The cutoff of each total, which is the latest of its windows'.
        matrix: Maps the flattened steps of the windows to those of the totals.
        incomplete: The windows that begin early, and so are missing from their total's last steps.
        excluded: The series that some total omits, as they are sums of its other series.
    """

    keys: pd.DataFrame
    labels: np.ndarray
    cutoffs: Int[np.ndarray, " totals"]
    matrix: "scipy.sparse.csr_array"
    incomplete: Bool[np.ndarray, " windows"]
    excluded: Bool[np.ndarray, " series"]

    @classmethod
    def from_windows(
        cls,
        panel: Panel,
        cutoffs: Int[np.ndarray, " windows"],
        step_mask: Bool[np.ndarray, "windows horizon"],
        groupings: list[Grouping],
        *,
        over_horizon: bool,
        by_cutoff: bool,
    ) -> "Sums":
        """Returns the sums of the steps in `step_mask`, for each date or over the horizon.

        With `by_cutoff`, as in a backtest, only windows with the same cutoff date are added.
        """
        windows = pd.DataFrame({"date": panel.time_index[cutoffs], "cutoff": cutoffs})
        keys, labels, total_cutoffs, matrices = [], [], [], []
        incomplete = np.zeros(len(cutoffs), bool)
        excluded = np.zeros(len(panel.keys), bool)
        has_totals = any(len(columns) < len(panel.keys.columns) for columns in groupings)
        id_columns = [name for name in panel.keys if name != _TARGET and has_totals]
        is_sum_over = find_aggregates(panel, id_columns)
        for columns in groupings:
            group = compute_group_indices(panel.keys, list(columns))
            is_sum = is_sum_over.drop(columns=list(columns), errors="ignore").any(axis=1).to_numpy()
            # A grand total that is alone in its group stays there.
            is_excluded = is_sum & (np.bincount(group, ~is_sum)[group] > 0)
            excluded |= is_excluded
            is_included = ~is_excluded[panel.series[cutoffs]]
            grouped = windows.groupby([group[panel.series[cutoffs]], windows["date"] * by_cutoff])
            total_indices = grouped.ngroup().to_numpy()
            latest_cutoffs = cutoffs[
                windows["date"].where(is_included, -1).groupby(total_indices).idxmax()
            ]
            included_steps = step_mask & is_included[:, None]
            matrix, lag = _build_summing_matrix(
                panel, cutoffs, included_steps, total_indices, latest_cutoffs, over_horizon
            )
            incomplete |= is_included & (lag > 0) & (lag < step_mask.shape[1])
            total_keys = panel.keys.iloc[panel.series[latest_cutoffs]]
            keys.append(
                total_keys.assign(**{name: ALL for name in total_keys if name not in columns})
            )
            labels += ["+".join(columns) or "all"] * len(latest_cutoffs)
            total_cutoffs.append(latest_cutoffs)
            matrices.append(matrix)
        return cls(
            pd.concat(keys, ignore_index=True),
            np.array(labels),
            np.concatenate(total_cutoffs),
            scipy.sparse.vstack(matrices, "csr"),
            incomplete,
            excluded,
        )

    def describe_exclusions(self, panel: Panel) -> list[str]:
        """Returns a message that names the `excluded` series, if there are any."""
        indices = np.flatnonzero(self.excluded).tolist()
        if not indices:
            return []
        count = format_count(len(indices), "series that is a sum", "series that are sums")
        names = ", ".join(map(panel.format_name, indices[:_MAX_NAMED_SERIES]))
        return [f"The totals leave out {count} of other series: {names}."]

    def sum_values(self, values: Float[np.ndarray, "windows horizon"]) -> np.ndarray:
        """Returns each total's sums of `values`, with NaN for a sum of no terms."""
        sums = np.where(np.diff(self.matrix.indptr) > 0, self.matrix @ values.ravel(), np.nan)
        return sums.reshape(len(self.keys), -1)

    def sum_prediction(
        self,
        panel: Panel,
        cutoffs: Int[np.ndarray, " windows"],
        base_forecasts: Prediction,
        levels: Sequence[float],
        quantiles: Sequence[float],
    ) -> Prediction:
        """Returns the totals' forecast. `base_forecasts` needs `list_required_levels`."""
        mean = self.sum_values(base_forecasts.mean)
        quantile_levels = list_quantile_levels(levels, quantiles)
        values = np.zeros((mean.size, 0))
        if quantile_levels:
            values = compute_mixed_sum_quantiles(
                panel, cutoffs, base_forecasts, self.matrix, quantile_levels
            )
        values = values.reshape(*mean.shape, len(quantile_levels))
        return Prediction.from_quantiles(mean, values, np.zeros(len(mean), bool), levels, quantiles)


def list_required_levels(levels: Sequence[float], quantiles: Sequence[float]) -> tuple[float, ...]:
    """Returns the base forecasts' quantile levels that sums need for `levels` and `quantiles`."""
    quantile_levels = list_quantile_levels(levels, quantiles)
    return quantile_levels and tuple(sorted({*quantile_levels, *joint.GRID_LEVELS}))


def _build_summing_matrix(
    panel: Panel,
    cutoffs: np.ndarray,
    step_mask: np.ndarray,
    total_indices: Int[np.ndarray, " windows"],
    latest_cutoffs: Int[np.ndarray, " totals"],
    over_horizon: bool,
) -> tuple["scipy.sparse.csr_array", np.ndarray]:
    """Returns the matrix, and by how many steps each window begins before its total."""
    horizon, total_cutoffs = step_mask.shape[1], latest_cutoffs[total_indices]
    lag = panel.time_index[total_cutoffs] - panel.time_index[cutoffs]
    window, step = np.nonzero(step_mask & (np.arange(horizon) >= lag[:, None]))
    total_step = step - lag[window]
    window_rows, total_rows = cutoffs[window] + 1 + step, total_cutoffs[window] + 1 + total_step
    has_other_date = panel.time_index[window_rows] != panel.time_index[total_rows]
    for index in window[(lag[window] > 0) & has_other_date][:1]:
        first, second = (
            panel.format_name(panel.series[x[index]]) for x in (cutoffs, total_cutoffs)
        )
        raise InputError(f"{first} and {second} fall on different dates, so they have no total.")
    steps = 1 if over_horizon else horizon
    indices = total_indices[window] * steps + total_step % steps, window * horizon + step
    shape = (len(latest_cutoffs) * steps, step_mask.size)
    return scipy.sparse.csr_array((np.ones(len(window)), indices), shape), lag
