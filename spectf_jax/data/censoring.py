"""Imputes past values that lie on a bound, where the unbounded value was not observed."""

import numpy as np
from jaxtyping import Float, Int

_REFERENCE_COUNT = 8


def impute_censored_values(
    values: Float[np.ndarray, " rows"],
    directions: Float[np.ndarray, " rows"],
    groups: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, " rows"]:
    """Replaces each censored value by the mean of its references beyond it, if there are any.

    The references are the latest uncensored values before it in its group. No later row is read,
    so a backtest does not leak.

    Args:
        values: A censored value is the bound that the true value reached.
        directions: 1 where the true value is at least `values`, -1 where at most, otherwise 0.
        groups: Equal for comparable rows, such as the Mondays of one series.
    """
    censored_rows = np.flatnonzero(directions)
    reference_rows = np.flatnonzero((directions == 0) & ~np.isnan(values))
    if not (censored_rows.size and reference_rows.size):
        return values
    reference_rows = reference_rows[np.argsort(groups[reference_rows], kind="stable")]
    reference_keys, censored_keys = (
        groups[rows] * len(values) + rows for rows in (reference_rows, censored_rows)
    )
    positions = np.searchsorted(reference_keys, censored_keys)
    totals, counts = np.zeros((2, len(censored_rows)))
    for lag in range(1, _REFERENCE_COUNT + 1):
        rows = reference_rows[(positions - lag).clip(min=0)]
        excess = values[rows] - values[censored_rows]
        mask = (positions >= lag) & (groups[rows] == groups[censored_rows])
        mask &= excess * directions[censored_rows] >= 0
        totals += excess * mask
        counts += mask
    imputed = values.copy()
    imputed[censored_rows] += totals / counts.clip(min=1)
    return imputed
