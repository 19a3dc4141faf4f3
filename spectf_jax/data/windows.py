"""Model inputs at a cutoff. A window is an index into arrays that all windows share."""

import enum
from typing import Any, NamedTuple

import flax.struct
import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.data.scaling import Scaling
from spectf_jax.data.step_text import StepText

AnyArray = jax.Array | np.ndarray


class Split(enum.IntEnum):
    """The split that a row's value belongs to."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


class WindowShape(NamedTuple):
    """The step counts of a model's value history, text and calendar history, and forecast."""

    lookback: int
    context: int
    horizon: int


class Window(NamedTuple):
    """The inputs of every model. Time runs forward, and the last history step is the cutoff.

    The axis `span` is the lookback followed by the horizon.

    Attributes:
        history: The target, as `(value - center) / spread`. Zero where not observed.
        observed: False for gaps and for steps before the start of the series.
        text: Each step's mean note embedding.
        notes: Each step's note count.
        calendar: Hour, weekday, day of month and day of year, each from -0.5 to 0.5.
        known: The future covariates, over the lookback and the horizon.
        center: The offset of `history`.
        spread: The scale of `history`.
        past: The past covariates, NaN in gaps. Only SpecTF+ reads this and the later fields.
        siblings: The table's other targets, each standardized separately, NaN in gaps.
        ahead: The calendar features of the horizon.
        events: The effect of the visible listed events, over the lookback and the horizon.
        dates: The effect of significant days of the year, likewise.
        outlook: The residual of each future step, as predicted from the latest notes.
        late_text: As `text`, for notes dated after the cutoff that a live forecast may use.
        late_notes: The count of those notes on each future step.
        holidays: As `events`, for public holidays.
        mentions: As `events`, for dates inside notes.
        custom: The features of custom transforms, by name.
    """

    history: Float[AnyArray, "batch lookback"]
    observed: Bool[AnyArray, "batch lookback"]
    text: Float[AnyArray, "batch context embed"]
    notes: Float[AnyArray, "batch context"]
    calendar: Float[AnyArray, "batch context 4"]
    known: Float[AnyArray, "batch span known"]
    center: Float[AnyArray, " batch"]
    spread: Float[AnyArray, " batch"]
    past: Float[AnyArray, "batch lookback past"] | None = None
    siblings: Float[AnyArray, "batch lookback siblings"] | None = None
    ahead: Float[AnyArray, "batch horizon 4"] | None = None
    events: Float[AnyArray, "batch span"] | None = None
    dates: Float[AnyArray, "batch span"] | None = None
    outlook: Float[AnyArray, "batch horizon"] | None = None
    late_text: Float[AnyArray, "batch horizon embed"] | None = None
    late_notes: Float[AnyArray, "batch horizon"] | None = None
    holidays: Float[AnyArray, "batch span"] | None = None
    mentions: Float[AnyArray, "batch span"] | None = None
    custom: dict[str, Any] | None = None


class Batch(NamedTuple):
    """A model's inputs, its target values, and the mask of the targets that the loss includes."""

    inputs: Any
    target: Float[AnyArray, "batch horizon ..."]
    target_mask: Bool[AnyArray, "batch horizon"]


class Windows(flax.struct.PyTreeNode):
    """All windows of a panel. They can be indexed on the host, or on a device under `jit`."""

    values: Float[AnyArray, " rows"]
    observed: Bool[AnyArray, " rows"]
    splits: Int[AnyArray, " rows"]
    series: Int[AnyArray, " rows"]
    calendar: Float[AnyArray, "rows 4"]
    future_covariates: Float[AnyArray, "rows future_covariates"]
    text: StepText
    scaling: Scaling
    shape: WindowShape = flax.struct.field(pytree_node=False)

    @classmethod
    def from_panel(
        cls, panel: Panel, text: StepText, scaling: Scaling, splits: np.ndarray, shape: WindowShape
    ) -> "Windows":
        """Standardizes `panel` in float64, so that a large offset costs no precision."""
        scaled = (panel.values - scaling.center[panel.series]) / scaling.spread[panel.series]
        return cls(
            values=np.nan_to_num(scaled).astype(np.float32),
            observed=~np.isnan(scaled),
            splits=splits.astype(np.int8),
            series=panel.series.astype(np.int32),
            calendar=panel.calendar,
            future_covariates=np.nan_to_num(panel.future_covariates).astype(np.float32),
            text=text,
            scaling=scaling,
            shape=shape,
        )

    def get_inputs(self, cutoffs: Int[AnyArray, " batch"]) -> Window:
        """Returns the windows whose history ends at the rows `cutoffs`."""
        lookback, context, horizon = self.shape
        history_rows, history_mask = get_window_rows(self.series, cutoffs, 1 - lookback, 1)
        context_rows, context_mask = get_window_rows(self.series, cutoffs, 1 - context, 1)
        span_rows, span_mask = get_window_rows(self.series, cutoffs, 1 - lookback, 1 + horizon)
        slots = self.text.slots[context_rows] * context_mask
        return Window(
            history=self.values[history_rows] * history_mask,
            observed=self.observed[history_rows] & history_mask,
            text=self.text.vectors[slots],
            notes=self.text.counts[slots],
            calendar=self.calendar[context_rows] * context_mask[..., None],
            known=self.future_covariates[span_rows] * span_mask[..., None],
            center=self.scaling.center[self.series[cutoffs]],
            spread=self.scaling.spread[self.series[cutoffs]],
        )

    def get_targets(self, cutoffs: Int[AnyArray, " batch"]) -> tuple[AnyArray, AnyArray]:
        """Returns the values after `cutoffs`, and which are observed and in the first's split."""
        rows, in_series = get_window_rows(self.series, cutoffs, 1, 1 + self.shape.horizon)
        target_mask = (
            in_series & self.observed[rows] & (self.splits[rows] == self.splits[rows[:, :1]])
        )
        return self.values[rows] * target_mask, target_mask

    def get_batch(self, cutoffs: Int[AnyArray, " batch"]) -> Batch:
        """Returns the inputs and targets at `cutoffs`."""
        return Batch(self.get_inputs(cutoffs), *self.get_targets(cutoffs))

    def find_cutoffs(
        self, split: Split, history_length: int, target_count: int
    ) -> Int[np.ndarray, " windows"]:
        """Returns cutoffs with `history_length` rows before and `target_count` in `split` after."""
        series, rows = (
            np.asarray(self.series),
            np.arange(history_length - 1, len(self.series) - target_count),
        )
        target_counts, observed_counts = (
            np.cumsum((self.splits == split) & self.observed),
            np.cumsum(self.observed),
        )
        start_rows = np.searchsorted(series, series[rows])
        has_history = (rows - start_rows >= history_length - 1) & (
            observed_counts[rows] > observed_counts[start_rows] - self.observed[start_rows]
        )
        has_targets = (series[rows] == series[rows + target_count]) & (
            target_counts[rows + target_count] - target_counts[rows] == target_count
        )
        return rows[has_history & has_targets]


def get_window_rows(series: Any, cutoffs: Any, start: int, stop: int) -> tuple[Any, Any]:
    """Returns the rows at offsets `start` to `stop` from `cutoffs`, and the in-series mask."""
    rows = cutoffs[:, None] + np.arange(start, stop, dtype=np.int32)[None]
    clipped = rows.clip(0, len(series) - 1)
    return clipped, (rows == clipped) & (series[clipped] == series[cutoffs][:, None])


def scale_history(
    values: Float[np.ndarray, "batch steps"], in_series: Bool[np.ndarray, "batch steps"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Standardizes each window, and returns its `history`, `observed`, `center` and `spread`.

    The center is the last observed value, so that float32 is most precise near the forecast.
    """
    observed = in_series & ~np.isnan(values)
    last_index = values.shape[1] - 1 - np.argmax(observed[:, ::-1], axis=1)
    center = np.nan_to_num(values[np.arange(len(values)), last_index]) * observed.any(axis=1)
    centered = np.where(observed, values - center[:, None], 0)
    count, magnitude = observed.sum(axis=1).clip(min=1), np.abs(center)
    deviations = np.abs(centered - (centered.sum(axis=1) / count)[:, None])
    # Rounded to float32, so that the result does not depend on the summation order.
    scale = np.asarray((deviations * observed).sum(axis=1) / count, np.float32).astype(float)
    scale = np.where(scale > 1e-15 * magnitude, scale, np.where(magnitude > 0, magnitude, 1))
    return np.asarray(centered / scale[:, None], np.float32), observed, center, scale
