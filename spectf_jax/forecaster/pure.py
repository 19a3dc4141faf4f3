"""A fitted forecaster as a pure JAX function."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import AnyArray, Window
from spectf_jax.inference.calibration import SymmetricErrors
from spectf_jax.inference.predictor import Predictor
from spectf_jax.inference.units import OutputConstraints, convert_output
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.interface import Model, apply_network
from spectf_jax.sharding import map_over_shards

_apply = jax.jit(apply_network, static_argnums=0)


class JaxInputs(NamedTuple):
    """One window for each series, and output constraints from its full history.

    Attributes:
        window: The model's input.
        floor: The minimum forecast: 0 or minus infinity.
        counts: Whether the series consists of small integers. Only quantiles need it.
        volatility: Its typical change in one step. Only quantiles need it.
        ceiling: The maximum forecast: 100 for a percentage, or infinity.
    """

    window: Window
    floor: Float[AnyArray, " batch"]
    counts: Bool[AnyArray, " batch"] | None = None
    volatility: Float[AnyArray, " batch"] | None = None
    ceiling: Float[AnyArray, " batch"] | None = None

    @classmethod
    def from_dataset(cls, predictor: Predictor, dataset: Dataset) -> "JaxInputs":
        """Returns the inputs of the live forecast, on the default device."""
        cutoffs = dataset.panel.last_rows
        window = predictor.fitted.get_runner(dataset).build_batch(cutoffs)
        inputs = cls(window, *predictor.get_constraints(dataset.panel, cutoffs))
        return jax.device_put(jax.tree.map(_cast_to_float32, inputs))


def _cast_to_float32(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.dtype == np.float64 else array


@dataclasses.dataclass(frozen=True, eq=False)
class PureForecast:
    """Maps parameters and inputs to forecasts in the user's units.

    The inputs may have any number of leading axes, or none, so `vmap` can map over them. If
    they are sharded along those axes, each device forecasts its own shard.

    Attributes:
        model: The network.
        feature_dims: The embedding dimension and the number of future covariates.
        calibration: The source of quantiles for a model that outputs only a mean.
        quantiles: The quantile levels in ascending order. If empty, only the mean is returned.
    """

    model: Model
    feature_dims: tuple[int, int]
    calibration: SymmetricErrors | None
    quantiles: tuple[float, ...] = ()

    @classmethod
    def from_predictor(
        cls, predictor: Predictor, covariate_count: int, quantiles: Sequence[float]
    ) -> "PureForecast":
        """Wraps `predictor`, whose model has `covariate_count` future covariates."""
        fitted, embedding_dim = predictor.fitted, 0
        if fitted.projection:
            embedding_dim = fitted.projection.matrix.shape[1]
        elif "text" in fitted.params:
            embedding_dim = len(fitted.params["text"]["weight"])
        return cls(
            fitted.model, (embedding_dim, covariate_count), predictor.calibration, tuple(quantiles)
        )

    def __call__(self, params: Any, inputs: JaxInputs) -> Any:
        """Returns the mean, or a pair of the mean and the quantiles, which add a last axis."""
        batch_shape = jnp.shape(inputs.floor)
        self._validate_shapes(inputs, batch_shape)
        return map_over_shards(PureForecast._predict_shard, self, params, inputs, len(batch_shape))

    def _predict_shard(self, params: Any, inputs: JaxInputs) -> Any:
        batch_shape, size = jnp.shape(inputs.floor), jnp.size(inputs.floor)
        flat = jax.tree.map(
            lambda x: jnp.reshape(x, (size, *jnp.shape(x)[len(batch_shape) :])), inputs
        )
        output = _apply(self.model, params, flat.window)
        mean, quantiles, _ = convert_output(
            self.model,
            self.calibration,
            self.quantiles,
            flat.window,
            output,
            OutputConstraints(*flat[1:]),
        )
        mean = mean.reshape(*batch_shape, self.model.horizon)
        if not self.quantiles:
            return mean
        return Distribution(mean, quantiles.reshape(*mean.shape, len(self.quantiles)))

    def _validate_shapes(self, inputs: JaxInputs, batch_shape: tuple[int, ...]) -> None:
        lookback, context, horizon = self.model.window_shape
        (embedding_dim, covariate_count), window_length = self.feature_dims, lookback + horizon
        past_covariate_count = len(getattr(self.model, "category_counts", ())) - covariate_count
        shapes = {
            "history": (lookback,),
            "observed": (lookback,),
            "text": (context, embedding_dim),
            "notes": (context,),
            "calendar": (context, 4),
            "known": (window_length, covariate_count),
            "center": (),
            "spread": (),
            "past": (lookback, past_covariate_count),
            "siblings": (lookback, *getattr(inputs.window.siblings, "shape", ())[-1:]),
            "ahead": (horizon, 4),
            "events": (window_length,),
            "holidays": (window_length,),
            "mentions": (window_length,),
            "dates": (window_length,),
            "outlook": (horizon,),
            "late_text": (horizon, embedding_dim),
            "late_notes": (horizon,),
        }
        for name, array in inputs.window._asdict().items():
            if array is None or name not in shapes:
                continue
            if jnp.shape(array) != (expected := batch_shape + shapes[name]):
                raise ValueError(f"Expected {name} of shape {expected}, got {jnp.shape(array)}.")
        if self.quantiles and (inputs.counts is None or inputs.volatility is None):
            raise ValueError("Quantiles need the inputs' `counts` and `volatility`.")
