"""The start and end of each row's period, and the lookup of rows by instant."""

import dataclasses
import re

import numpy as np
import pandas as pd

from spectf_jax.data.panel import Panel
from spectf_jax.tables.gridded_table import GriddedTable
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.dates import TimeReference

_START_NAME = re.compile(r"(?i)start|begin|commenc|^w/?c$|week[\s_-]*of$")
_END_NAME = re.compile(
    r"(?i)(?:^|[\W_]|week|month|quarter|year|period|hour)end(?:s|ing|ed)?(?:[\W_]|date|$)|^w/?e$"
)
_MIN_MONTH_END_DAY = 26  # The earliest that the last business day of February can be.


@dataclasses.dataclass(frozen=True)
class Timeline:
    """The periods of a panel's rows, in microseconds. Each array is monotonic within a series.

    Attributes:
        panel: The panel.
        time_reference: The time zone and options for parsing other tables' dates.
        first: The first instant of each row's period.
        last: The last instant of each row's period.
        cutoffs: The last instant that is visible to a forecast from each row. It is earlier than
            `last` if a timestamp may be either the start or the end of its period.
        as_of: The instant of a live forecast, if the user set it.
        dates_mark: Whether dates are the `start` or the `end` of their period, or None if unknown.
    """

    panel: Panel
    time_reference: TimeReference
    first: np.ndarray
    last: np.ndarray
    cutoffs: np.ndarray
    as_of: int | None
    dates_mark: str | None

    @classmethod
    def from_panel(
        cls, panel: Panel, gridded: GriddedTable, grid_rows: np.ndarray, as_of: object
    ) -> "Timeline":
        """Returns the timeline of `panel`, whose rows are the `grid_rows` of `gridded`."""
        grid, frequency, time_reference = gridded.grid, gridded.frequency, gridded.time_reference
        date_indices, unique_times = grid.times.factorize()
        dates, mark = (
            pd.Series(unique_times),
            infer_dates_mark(gridded),
        )
        is_period_start = frequency.is_period_start(dates, mark)
        cutoffs = time_reference.to_microseconds(
            frequency.compute_period_bounds(dates, is_period_start=is_period_start)[1]
        )[date_indices]
        # An event at 10:30 belongs to the row of 10:00, and a day's events to that day's rows.
        is_period_start = is_period_start or (frequency.is_subdaily and not mark)
        bounds = frequency.compute_period_bounds(dates, is_period_start=is_period_start)
        first, last = (time_reference.to_microseconds(side)[date_indices] for side in bounds)
        is_daily = (frequency.unit, frequency.count) == ("day", 1)
        is_month_end = frequency.unit == "month" and (dates.dt.day >= _MIN_MONTH_END_DAY).all()
        has_known_mark = mark or is_period_start or is_daily or is_month_end or gridded.columns.end
        if gridded.columns.end:
            end_instants = time_reference.parse_intervals(gridded.table, gridded.columns.end)[
                "last"
            ]
            end_instants = end_instants[end_instants.index.isin(gridded.rows.times.index)]
            rows = pd.Series(grid.rows, gridded.rows.times.index)[end_instants.index].to_numpy()
            instants = time_reference.to_microseconds(grid.times)
            if (end_instants.to_numpy() > last[rows]).mean() > 0.5:  # The dates are period starts.
                is_period_start = True
                first, last = (
                    time_reference.to_microseconds(s)[date_indices]
                    for s in frequency.compute_period_bounds(dates, is_period_start=True)
                )
            first[rows] = np.minimum(first[rows], instants[rows])
            cutoffs[rows] = last[rows] = end_instants
        monotonic = pd.DataFrame({"first": first, "last": last, "cutoffs": cutoffs})
        monotonic = monotonic.groupby(grid.series).cummax()
        as_of_instant = None
        if as_of is not None:
            table = Table(pd.DataFrame({"as_of": [as_of]}, [1]), "The options")
            as_of_instant = int(time_reference.parse_intervals(table, "as_of")["last"].iloc[0])
        first, last, cutoffs = (monotonic[name].to_numpy()[grid_rows] for name in monotonic)
        mark = ("start" if is_period_start else "end") if has_known_mark else None
        return cls(panel, time_reference, first, last, cutoffs, as_of_instant, mark)

    @property
    def live_cutoffs(self) -> np.ndarray:
        """The last instant that is visible to each series' live forecast."""
        cutoffs = self.cutoffs[self.panel.last_rows]
        return cutoffs if self.as_of is None else cutoffs.clip(min=self.as_of)

    def compute_periods(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the start and the exclusive stop of each row's period, which do not overlap.

        If `dates_mark` is None, each date starts its period.
        """
        starts, ends = self.first, self.last
        if self.dates_mark is None:
            periods = self.panel.frequency.compute_period_bounds(
                self.panel.times, is_period_start=True
            )
            starts, ends = map(self.time_reference.to_microseconds, periods)
        next_starts = np.roll(starts, -1)
        overlaps_next = (next_starts > starts) & (next_starts <= ends)
        overlaps_next[self.panel.starts[1:] - 1] = False
        return starts, np.where(overlaps_next, next_starts, ends + 1)

    def find_first_rows(
        self, times: np.ndarray, series: np.ndarray, instants: np.ndarray
    ) -> np.ndarray:
        """Returns the first row of each of `series` with `times >= instants`, or its stop row."""
        ranks, unique_times = pd.factorize(times, sort=True)
        rank_count = len(unique_times) + 1
        search_keys = series * rank_count + np.searchsorted(unique_times, instants)
        return np.searchsorted(self.panel.series * rank_count + ranks, search_keys)

    def get_local_days(self, instants: np.ndarray) -> pd.Series:
        """Returns the local day of each instant."""
        times = pd.Series(instants.astype("datetime64[us]"))
        if self.time_reference.zone:
            times = (
                times.dt.tz_localize("UTC")
                .dt.tz_convert(self.time_reference.zone)
                .dt.tz_localize(None)
            )
        return times.dt.normalize()

    def compute_day_bounds(self, first: pd.Series, last: pd.Series) -> dict[str, np.ndarray]:
        """Returns the first instant of the local days `first`, and the last instant of `last`."""
        stops = self.time_reference.to_microseconds(last + np.timedelta64(1, "D"))
        return {"first": self.time_reference.to_microseconds(first), "last": stops - 1}


def infer_dates_mark(gridded: GriddedTable) -> str | None:
    """Returns `start` or `end` if an option, or the date column's name or format, implies it."""
    if dates_mark := gridded.time_reference.options.dates_mark:
        return dates_mark
    name = gridded.columns.time
    is_period = gridded.rows.kind not in ("date", "unix", "step") or isinstance(
        gridded.table.frame[name].dtype, pd.PeriodDtype
    )
    if gridded.frequency.unit != "step" and _END_NAME.search(name) and not is_period:
        return "end"
    # A sub-daily row may be a measurement at its timestamp, so its cutoff must not move later.
    is_start = (is_period or _START_NAME.search(name)) and not gridded.frequency.is_subdaily
    return "start" if is_start else None
