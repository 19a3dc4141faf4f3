"""Steps of timestamps that jitter or drift, as those of a logger do."""

import numpy as np

MICROSECONDS_PER_SECOND = 1_000_000
_MAX_GAP_ERROR = 0.2  # As a fraction of the step.
_MIN_REGULAR_FRACTION = 0.9  # Of gaps that are within that error of a multiple of the step.
_MAX_ROUNDING_ERROR = 0.02
_SEXAGESIMAL_STEPS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
_NOMINAL_STEPS = np.concatenate(
    [
        np.outer((10, 20, 25, 40, 50), 10 ** np.arange(5)).ravel(),
        np.outer(_SEXAGESIMAL_STEPS, (1, 60, 3600)).ravel() * MICROSECONDS_PER_SECOND,
        [8 * 3600 * MICROSECONDS_PER_SECOND],
    ]
)


def count_gap_steps(gaps: np.ndarray, step: int) -> np.ndarray | None:
    """Returns each of `gaps` in whole steps, or None if they are not near multiples of `step`."""
    step_counts = (gaps + step // 2) // step
    is_regular = (step_counts > 0) & (np.abs(gaps - step_counts * step) <= _MAX_GAP_ERROR * step)
    return step_counts if is_regular.sum() >= _MIN_REGULAR_FRACTION * (gaps > 0).sum() else None


def estimate_step(gaps: np.ndarray) -> int | None:
    """Returns the nominal step of the positive `gaps` in microseconds, if they have one."""
    short_gap = np.quantile(gaps, 1 / 3, method="lower")  # Longer ones may span missing rows.
    single_gaps = gaps[np.abs(gaps - short_gap) <= 2 * _MAX_GAP_ERROR * short_gap]
    step = round(single_gaps.mean())
    if np.ptp(single_gaps):
        nearest_step = int(_NOMINAL_STEPS[np.abs(_NOMINAL_STEPS - step).argmin()])
        candidates = (nearest_step, round(step, -6), round(step, -3), step)
        step = next(c for c in candidates if abs(c - step) <= _MAX_ROUNDING_ERROR * step)
    return None if count_gap_steps(gaps, step) is None else step
