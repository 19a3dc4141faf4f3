"""Adjustments aligned with a panel: their changes to forecasts, and their removal from history."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from spectf_jax.data.censoring import impute_censored_values
from spectf_jax.data.changes import AMOUNTS, Changes, Coverage, Segments
from spectf_jax.tables.ranges import expand_ranges

# An observed value is not scaled up to a full period from less than this fraction of one.
_MIN_OBSERVED_FRACTION = 0.2


class Spans(NamedTuple):
    """The rows of a panel that each adjustment covers in each series, in the table's order.

    Attributes:
        rule: The adjustment, as an index among the rules.
        start: The first row.
        stop: The row after the last.
        visible: The first row from whose cutoff the adjustment is visible.
        cleans: Whether its effect is also removed from the history.
        start_fraction: Where it starts within the first row's period, from 0 to 1.
        stop_fraction: Where it stops within the last row's period.
    """

    rule: Int[np.ndarray, " spans"]
    start: Int[np.ndarray, " spans"]
    stop: Int[np.ndarray, " spans"]
    visible: Int[np.ndarray, " spans"]
    cleans: Bool[np.ndarray, " spans"]
    start_fraction: Float[np.ndarray, " spans"]
    stop_fraction: Float[np.ndarray, " spans"]

    def select(self, mask: np.ndarray) -> "Spans":
        """Returns the spans that `mask`, or an array of indices, selects."""
        return Spans(*(field[mask] for field in self))

    def clip_rows(self, min_rows: np.ndarray | int, stop_rows: np.ndarray | int) -> "Spans":
        """Restricts each span to the rows from `min_rows` up to `stop_rows`. It may be empty."""
        start = np.maximum(self.start, min_rows)
        return self._replace(
            start=start,
            stop=np.minimum(self.stop, stop_rows).clip(min=start),
            start_fraction=np.where(self.start < min_rows, 0.0, self.start_fraction),
            stop_fraction=np.where(self.stop > stop_rows, 1.0, self.stop_fraction),
        )

    def expand_rows(self, row_offsets: np.ndarray | int = 0) -> Coverage:
        """Returns a pair for each row of each span. Its `step` is the row plus `row_offsets`."""
        lengths = self.stop - self.start
        span, offset = expand_ranges(lengths)
        return Coverage(
            self.rule[span],
            (self.start + row_offsets)[span] + offset,
            np.where(offset == 0, self.start_fraction[span], 0.0),
            np.where(offset == lengths[span] - 1, self.stop_fraction[span], 1.0),
        )


@dataclasses.dataclass(frozen=True)
class Adjustments:
    """A table of adjustments, aligned with a panel.

    Attributes:
        rules: A row for each adjustment, as `parse_adjustments` returns them.
        metadata: Each rule's `ids` and `description`.
        spans: The rows that they cover.
        raw_values: The panel's values before their effect is removed.
        season_length: The distance in rows between the values that impute a censored one.
    """

    rules: pd.DataFrame
    metadata: list[dict[str, Any]]
    spans: Spans
    raw_values: Float[np.ndarray, " rows"]
    season_length: int

    @property
    def excluded_mask(self) -> Bool[np.ndarray, " rows"]:
        """Whether a rule declares each row's value unknown."""
        return self._mask_rows(self.spans.select(self.rules["exclude"].to_numpy()[self.spans.rule]))

    def compute_changes(self, cutoffs: Int[np.ndarray, " windows"], horizon: int) -> Changes:
        """Returns the changes to the `horizon` steps after `cutoffs`, by the visible rules."""
        coverage = self.compute_coverage(cutoffs, horizon)
        return Changes.from_coverage(self.rules, coverage, (len(cutoffs), horizon))

    def compute_coverage(self, cutoffs: Int[np.ndarray, " windows"], horizon: int) -> Coverage:
        """Returns the rules that act on each window's steps, which are numbered consecutively."""
        has_amount = self.rules[list(AMOUNTS)].notna().any(axis=1) & (self.rules["probability"] > 0)
        spans = self.spans.select(has_amount.to_numpy()[self.spans.rule])
        order = np.argsort(cutoffs, kind="stable")
        first, stop = np.searchsorted(
            cutoffs[order], [np.maximum(spans.start - horizon, spans.visible), spans.stop - 1]
        )
        span, offset = expand_ranges((stop - first).clip(min=0))
        window = order[first[span] + offset]
        first_rows = cutoffs[window] + 1
        spans = spans.select(span).clip_rows(first_rows, first_rows + horizon)
        return spans.expand_rows(window * horizon - first_rows)

    def clean_values(self, series: Int[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        """Returns the values as they would have been without the dated, certain adjustments."""
        spans, values = self.spans.select(self.spans.cleans), self.raw_values.copy()
        values[self._mask_rows(spans.select(self.rules["exclude"].to_numpy()[spans.rule]))] = np.nan
        coverage = spans.expand_rows()
        rows, steps = np.unique(coverage.step, return_inverse=True)
        segments = Segments.from_coverage(self.rules, coverage._replace(step=steps), len(rows))
        observed_fraction = segments.sum_by_step(np.isnan(segments.set_to) & (segments.factor > 0))
        directions = np.zeros(len(values))
        values[rows], directions[rows] = segments.invert(
            np.where(observed_fraction >= _MIN_OBSERVED_FRACTION, values[rows], np.nan)
        )
        groups = series * self.season_length + np.arange(len(values)) % self.season_length
        values = impute_censored_values(values, directions, groups)
        # A series that would lose every value has nothing else to be forecast from.
        is_empty = np.bincount(series, ~np.isnan(values)) == 0
        return np.where(is_empty[series], self.raw_values, values)

    def remove_lookahead(self, first_cutoffs: Int[np.ndarray, " rows"]) -> "Adjustments":
        """Returns adjustments that clean a row only if visible from its `first_cutoffs` entry."""
        spans = self.spans
        is_visible = spans.visible <= np.maximum(spans.start, first_cutoffs[spans.start])
        return dataclasses.replace(self, spans=spans._replace(cleans=spans.cleans & is_visible))

    def clear_spans(self, raw_values: Float[np.ndarray, " rows"]) -> "Adjustments":
        """Returns adjustments with no spans, for a cleaned panel with these `raw_values`."""
        return dataclasses.replace(
            self, spans=self.spans.select(np.zeros(0, int)), raw_values=raw_values
        )

    def take(self, rows: np.ndarray) -> "Adjustments":
        """Returns the adjustments for `panel.take(rows)`. `rows` must be ascending."""
        spans = self.spans
        start, stop, visible = np.searchsorted(rows, [spans.start, spans.stop, spans.visible])
        spans = spans._replace(
            start=start,
            stop=stop,
            visible=visible,
            start_fraction=np.where(np.isin(spans.start, rows), spans.start_fraction, 0.0),
            stop_fraction=np.where(np.isin(spans.stop - 1, rows), spans.stop_fraction, 1.0),
        )
        return dataclasses.replace(
            self, spans=spans.select(start < stop), raw_values=self.raw_values[rows]
        )

    def _mask_rows(self, spans: Spans) -> Bool[np.ndarray, " rows"]:
        return np.bincount(spans.expand_rows().step, minlength=len(self.raw_values)) > 0
