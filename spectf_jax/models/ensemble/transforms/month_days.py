"""Effects that recur every month: month ends, working days and n-th weekdays."""

import dataclasses

import numpy as np
import pandas as pd

from spectf_jax.models.ensemble.transforms.base import TransformState
from spectf_jax.models.ensemble.transforms.calendar import KEY_COUNT, CalendarTransform
from spectf_jax.models.ensemble.transforms.fitting import TrainingData


@dataclasses.dataclass(frozen=True)
class MonthDayTransform(CalendarTransform):
    """Selects days of the month greedily, since their descriptions overlap."""

    name = "month_days"
    window_field = None
    evidence = "inferred"
    label = ("date", "day of the month")

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Adds the key with the largest t statistic, for as long as that is significant."""
        segments, config = data.segments, self.config.calendar
        tables = np.zeros((6, KEY_COUNT, 2), np.float32)
        effect = np.zeros(segments.values.shape)
        days, residuals = self.average_days(segments)
        keys = np.array(self.compute_keys(days)) + KEY_COUNT * np.arange(len(tables))[:, None]
        counts = np.bincount(keys.ravel(), minlength=tables[..., 0].size)
        is_valid = (counts >= config.min_months) & (np.arange(len(counts)) % KEY_COUNT > 0)
        selected: list[int] = []
        while is_valid.any() and len(selected) < config.max_month_keys:
            sums, squares = (
                np.bincount(keys.ravel(), np.tile(x, len(keys)), len(counts))
                for x in (residuals, residuals**2)
            )
            means = sums / counts.clip(min=1)
            variances = (squares - sums * means) / (counts - 1).clip(min=1)
            variances = np.maximum(variances, (1.25 * np.abs(residuals).mean()) ** 2) + 1e-30
            is_significant = is_valid & (sums * means > config.month_min_t**2 * variances)
            if not is_significant.any():
                break
            selected.append(int(np.argmax(sums * means * is_significant)))
            is_valid[selected[-1]] = False
            design = np.array([(keys == index).any(axis=0) for index in selected], float).T
            # The baseline absorbs a part of each effect, which a second iteration recovers.
            for _ in range(2):
                tables.reshape(-1, 2)[selected] += np.linalg.lstsq(design, residuals)[0][:, None]
                effect = self.compute_row_effects({"tables": tables}, segments.panel)[segments.rows]
                residuals = self.average_days(segments.remove_effect(effect))[1]
        return TransformState(arrays={"tables": tables}, effect=effect) if selected else None

    def compute_keys(self, days: pd.DatetimeIndex) -> list[np.ndarray]:
        """Returns the day, the working day and the weekday's ordinal, from each end of a month."""
        dates, weekday = days.to_numpy().astype("M8[D]"), days.day_of_week.values
        month = dates.astype("M8[M]")
        start, stop = month.astype("M8[D]"), (month + np.timedelta64(1, "M")).astype("M8[D]")
        day, days_left = days.day.values, (stop - dates).astype(int)
        return [
            days_left,
            day,
            np.busday_count(dates, stop) * (weekday < 5),
            (np.busday_count(start, dates) + 1) * (weekday < 5),
            (1 + weekday) * (days_left <= 7),
            1 + (day - 1) // 7 * 7 + weekday,
        ]
