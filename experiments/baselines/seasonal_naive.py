"""Repeats the last season."""

import flax.linen as nn

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Window, WindowShape
from spectf_jax.models.history import compute_seasonal_average, get_last_value
from spectf_jax.models.interface import FitResult, Model, Output
from spectf_jax.training.loop import TrainConfig


class SeasonalNaive(Model):
    """A step that the last season lacks takes the last observed value.

    Attributes:
        season: Steps in a season. With 0, `fit` takes the shortest season of the data's dates.
    """

    season: int = 0

    @nn.nowrap
    def fit(self, dataset: Dataset, config: TrainConfig, seed: int) -> FitResult:
        """Returns the fit of a model whose `season` is set."""
        if self.season:
            return super().fit(dataset, config, seed)
        season = round(next(iter(dataset.panel.frequency.seasons), 1))
        return self.clone(season=season).fit(dataset, config, seed)

    @property
    def window_shape(self) -> WindowShape:
        """The window's shape, which covers a complete season."""
        return WindowShape(max(self.lookback, self.season), 1, self.horizon)

    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        last = get_last_value(window.history, window.observed)[:, None]
        return Output(compute_seasonal_average(window, self.horizon, self.season or 1, 1, last))


MODEL = SeasonalNaive
SETTINGS: dict[str, float] = {}
