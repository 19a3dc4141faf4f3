"""Error metrics. Entries where `actual` is NaN are unobserved, and are ignored."""

import numpy as np
from jaxtyping import Float

Values = Float[np.ndarray, "*shape"]


def compute_errors(forecast: Values, actual: Values) -> Values:
    """Returns `forecast - actual`. Raises `ValueError` if their shapes differ."""
    if forecast.shape != actual.shape:
        raise ValueError(f"Expected a forecast of shape {actual.shape}, got {forecast.shape}.")
    return forecast.astype(float) - actual


def compute_mse(forecast: Values, actual: Values) -> float:
    """Returns the mean squared error."""
    return _compute_observed_mean(compute_errors(forecast, actual) ** 2, actual)


def compute_mae(forecast: Values, actual: Values) -> float:
    """Returns the mean absolute error."""
    return _compute_observed_mean(np.abs(compute_errors(forecast, actual)), actual)


def compute_coverage(low: Values, high: Values, actual: Values) -> float:
    """Returns the fraction of `actual` that is between `low` and `high`."""
    return _compute_observed_mean(mask_covered(low, high, actual), actual)


def mask_covered(low: Values, high: Values, actual: Values) -> np.ndarray:
    """Returns whether each of `actual` is between `low` and `high`, inclusive."""
    return (compute_errors(low, actual) <= 0) & (compute_errors(high, actual) >= 0)


def _compute_observed_mean(values: np.ndarray, actual: Values) -> float:
    observed_values = values[~np.isnan(actual)]
    return float(observed_values.mean()) if observed_values.size else float("nan")
