"""The interface of a base model."""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from jaxtyping import Array

from spectf_jax.data.windows import Window
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.component import AdjustedBatch, Component
from spectf_jax.training.loop import TrainConfig

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.sampling import WindowSample


class DatasetStatistics(NamedTuple):
    """The days in a step, the values in the median series, and the values in all series."""

    step_days: float
    series_length: int
    value_count: int


@dataclasses.dataclass(frozen=True)
class BaseModel(Component):
    """One forecaster of the ensemble. A subclass needs only `predict`.

    `extract_features` and `predict` must be pure JAX functions. Settings belong in the fields of
    a frozen dataclass.
    """

    #: Whether it learns across series, and so gets extra weight in a cold start.
    is_global: ClassVar[bool] = False
    #: The names of the base models to drop if its fit succeeds.
    replaces: ClassVar[tuple[str, ...]] = ()

    def get_prior_weight(self, statistics: DatasetStatistics) -> float:
        """Returns its weight before validation. The weights are then normalized."""
        return 0.25

    def select_inputs(self, batch: AdjustedBatch, window: Window) -> Any:
        """Returns the argument of `extract_features`. Fewer arrays mean fewer compilations."""
        return batch

    def extract_features(self, inputs: Any) -> Any:
        """Returns the arrays that need no parameters, each with the batch as its first axis."""
        return inputs

    def predict(self, params: Any, features: Any) -> Distribution:
        """Returns the forecast on the scale of `AdjustedBatch.values`."""
        raise NotImplementedError

    def init_params(self, features: Any, key: Array) -> dict[str, Any]:
        """Returns parameters that give a usable forecast with no fit."""
        return {}

    def fit(self, sample: "WindowSample", config: TrainConfig, seed: int) -> dict[str, Any] | None:
        """Returns nested dicts of arrays, or None to leave the model out of the ensemble."""
        return {}
