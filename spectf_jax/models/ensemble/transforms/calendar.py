"""Days of the year with recurring residuals, such as holidays that nobody listed.

A day has three keys: its offset from Easter, its date, and its weekday's ordinal in the month.
Each key's table is shrunk by how well the other years predict each year.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from dateutil.easter import easter

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.transforms.base import RowEffectTransform, TransformState
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.segments import Segments
from spectf_jax.models.ensemble.transforms.selection import estimate_shrinkage

# Carnival, Holy Week, Ascension and its bridge day, Whit Monday and Corpus Christi.
_EASTER_OFFSETS = (-48, -47, -6, -5, -4, -3, -2, -1, 0, 1, 39, 40, 50, 60)
_KEYS_PER_MONTH = 35
KEY_COUNT = 13 * _KEYS_PER_MONTH


@dataclasses.dataclass(frozen=True)
class CalendarTransform(RowEffectTransform):
    """Tables of each key's effect on a workday and at a weekend."""

    step_days: float
    config: EnsembleConfig

    name = "dates"
    window_field: ClassVar[str | None] = "dates"
    label = ("date", "day of the year")
    effect_keys = ("tables",)

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether the rows are daily or finer."""
        return self.step_days < 2

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Fits the tables in turn, on the mean residual of each day."""
        segments, config, tables = data.segments, self.config.calendar, []
        days, residuals = self.average_days(segments)
        if len(days) < config.min_days:
            return None
        is_weekend = np.asarray(days.day_of_week >= 5)
        weights = np.where(is_weekend, config.weekend_weight, 1)
        noise = (1.25 * np.abs(residuals).mean()) ** 2
        for keys in self.compute_keys(days):
            moments = np.stack([weights, weights * residuals, weights * residuals**2])
            sums = np.stack([np.bincount(keys, x, KEY_COUNT) for x in moments])
            held_out = self._shrink_means(sums[:, keys] - moments, noise) * (keys > 0)
            shrinkages = [
                estimate_shrinkage(
                    held_out * mask, residuals, days.month.values, config.table_min_t
                )
                for mask in (~is_weekend, is_weekend)
            ]
            means = self._shrink_means(sums, noise) * (np.arange(KEY_COUNT) > 0)
            tables.append(np.outer(means, shrinkages))
            residuals = residuals - tables[-1][keys, is_weekend * 1]
        if not np.any(tables):
            return None
        arrays = {"tables": np.asarray(tables, np.float32)}
        effect = self.compute_row_effects(arrays, segments.panel)[segments.rows]
        return TransformState(arrays=arrays, effect=effect)

    def compute_row_effects(self, arrays: Mapping[str, Any], panel: Panel) -> np.ndarray:
        """Returns the sum over the tables."""
        indices, unique_days = pd.factorize(_get_days(panel))
        days = pd.DatetimeIndex(unique_days)
        is_weekend = np.asarray(days.day_of_week >= 5) * 1
        pairs = zip(arrays["tables"], self.compute_keys(days), strict=True)
        return np.sum([table[keys, is_weekend] for table, keys in pairs], axis=0)[indices]

    def average_days(self, segments: Segments) -> tuple[pd.DatetimeIndex, np.ndarray]:
        """Returns the days that have values, and the mean residual of each."""
        days = _get_days(segments.panel)[segments.rows[segments.observed]]
        daily = pd.Series(segments.residuals[segments.observed]).groupby(days).mean()
        return pd.DatetimeIndex(daily.index), daily.to_numpy()

    def compute_keys(self, days: pd.DatetimeIndex) -> list[np.ndarray]:
        """Returns each day's key in each table. Key 0 has no effect."""
        years, indices = np.unique(days.year, return_inverse=True)
        easter_days = np.array([easter(int(year)).timetuple().tm_yday for year in years])[indices]
        easter_keys = pd.Index(_EASTER_OFFSETS).get_indexer(days.day_of_year - easter_days) + 1
        # The last Monday of a month is one key, whether it is the fourth or the fifth.
        is_last_monday = (days.days_in_month - days.day < 7) & (days.day_of_week == 0)
        ordinal = np.where(is_last_monday, 4, (days.day - 1) // 7)
        month = days.month.values * _KEYS_PER_MONTH
        return [easter_keys, month + days.day.values, month + ordinal * 7 + days.day_of_week.values]

    def _shrink_means(self, sums: np.ndarray, noise: float) -> np.ndarray:
        """Returns each key's mean, or 0 unless it exceeds the noise and the years agree."""
        count, min_t = sums[0].clip(min=1e-9), self.config.calendar.day_min_t
        mean = sums[1] / count
        variance = np.maximum(noise, sums[2] / count - mean**2) / count
        return mean * np.maximum(
            0, 1 - min_t**2 * variance / np.maximum(mean**2, variance + 1e-300)
        )


def _get_days(panel: Panel) -> np.ndarray:
    return panel.times.dt.tz_localize(None).to_numpy().astype("datetime64[D]").astype("M8[s]")
