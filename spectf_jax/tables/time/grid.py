"""Maps rows to a regular time grid, in which each step is one row and a gap is an empty row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.parsed_rows import ParsedRows
from spectf_jax.tables.time.clock_drift import count_gap_steps
from spectf_jax.tables.time.duplicates import format_date
from spectf_jax.tables.time.frequency import Frequency

MAX_STEPS = 20_000_000
_MAX_OFF_GRID_FRACTION = 0.2
# A gap is a mistyped date if it exceeds this many steps and five times the dates that there are.
_MAX_PLAUSIBLE_GAP = 1000


class Grid(NamedTuple):
    """The concatenated time grids of all series.

    Attributes:
        starts: First grid row of each series, and then the number of rows.
        rows: Grid row of each source row. Rows for one date share one.
        times: Date of each grid row: the source's where there is one. A local time that daylight
            saving skips has the date of the previous row.
        last: The last grid row of each series' history.
    """

    starts: np.ndarray
    rows: np.ndarray
    times: pd.Series
    last: np.ndarray

    @property
    def skipped_mask(self) -> np.ndarray:
        """Which grid rows are a local time that daylight saving skips."""
        is_repeated = (self.times.diff() == pd.Timedelta(0)).to_numpy(copy=True)
        is_repeated[self.rows] = False
        return is_repeated

    @property
    def series(self) -> np.ndarray:
        """The series of each grid row."""
        return np.repeat(np.arange(len(self.last)), np.diff(self.starts))


def snap_to_steps(rows: ParsedRows, frequency: Frequency) -> tuple[np.ndarray, np.ndarray]:
    """Returns the nearest step of each of `rows`, and its offset from that step in units."""
    ordinals, count = frequency.count_open_units(rows.times), frequency.count
    phases = ordinals % count
    if (phases == phases[0]).all():
        return ordinals // count, np.zeros(len(phases), int)
    pairs = pd.DataFrame({"series": rows.series, "phase": phases})
    modal_phases = (
        pairs.value_counts().reset_index().drop_duplicates("series").sort_values("series")
    )
    offsets = ordinals - modal_phases["phase"].to_numpy()[rows.series]
    steps = (offsets + count // 2) // count
    drift = offsets - steps * count
    if (drift != 0).mean() <= _MAX_OFF_GRID_FRACTION:
        return steps, drift
    is_first = np.diff(rows.series, prepend=-1) > 0
    step_counts = count_gap_steps(np.diff(ordinals, prepend=0) * ~is_first, count)
    if step_counts is None or frequency.unit not in ("second", "microsecond"):
        date = format_date(rows.times.iloc[np.flatnonzero(drift)[0]], rows.kind)
        reason = f"{date} and many others are off a grid of {frequency}"
        raise build_irregular_dates_error(reason, frequency)
    # The clock drifts, so each row counts from the previous one.
    elapsed_steps = np.cumsum(step_counts)
    first_steps = (ordinals // count - elapsed_steps)[is_first]
    return first_steps[rows.series] + elapsed_steps, np.zeros_like(drift)


def build_irregular_dates_error(reason: str, frequency: Frequency) -> InputError:
    """Returns the error for dates that are not on a grid of `frequency`, quoting `reason`."""
    examples = "s, 5min, h or D" if frequency.is_subdaily else "D or W"
    return InputError(
        f"The dates are not regular: {reason}. To gather the rows into periods, set "
        f"{format_option('duplicates')} to sum or mean, and {format_option('freq')} to a step such "
        f"as {examples}. If days with no row are zeros, set {format_option('missing')}."
    )


def build_grid(
    rows: ParsedRows,
    steps: np.ndarray,
    drift: np.ndarray,
    frequency: Frequency,
    *,
    horizon: int,
    extend_to_end: np.ndarray,
) -> Grid:
    """Returns a grid that extends `horizon` steps past each series' history.

    Args:
        rows: The parsed rows.
        steps: Each row's step, from `snap_to_steps`.
        drift: Each row's offset, from `snap_to_steps`.
        frequency: The grid's frequency.
        horizon: The number of future rows to add.
        extend_to_end: Which series' history extends to the last value of any series.
    """
    series, times = rows.series, rows.times
    first_rows = np.flatnonzero(np.diff(series, prepend=-1))
    _reject_implausible_gaps(rows, steps)
    last = np.maximum.reduceat(np.where(rows.observed_mask, steps, steps.min()), first_rows)
    last = np.where(extend_to_end, last.max(), last) - steps[first_rows]
    steps = steps - steps[first_rows][series]
    lengths = 1 + np.maximum(np.maximum.reduceat(steps, first_rows), last + horizon)
    if lengths.sum() > MAX_STEPS:
        raise InputError(
            f"At one row every {frequency} the series have {lengths.sum():,} steps, "
            f"past the limit of {MAX_STEPS:,}."
        )
    starts = np.concatenate([[0], np.cumsum(lengths)])
    grid_rows = starts[series] + steps

    previous_rows = np.cumsum(np.bincount(grid_rows, minlength=starts[-1])) - 1
    labels = pd.Series(times.array.take(previous_rows))
    steps_since_row = np.arange(starts[-1]) - grid_rows[previous_rows]
    added_rows = np.flatnonzero(steps_since_row)
    units = steps_since_row[added_rows] * frequency.count - drift[previous_rows[added_rows]]
    labels.iloc[added_rows] = frequency.shift(
        labels.iloc[added_rows], units, reference_times=times
    ).array
    return Grid(starts, grid_rows, labels.ffill() if labels.dt.tz else labels, starts[:-1] + last)


def _reject_implausible_gaps(rows: ParsedRows, steps: np.ndarray) -> None:
    """Raises `InputError` for a long gap in one series' `steps` that no other series covers."""
    gaps = np.diff(steps) * (np.diff(rows.series) == 0)
    jumps = np.flatnonzero(gaps > _MAX_PLAUSIBLE_GAP)
    unique_steps = np.unique(steps) if jumps.size else jumps
    covered_step_counts = np.searchsorted(unique_steps, steps[jumps + 1]) - np.searchsorted(
        unique_steps, steps[jumps]
    )
    limits = 5 * np.bincount(rows.series)[rows.series[jumps]]
    for row in jumps[(gaps[jumps] > limits) & (gaps[jumps] > 100 * covered_step_counts)][:1]:
        start, stop = (format_date(time, rows.kind) for time in rows.times.iloc[row : row + 2])
        raise InputError(
            f"The dates jump {gaps[row]:,} steps, from {start} to {stop}. Is one of them mistyped?"
        )
