"""Weekday effects in a series with a closed season, after which a lag of a week loses its phase."""

import dataclasses

import numpy as np
import pandas as pd

from spectf_jax.data.dataset import Dataset
from spectf_jax.models.ensemble.transforms.base import TransformState
from spectf_jax.models.ensemble.transforms.calendar import CalendarTransform
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.selection import estimate_shrinkage


@dataclasses.dataclass(frozen=True)
class WeekdayTransform(CalendarTransform):
    """Regresses the residuals on those of an indicator for each weekday."""

    name = "weekdays"
    window_field = None
    label = ("date", "day of the week")

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether the rows are daily or finer, and skip a season."""
        return super().is_applicable(dataset) and bool(dataset.panel.frequency.open_days)

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Fits the effects, shrunk by how well odd and even weeks predict each other."""
        segments = data.segments
        times, observed = segments.panel.times, segments.observed
        weekdays = times.dt.day_of_week.to_numpy()[segments.rows]
        indicators = [segments.remove_baseline(1.0 * (weekdays == day)) for day in range(7)]
        # Seven indicators sum to a constant, which the baseline absorbs, so Monday has none.
        design, residuals = np.stack(indicators[1:], -1)[observed], segments.residuals[observed]
        weeks = times.dt.isocalendar()["week"].to_numpy(int)[segments.rows][observed]
        held_out = np.zeros(len(residuals))
        for mask in (weeks % 2 == 0, weeks % 2 == 1):
            held_out[mask] = design[mask] @ np.linalg.lstsq(design[~mask], residuals[~mask])[0]
        shrinkage = estimate_shrinkage(held_out, residuals, weeks, self.config.calendar.table_min_t)
        if not shrinkage:
            return None
        effects = np.append(0, shrinkage * np.linalg.lstsq(design, residuals)[0])
        effects -= effects[weekdays[observed]].mean()
        arrays = {"tables": np.tile(effects[None, :, None], 2).astype(np.float32)}
        return TransformState(arrays=arrays, effect=effects[weekdays])

    def compute_keys(self, days: pd.DatetimeIndex) -> list[np.ndarray]:
        """Returns the weekday of each of `days`."""
        return [days.day_of_week.values]
