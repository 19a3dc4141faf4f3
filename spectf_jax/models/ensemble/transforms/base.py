"""The interface of a target transform."""

import dataclasses
import types
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import Window, get_window_rows
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.component import AdjustedBatch, Component

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.batching import BatchBuilder
    from spectf_jax.models.ensemble.transforms.fitting import TrainingData


class TransformState(NamedTuple):
    """What a transform has learned, as nested dicts of arrays.

    Attributes:
        params: For the pure methods.
        arrays: For the methods that run on the host.
        effect: The fitted effect on `TrainingData.segments`, which later transforms then do not
            see. It is not saved.
    """

    params: Mapping[str, Any] = types.MappingProxyType({})
    arrays: Mapping[str, Any] = types.MappingProxyType({})
    effect: Float[np.ndarray, "segments steps"] | None = None


@dataclasses.dataclass(frozen=True)
class TargetTransform(Component):
    """Removes one effect from the context, and restores it in the forecast.

    By default, the features are the effect on each step of a window, on the scale of the link.
    `transform_target` and `inverse_transform_forecast` must be pure JAX functions. The other
    methods run on the host.
    """

    #: The field of `Window` that holds the features. By default it is `custom[name]`.
    window_field: ClassVar[str | None] = None
    #: The keys of the state to which the effect is proportional. Shrinkage scales them.
    effect_keys: ClassVar[tuple[str, ...]] = ()
    #: Whether it is fitted to `TrainingData.segments`, under each link and before the others.
    uses_link: ClassVar[bool] = True
    #: Whether `transform_target` changes what the base models see.
    changes_context: ClassVar[bool] = True
    #: Whether its features depend on notes or listed events.
    reads_text: ClassVar[bool] = False
    #: `declared` or `inferred`, as in `SelectionConfig`, or None for no validation.
    evidence: ClassVar[str | None] = "declared"

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether `dataset` has the inputs that the transform reads."""
        return True

    def fit_state(self, data: "TrainingData") -> TransformState | None:
        """Returns the state, or None if there is no effect."""
        return TransformState()

    def prepare_lookup(self, arrays: Mapping[str, Any], builder: "BatchBuilder") -> Any:
        """Returns what `build_features` needs for `builder.dataset`. It runs once per data set."""
        return arrays

    def build_features(self, lookup: Any, cutoffs: np.ndarray, window: Window) -> dict[str, Any]:
        """Returns fields to set in `window`. Other keys go to `window.custom`."""
        return {}

    def select_features(self, window: Window) -> Any:
        """Returns the `features` of `transform_target`, or None to skip the transform."""
        if self.window_field:
            return getattr(window, self.window_field)
        return (window.custom or {}).get(self.name)

    def transform_target(
        self, params: Any, features: Any, batch: AdjustedBatch
    ) -> tuple[AdjustedBatch, Any]:
        """Returns `batch` without the effect, and the `effect` for the inverse or None."""
        return batch.remove_effect(features), features[:, -batch.horizon :]

    def inverse_transform_forecast(
        self, effect: Any, batch: AdjustedBatch, forecast: Distribution
    ) -> Distribution:
        """Returns `forecast` with `effect` restored. `batch` is what the base models saw."""
        return batch.link.apply_to_forecast(forecast, effect)

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Returns the causes to measure in `window`, which is the batch of `cutoff` alone."""
        return ()

    def check_texts(self, lookup: Any, cutoffs: np.ndarray) -> Iterable[tuple[str, bool]]:
        """Returns each text near `cutoffs`, and whether it resembles the training texts."""
        return ()


@dataclasses.dataclass(frozen=True)
class RowEffectTransform(TargetTransform):
    """An effect that depends on the row alone. It needs `fit_state` and `compute_row_effects`."""

    #: The `kind` and the `name` of the effect in an explanation. By default both are its name.
    label: ClassVar[tuple[str, str] | None] = None

    def compute_row_effects(self, arrays: Mapping[str, Any], panel: Panel) -> np.ndarray:
        """Returns the effect on each row of `panel`, future rows included."""
        raise NotImplementedError

    def prepare_lookup(self, arrays: Mapping[str, Any], builder: "BatchBuilder") -> Any:
        """Returns the series and the effect of each row, and the horizon."""
        panel = builder.dataset.panel
        effects = np.asarray(self.compute_row_effects(arrays, panel), np.float32)
        return panel.series, effects, builder.model.horizon

    def build_features(self, lookup: Any, cutoffs: np.ndarray, window: Window) -> dict[str, Any]:
        """Returns the effect on each step."""
        series, effects, horizon = lookup
        rows, exists = get_window_rows(series, cutoffs, 1 - window.history.shape[1], 1 + horizon)
        return {self.window_field or self.name: effects[rows] * exists}

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Yields the effect on the horizon."""
        future = np.s_[window.history.shape[1] :]
        if (effect := self.select_features(window)[0, future]).any():
            kind, name = self.label or (self.name, self.name)
            yield Ablation(cutoff, kind, name, [(self.window_field or self.name, future, effect)])
