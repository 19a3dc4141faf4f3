"""The outputs that are requested in addition to the mean forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spectf_jax.data.panel import Panel
from spectf_jax.errors import InputError, format_option
from spectf_jax.inference import totals as totals_lib
from spectf_jax.inference.totals import Grouping, Totals

Levels = Sequence[float] | float | None


class Request(NamedTuple):
    """Interval levels in percent, quantile levels, and sums over ids and over the horizon."""

    levels: list[float]
    quantiles: list[float]
    totals: Totals = None
    over_horizon: bool = False

    @classmethod
    def from_arguments(
        cls, level: Levels, quantiles: Levels, totals: Totals = None, over_horizon: bool = False
    ) -> "Request":
        """Validates `level` and `quantiles`, and sorts each in ascending order."""
        levels, quantile_levels = _sort_unique(level), _sort_unique(quantiles)
        if not all(1 <= value <= 99.9 for value in levels):
            raise InputError(
                f"{format_option('level')} takes percentages from 1 to 99.9, such as 80 and 95."
            )
        if not all(0.0005 <= value <= 0.9995 for value in quantile_levels):
            raise InputError(
                f"{format_option('quantiles')} takes fractions from 0.0005 to 0.9995, such as 0.1 "
                "and 0.9."
            )
        return cls(levels, quantile_levels, totals, over_horizon)

    def list_groupings(self, panel: Panel) -> list[Grouping]:
        """Returns the id columns of each sum. With `over_horizon`, each series is also a sum."""
        series_groupings = [tuple(panel.keys)] if self.over_horizon else []
        return [*series_groupings, *totals_lib.parse_groupings(panel.keys, self.totals)]

    @property
    def base_quantiles(self) -> Sequence[float]:
        """The quantile levels of the bottom-level forecasts, including those that sums need."""
        if self.totals or self.over_horizon:
            return totals_lib.list_required_levels(self.levels, self.quantiles)
        return self.quantiles


def _sort_unique(numbers: Levels) -> list[float]:
    return sorted(set(np.ravel([] if numbers is None else numbers).astype(float).tolist()))
