"""Per-series standardization."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from spectf_jax.data.panel import Panel


class Scaling(NamedTuple):
    """Each series' mean and population standard deviation, in float64."""

    center: Float[np.ndarray, " series"]
    spread: Float[np.ndarray, " series"]

    @classmethod
    def fit(cls, panel: Panel, mask: Bool[np.ndarray, " rows"]) -> "Scaling":
        """Returns the statistics of the rows in `mask`. A series with none gets the pooled ones."""
        values = pd.Series(np.where(mask, panel.values, np.nan))
        center = values.groupby(panel.series).mean().fillna(values.mean()).to_numpy()
        std = values.groupby(panel.series).std(ddof=0).fillna(values.std(ddof=0)).to_numpy()
        magnitude = np.abs(center)
        return cls(
            center, np.where(std > 1e-15 * magnitude, std, np.where(magnitude > 0, magnitude, 1))
        )

    def inverse_transform(self, scaled: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Returns `scaled` in the user's units. `series` is the series index of its first axis."""
        return (scaled.T * self.spread[series] + self.center[series]).T
