"""The rows that effects are fitted on, cut into segments of one lookback."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import get_window_rows, scale_history
from spectf_jax.models.ensemble.config import LinkConfig
from spectf_jax.models.ensemble.link import Link, remove_trend_and_seasonality
from spectf_jax.training.loop import subsample

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

SegmentArray = Float[np.ndarray, "segments steps"]


def find_segment_ends(
    panel: Panel, fit_mask: Bool[np.ndarray, " rows"], lookback: int, max_rows: int
) -> Int[np.ndarray, " segments"]:
    """Returns the last rows of segments that cover `fit_mask`, or a sample of them."""
    rows = np.flatnonzero(fit_mask)
    last_rows = rows[np.searchsorted(panel.series[rows], panel.series[rows], side="right") - 1]
    return subsample(rows[(last_rows - rows) % lookback == 0], max(max_rows // lookback, 1))


@dataclasses.dataclass(frozen=True)
class Segments:
    """Series on the scale on which effects add.

    Attributes:
        panel: Their source.
        rows: The panel's row of each step.
        observed: Which steps have a value.
        values: The values minus the effects that have been fitted so far.
        original_values: The values with all effects.
        is_logarithmic: Whether each segment's values are logarithms.
        seasons: The candidates for the season of the baseline.
        config: The settings of the baseline.
    """

    panel: Panel
    rows: Int[np.ndarray, "segments steps"]
    observed: Bool[np.ndarray, "segments steps"]
    values: SegmentArray
    original_values: SegmentArray
    is_logarithmic: Bool[np.ndarray, "segments 1"]
    seasons: tuple[float, ...]
    config: LinkConfig

    @classmethod
    def from_panel(cls, panel: Panel, fit_mask: np.ndarray, model: "SpecTFPlus") -> "Segments":
        """Cuts the rows of `fit_mask`, which must be a prefix of each series."""
        config = model.config.link
        ends = find_segment_ends(panel, fit_mask, model.lookback, config.max_rows)
        rows, exists = get_window_rows(panel.series, ends, 1 - model.lookback, 1)
        values, observed, center, scale = scale_history(panel.values[rows], exists)
        link = Link.from_window(model.link, values.astype(float), observed, -center / scale, config)
        values = link.linearize_values(values.astype(float), observed)
        is_logarithmic = np.asarray(link.is_multiplicative)
        return cls(panel, rows, observed, values, values, is_logarithmic, model.seasons, config)

    def remove_effect(self, effect: SegmentArray) -> "Segments":
        """Returns the segments minus `effect`."""
        return dataclasses.replace(self, values=self.values - effect)

    def remove_baseline(self, values: np.ndarray) -> np.ndarray:
        """Returns `values` minus their trend and seasonality, with 0 in gaps."""
        residuals = remove_trend_and_seasonality(values, self._weights, self.seasons, self.config)
        return residuals * self.observed

    @functools.cached_property
    def residuals(self) -> SegmentArray:
        """The values minus their baseline."""
        return self.remove_baseline(self.values)

    @functools.cached_property
    def time_indices(self) -> Int[np.ndarray, "segments steps"]:
        """The index of each step among the panel's timestamps."""
        return self.panel.time_index[self.rows]

    @property
    def relative_error(self) -> float:
        """The mean absolute residual as a fraction of the level, comparable between links."""
        limit, level = self.config.max_log_effect, np.exp(self.original_values)
        fractions = (
            (1 + self.config.log_offset) * level * np.expm1(-self.residuals.clip(-limit, limit))
        )
        errors = np.abs(np.where(self.is_logarithmic, fractions, self.residuals))
        return float(errors[self.observed].mean())

    @functools.cached_property
    def _weights(self) -> SegmentArray:
        """The weight of each step in the baseline, which is low for outliers."""
        observed, config = self.observed, self.config
        residuals = remove_trend_and_seasonality(self.values, observed, self.seasons, config)
        errors = np.abs(residuals) * observed
        scale = errors.sum(axis=1, keepdims=True) / observed.sum(axis=1, keepdims=True).clip(1)
        return observed / np.maximum(1, errors / (config.outlier_threshold * scale + 1e-300)) ** 2
