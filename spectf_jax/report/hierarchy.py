"""The nodes that the page can display: each series, and totals of series."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from spectf_jax.data.panel import Panel
from spectf_jax.inference.totals import Grouping, Sums
from spectf_jax.report.formatting import format_list
from spectf_jax.report.indexing import has_common_grid
from spectf_jax.tables.columns.ids import format_ids
from spectf_jax.tables.columns.roles import SeriesColumns

_SERIES_GROUP = "Series"
_GRAND_TOTAL_GROUP = "Total"
_MAX_SCOPE_NAMES = 3


@dataclasses.dataclass(frozen=True)
class Hierarchy:
    """The totals, followed by the series.

    Attributes:
        nodes: The `name` and the `group` of each node.
        keys: The ids of each series, as strings.
        groupings: The id columns that each group of totals is grouped by.
        memberships: For each grouping, each series' node or -1, and last each series' own node.
        aligned_mask: The series whose forecasts cover the same dates. Only they are summed.
        aggregate_mask: The series that some total omits, as they are sums of its other series.
    """

    nodes: pd.DataFrame
    keys: pd.DataFrame
    groupings: list[Grouping]
    memberships: list[Int[np.ndarray, " series"]]
    aligned_mask: Bool[np.ndarray, " series"]
    aggregate_mask: Bool[np.ndarray, " series"]

    @classmethod
    def from_panel(cls, panel: Panel, columns: SeriesColumns, horizon: int) -> "Hierarchy":
        """Returns the grand total and the totals by each id column, separately for each target."""
        keys, aligned_mask = panel.keys.apply(format_ids), _mask_aligned_series(panel, horizon)
        groups = _list_total_groups(keys[aligned_mask], columns) if has_common_grid(panel) else {}
        aggregate_mask = np.zeros(len(keys), bool)
        tables, memberships = [], []
        if groups:
            series = np.flatnonzero(aligned_mask)
            sums = Sums.from_windows(
                panel,
                panel.last_rows[series],
                np.ones((len(series), 1), bool),
                list(groups.values()),
                over_horizon=True,
                by_cutoff=False,
            )
            aggregate_mask, terms = sums.excluded, sums.matrix.tocoo()
            group_indices = pd.factorize(sums.labels)[0]
            for index, (group, grouping) in enumerate(groups.items()):
                is_in_group = group_indices[terms.row] == index
                memberships.append(np.full(len(keys), -1))
                memberships[-1][series[terms.col[is_in_group]]] = terms.row[is_in_group]
                examples = panel.series[sums.cutoffs[group_indices == index]]
                names = _join_ids(keys.iloc[examples][list(grouping)])
                if group == _GRAND_TOTAL_GROUP:
                    prefix = "All series" if aligned_mask.all() else "Series with the same dates"
                    names = [f"{prefix}: {name}" if name else prefix for name in names]
                tables.append(pd.DataFrame({"name": names, "group": group}))
        memberships.append(np.arange(len(keys)) + sum(map(len, tables)))
        tables.append(pd.DataFrame({"name": _join_ids(keys), "group": _SERIES_GROUP}))
        nodes = pd.concat(tables, ignore_index=True)
        return cls(nodes, keys, list(groups.values()), memberships, aligned_mask, aggregate_mask)

    @property
    def series_nodes(self) -> Int[np.ndarray, " series"]:
        """The node of each series."""
        return self.memberships[-1]

    @property
    def total_count(self) -> int:
        """The number of nodes that are totals."""
        return int(self.series_nodes[0])

    @property
    def has_root(self) -> bool:
        """Whether node 0 is the only series or the only grand total."""
        return bool(self.memberships[0].max() == 0)

    def sum_by_node(self, frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        """Replaces the column `series` with `node`, and sums the others by `node` and `by`."""
        series, values = frame["series"].to_numpy(int), frame.drop(columns="series")
        return pd.concat(
            values.assign(node=nodes[series])[nodes[series] >= 0]
            .groupby(["node", *by])
            .sum(min_count=1)
            for nodes in self.memberships
        ).reset_index()

    def count_by_node(self, mask: Bool[np.ndarray, " series"]) -> Int[np.ndarray, " nodes"]:
        """Returns how many of each node's series are in `mask`."""
        nodes = np.concatenate([nodes[mask] for nodes in self.memberships])
        return np.bincount(nodes[nodes >= 0], minlength=len(self.nodes))

    def list_names(self, series: np.ndarray) -> list[str]:
        """Returns the names of `series`, which is an array of indices or a mask."""
        return self._series_names[series].tolist()

    def format_scope(self, series: Int[np.ndarray, " selected"]) -> str:
        """Names distinct `series`, by the values of one id column if those select exactly them."""
        if len(series) == len(self.keys):
            return "All series"
        names = self.list_names(series)
        for codes, ids, counts in self._id_codes if len(series) > 1 else ():
            selected = np.unique(codes[series])
            if counts[selected].sum() == len(series) and len(selected) < len(names):
                names = ids[selected].tolist()
        return format_list(names, _MAX_SCOPE_NAMES)

    @functools.cached_property
    def _series_names(self) -> np.ndarray:
        return self.nodes["name"].to_numpy()[self.series_nodes]

    @functools.cached_property
    def _id_codes(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each id column, each series' code, the distinct ids, and the count of each."""
        factorized = (pd.factorize(self.keys[name].to_numpy()) for name in self.keys)
        return [(codes, ids, np.bincount(codes)) for codes, ids in factorized]


def _mask_aligned_series(panel: Panel, horizon: int) -> Bool[np.ndarray, " series"]:
    """Returns the series with the most common end date among those within the last `horizon`."""
    ends = panel.time_index[panel.last_rows]
    steps_behind = ends.max() - ends
    return steps_behind == np.bincount(steps_behind)[:horizon].argmax()


def _list_total_groups(keys: pd.DataFrame, columns: SeriesColumns) -> dict[str, Grouping]:
    """Returns the groupings, by group name, in which some total has several series."""
    targets = tuple(name for name in keys if name not in columns.ids)
    groups = {_GRAND_TOTAL_GROUP: targets}
    groups |= {f"Totals by {name}": (name, *targets) for name in columns.ids}
    return {
        group: grouping
        for group, grouping in groups.items()
        if (keys.duplicated(list(grouping)).any() if grouping else len(keys) > 1)
    }


def _join_ids(keys: pd.DataFrame) -> list[str]:
    return [" / ".join(ids) for ids in keys.to_numpy()]
