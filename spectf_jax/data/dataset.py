"""The input of a fit: a panel, its text embeddings and its splits."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.data.scaling import Scaling
from spectf_jax.data.step_text import StepText, pool_embeddings
from spectf_jax.data.windows import Split, Windows, WindowShape

_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Data for fitting and scoring.

    Attributes:
        panel: The series, notes and events.
        embeddings: One for each of `list_texts(panel)`, or None to disable text.
        splits: The `Split` of each row.
    """

    panel: Panel
    embeddings: Float[np.ndarray, "texts embed"] | None
    splits: Int[np.ndarray, " rows"]

    @functools.cached_property
    def text(self) -> StepText:
        """The pooled note embedding of each row."""
        return pool_embeddings(self.panel, self.embeddings)

    @functools.cached_property
    def scaling(self) -> Scaling:
        """The scaling statistics of the training rows."""
        return Scaling.fit(self.panel, self.splits == Split.TRAIN)

    @functools.cached_property
    def forecast_table(self) -> dict[Any, Any]:
        """The backbone's cached forecasts. Datasets with other splits or texts share it."""
        return {}

    @functools.cached_property
    def text_token(self) -> object:
        """Identifies this variant of the text in the keys of `forecast_table`."""
        return object()

    def share_forecasts(self, variant: "Dataset") -> "Dataset":
        """Returns `variant` with this `forecast_table`. It must have the same rows and values."""
        vars(variant)["forecast_table"] = self.forecast_table
        return variant

    def build_windows(self, shape: WindowShape) -> Windows:
        """Returns the windows of `shape`, standardized by `scaling`."""
        return Windows.from_panel(self.panel, self.text, self.scaling, self.splits, shape)

    def get_cached(self, key: object, compute_value: Callable[[], _Value]) -> _Value:
        """Returns `compute_value()`, cached until the next call with a different `key`."""
        entry = vars(self).get("_cache_entry")
        if entry is None or entry[0] is not key:
            entry = vars(self)["_cache_entry"] = key, compute_value()
        return entry[1]

    def replace_splits(self, splits: Int[np.ndarray, " rows"]) -> "Dataset":
        """Returns the dataset with `splits`. It shares the pooled text, which is costly."""
        dataset = dataclasses.replace(self, splits=splits)
        vars(dataset).update(text=self.text, text_token=self.text_token)
        return self.share_forecasts(dataset)

    def drop_text(self) -> "Dataset":
        """Returns the dataset with no notes, listed events or embeddings."""
        return self.share_forecasts(Dataset(self.panel.drop_notes(), None, self.splits))

    def shuffle_text(self, seed: int) -> "Dataset":
        """Returns the dataset with its notes and events permuted within each split."""
        panel = self.panel.shuffle_notes(self.splits, seed)
        return self.share_forecasts(dataclasses.replace(self, panel=panel))
