"""The panel: series on their time grid, with the notes and events of each row."""

import dataclasses
import enum
import functools

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from spectf_jax.data.adjustments import Adjustments
from spectf_jax.tables.time.frequency import Frequency
from spectf_jax.tables.time.zones import to_microseconds

EVENT_LEAD = 3  # Rows that the grid extends beyond the horizon, as an event's effect may lead it.


@dataclasses.dataclass(frozen=True)
class Notes:
    """Notes, sorted by the row that reveals them. A note for all series is stored once.

    Attributes:
        texts: The distinct texts.
        text_index: Each note's index in `texts`.
        times: The time from which each note is visible.
        spans: For each panel row, the start and stop index of the notes of its series, and then of
            the notes for all series.
    """

    texts: list[str]
    text_index: Int[np.ndarray, " notes"]
    times: pd.DatetimeIndex
    spans: Int[np.ndarray, "rows 2 2"]

    def get_indices(self, row: int) -> list[int]:
        """Returns the indices of the notes that `row` reveals."""
        return [note for start, stop in self.spans[row] for note in range(start, stop)]

    def build_mask(self, rows: np.ndarray) -> Bool[np.ndarray, " notes"]:
        """Returns the mask of the notes that any of `rows` reveals."""
        starts, stops = (
            np.bincount(edges.ravel(), minlength=len(self.text_index) + 1)
            for edges in np.moveaxis(self.spans[rows], -1, 0)
        )
        return (starts - stops).cumsum()[:-1] > 0


class EventKind(enum.IntEnum):
    """The source of an event."""

    LISTED = 0  # A table of events, or a note with a publication date and a later event date.
    HOLIDAY = 1
    MENTIONED = 2  # A future date inside a note.


@dataclasses.dataclass(frozen=True)
class Events:
    """Text about dates: one entry for each event on each row that it covers, sorted by row.

    Attributes:
        texts: The distinct texts.
        rows: Each entry's panel row.
        text_index: Each entry's index in `texts`.
        visible: The first cutoff row from which each entry is visible, or the stop row of its
            series if it never is.
        kind: Each entry's `EventKind`.
        interval_index: Each entry's index in `intervals`.
        intervals: The first and the last instant of each event as it was given, in microseconds.
    """

    texts: list[str]
    rows: Int[np.ndarray, " entries"]
    text_index: Int[np.ndarray, " entries"]
    visible: Int[np.ndarray, " entries"]
    kind: Int[np.ndarray, " entries"]
    interval_index: Int[np.ndarray, " entries"]
    intervals: Int[np.ndarray, "intervals 2"]

    def select(self, mask: np.ndarray) -> "Events | None":
        """Returns the entries where `mask` is true, if any, sorted by row. `texts` is unchanged."""
        order = np.flatnonzero(mask)[np.argsort(self.rows[mask], kind="stable")]
        arrays = (self.rows, self.text_index, self.visible, self.kind, self.interval_index)
        rows, text_index, visible, kind, interval_index = (array[order] for array in arrays)
        events = Events(self.texts, rows, text_index, visible, kind, interval_index, self.intervals)
        return events if order.size else None


@dataclasses.dataclass(frozen=True)
class Panel:
    """Concatenated series, with one row for each step.

    Attributes:
        keys: The id columns of each series.
        starts: The first row of each series, and then the row count.
        times: The timestamp of each row.
        values: The target in the user's units. NaN marks gaps and the future.
        future_covariates: Covariates that are known in advance. NaN marks a missing future value.
        frequency: The step between rows.
        notes: The aligned notes, if any.
        past_covariates: Covariates that are not known in advance. NaN marks gaps and the future.
        categories: The levels of each future and then each past covariate; empty for a numeric one.
            A categorical value is an index into its levels, or -1 for an empty or unseen level.
        events: The events and holidays, if any.
        other_targets: Each row's other targets, if the table has from 2 to `MAX_JOINT_TARGETS`.
        adjustments: The user's adjustments, if any. Their effect is removed from `values`.
        is_percentage: Whether each series' values were written with `%`, or its column is named
            as a percentage.
        zero_filled_columns: The names of the covariates in which a blank cell is 0.
        dates_mark: Whether `times` are the `start` or the `end` of their periods, if stated.
    """

    keys: pd.DataFrame
    starts: Int[np.ndarray, " series+1"]
    times: pd.Series
    values: Float[np.ndarray, " rows"]
    future_covariates: Float[np.ndarray, "rows future_covariates"]
    frequency: Frequency
    notes: Notes | None = None
    past_covariates: Float[np.ndarray, "rows past_covariates"] = dataclasses.field(kw_only=True)
    categories: tuple[tuple[str, ...], ...] = ()
    events: Events | None = None
    other_targets: Float[np.ndarray, "rows other_targets"] | None = None
    adjustments: Adjustments | None = None
    is_percentage: Bool[np.ndarray, " series"] = dataclasses.field(kw_only=True)
    zero_filled_columns: tuple[str, ...] = ()
    dates_mark: str | None = None

    @property
    def raw_values(self) -> Float[np.ndarray, " rows"]:
        """The values before the effect of the adjustments is removed."""
        return self.adjustments.raw_values if self.adjustments else self.values

    @functools.cached_property
    def series(self) -> Int[np.ndarray, " rows"]:
        """The series index of each row."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.starts))

    @functools.cached_property
    def steps(self) -> Int[np.ndarray, " rows"]:
        """The index of each row within its series."""
        return np.arange(len(self.values)) - self.starts[self.series]

    @functools.cached_property
    def last_rows(self) -> Int[np.ndarray, " series"]:
        """The last observed row of each series."""
        rows = np.where(np.isnan(self.raw_values), -1, np.arange(len(self.values)))
        return np.maximum.reduceat(rows, self.starts[:-1])

    @functools.cached_property
    def time_index(self) -> Int[np.ndarray, " rows"]:
        """The index of each row's timestamp among the sorted distinct timestamps."""
        return pd.factorize(self.times, sort=True)[0]

    @functools.cached_property
    def calendar(self) -> Float[np.ndarray, "rows 4"]:
        """The hour, weekday, day of month and day of year of each row, each from -0.5 to 0.5."""
        if self.frequency.unit == "step":
            return np.zeros((len(self.values), 4), np.float32)
        date_indices, dates = self.times.factorize()
        features = [
            dates.hour / 23,
            dates.day_of_week / 6,
            (dates.day - 1) / 30,
            (dates.day_of_year - 1) / 365,
        ]
        return (np.stack(features, axis=1, dtype=np.float32) - 0.5).take(date_indices, axis=0)

    def get_future_values(
        self, cutoffs: np.ndarray, horizon: int
    ) -> Float[np.ndarray, "windows horizon"]:
        """Returns the `horizon` raw values after each cutoff, NaN beyond the end of its series."""
        rows = cutoffs[:, None] + np.arange(1, horizon + 1)
        in_series = rows < self.starts[self.series[cutoffs, None] + 1]
        return np.where(in_series, self.raw_values[rows * in_series], np.nan)

    def get_labels(self, rows: np.ndarray) -> pd.Series:
        """Returns the timestamps of `rows`, or their step numbers if the panel has no dates."""
        times = self.times.iloc[rows].reset_index(drop=True)
        return (
            pd.Series(to_microseconds(times) // 1_000_000)
            if self.frequency.unit == "step"
            else times
        )

    def format_name(self, series: int) -> str:
        """Returns the quoted ids of `series`, for a message."""
        return repr(" / ".join(map(str, self.keys.iloc[series])))

    def take(self, rows: np.ndarray) -> "Panel":
        """Returns the panel of `rows`, in which the series must be contiguous and ascending."""
        series_indices, lengths = np.unique(self.series[rows], return_counts=True)
        return dataclasses.replace(
            self._take_notes(rows),
            keys=self.keys.iloc[series_indices].reset_index(drop=True),
            starts=np.concatenate([[0], np.cumsum(lengths)]),
            times=self.times.iloc[rows].reset_index(drop=True),
            values=self.values[rows],
            future_covariates=self.future_covariates[rows],
            past_covariates=self.past_covariates[rows],
            is_percentage=self.is_percentage[series_indices],
            other_targets=None if self.other_targets is None else self.other_targets[rows],
            events=self.events and self._take_events(self.events, rows),
            adjustments=self.adjustments and self.adjustments.take(rows),
        )

    def attach_adjustments(self, adjustments: Adjustments) -> "Panel":
        """Returns the panel with `adjustments`, and with their effect removed from `values`."""
        values = adjustments.clean_values(self.series)
        return dataclasses.replace(self, values=values, adjustments=adjustments)

    def drop_notes(self) -> "Panel":
        """Returns the panel with no notes, and no events other than holidays."""
        holidays = self.events and self.events.select(self.events.kind == EventKind.HOLIDAY)
        return dataclasses.replace(self, notes=None, events=holidays)

    def shuffle_notes(self, splits: np.ndarray, seed: int) -> "Panel":
        """Returns the panel with its notes and events permuted within each of `splits`.

        Holidays are unchanged. Events stay in their series. Notes are permuted across series: in a
        short series, such as a storm's, a note from a later step would leak the outcome.
        """
        noise = np.random.default_rng(seed).random(len(splits))
        groups = (np.arange(len(splits)) > self.last_rows[self.series], splits)

        def permute_within(*keys: np.ndarray) -> np.ndarray:
            rows = np.empty(len(splits), int)
            rows[np.lexsort(keys)] = np.lexsort((noise, *keys))
            return rows

        shuffled, events = self._take_notes(permute_within(*groups)), self.events
        if events is None:
            return shuffled
        new_rows = np.argsort(permute_within(*groups, self.series))
        event_rows = np.where(events.kind == EventKind.HOLIDAY, events.rows, new_rows[events.rows])
        return shuffled._shift_events(events, event_rows, event_rows - events.rows)

    def delay_notes(self) -> "Panel":
        """Returns the panel with all notes and events, except holidays, visible one step later."""
        delayed, events = self._take_notes(np.arange(len(self.values)) - 1), self.events
        if delayed.notes:
            delayed.notes.spans[self.starts[:-1]] = 0
        if events is None:
            return delayed
        return delayed._shift_events(events, events.rows, events.kind != EventKind.HOLIDAY)

    def _take_notes(self, rows: np.ndarray) -> "Panel":
        notes = self.notes and dataclasses.replace(self.notes, spans=self.notes.spans[rows])
        return dataclasses.replace(self, notes=notes)

    def _shift_events(self, events: Events, rows: np.ndarray, delays: np.ndarray) -> "Panel":
        """Returns the panel with the entries on `rows`, and visible `delays` steps later."""
        start_rows, stop_rows = self.starts[self.series[rows]], self.starts[self.series[rows] + 1]
        visible = np.where(
            events.visible >= stop_rows,
            stop_rows,
            (events.visible + delays).clip(start_rows, stop_rows),
        )
        shifted = dataclasses.replace(events, rows=rows, visible=visible)
        return dataclasses.replace(self, events=shifted.select(np.ones(len(rows), bool)))

    def _take_events(self, events: Events, rows: np.ndarray) -> Events | None:
        new_rows = np.full(len(self.values), -1)
        new_rows[rows] = np.arange(len(rows))
        # If the rows are out of order, an event is visible once it is visible from every later row.
        suffix_minimum = np.minimum.accumulate(rows[::-1])[::-1]
        visible = np.searchsorted(suffix_minimum, events.visible)
        reindexed = dataclasses.replace(events, rows=new_rows[events.rows], visible=visible)
        return reindexed.select(reindexed.rows >= 0)
