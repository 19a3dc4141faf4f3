"""The statistical model, corrected by SpecTF's frequency-domain attention to the notes."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spectf_jax.data.windows import AnyArray, Batch, Window
from spectf_jax.models import history
from spectf_jax.models.distribution import DECILES, LEVELS, Distribution, compute_pinball_loss
from spectf_jax.models.ensemble.base_models.statistical import StatisticalFeatures, StatisticalModel
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import FusionConfig
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import fusion, layers
from spectf_jax.training.loop import TrainConfig, init_params, train_network

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.sampling import WindowSample


class FusionInputs(NamedTuple):
    """A signal with no gaps, and the `text`, `notes` and `calendar` of the last steps."""

    values: Float[AnyArray, "batch signal"]
    text: Float[AnyArray, "batch lags embed"]
    notes: Float[AnyArray, "batch lags"]
    calendar: Float[AnyArray, "batch lags 4"]


class FusionCorrection(nn.Module):
    """Spectral text fusion that starts at zero, encodes each note's age and masks empty steps."""

    horizon: int
    config: FusionConfig

    @nn.compact
    def __call__(self, inputs: FusionInputs, *, train: bool = False) -> Output:
        """Returns the correction as `forecast`."""
        dim, weights = self.config.dim, None
        fused = fusion.SeriesEmbedding(dim, name="series")(inputs.values)
        if inputs.text.shape[-1]:
            embed = fusion.TextEmbedding(
                dim, self.config.text_dim, 0, self.config.dropout, name="text"
            )
            notes = embed(inputs.text, inputs.calendar, train)
            # A delay is a rotation of phase, at another rate for each feature.
            ages = np.arange(notes.shape[1])[::-1]
            angles = np.outer(ages, np.geomspace(np.pi / 2, 1 / len(ages), dim))
            rotation = np.concatenate([np.cos(angles), -np.sin(angles)], axis=1, dtype=np.float32)
            notes = layers.multiply_complex(notes, jnp.asarray(rotation[None]))
            attention = fusion.FrequencyAttention(0, name="attention")
            attended, weights = attention(fused, notes, train, inputs.notes > 0)
            # A product cannot change the level of a zero-mean series, so a sum is added.
            shift = layers.FreqMLP(dim, use_bias=False, name="shift")(attended)
            fused += layers.multiply_complex(fused, attended) + shift
        forecast = fusion.SpectrumForecaster(self.horizon, name="forecaster")(fused)
        gain = self.param("gain", nn.initializers.zeros, (), jnp.float32)
        return Output(forecast * gain, weights)


class _Examples(NamedTuple):
    inputs: FusionInputs
    residuals: Float[AnyArray, "examples horizon deciles"]
    scored: Bool[AnyArray, "examples horizon"]

    def get_batch(self, index: Any) -> Batch:
        return Batch(*jax.tree.map(lambda x: x[index], tuple(self)))


def _compute_loss(output: Output, residuals: Array) -> Array:
    return compute_pinball_loss(residuals - output.forecast[..., None], LEVELS[DECILES]).mean(-1)


@dataclasses.dataclass(frozen=True)
class SpectralFusionModel(StatisticalModel):
    """Shifts the statistical model's distribution."""

    name = "fusion"
    reads_embeddings = True

    @property
    def _network(self) -> FusionCorrection:
        return FusionCorrection(self.horizon, self.config.fusion, parent=None)

    def select_inputs(self, batch: AdjustedBatch, window: Window) -> Any:
        """Returns the context and the notes."""
        return super().select_inputs(batch, window), (window.text, window.notes, window.calendar)

    def extract_features(self, inputs: Any) -> tuple[StatisticalFeatures, FusionInputs]:
        """Returns the statistical model's features, and the last steps with their notes."""
        (values, observed, _), notes = inputs
        filled = jnp.where(observed, values, history.get_last_value(values, observed)[:, None])
        recent = (x[:, -self.config.text_lags.lag_count :] for x in (filled, *notes))
        return super().extract_features(inputs[0]), FusionInputs(*recent)

    def predict(self, params: Any, features: Any) -> Distribution:
        """Returns the corrected forecast."""
        base_forecast, inputs, scale = self._build_inputs(params, features)
        return base_forecast.add_offset(self._apply_network(params, inputs).forecast * scale)

    def compute_attention(self, params: Any, features: Any) -> Array | None:
        """Returns the weight of each recent step's notes at each frequency."""
        return self._apply_network(params, self._build_inputs(params, features)[1]).attention

    def init_params(self, features: Any = None, key: Any = None) -> dict[str, Any]:
        """Returns parameters with a correction of zero."""
        params, inputs = super().init_params(), self._build_inputs(super().init_params(), features)
        return params | {"correction": self._network.init(key, inputs[1])["params"]}

    def fit(self, sample: "WindowSample", config: TrainConfig, seed: int) -> dict[str, Any] | None:
        """Fits the statistical model, and trains the correction on its residuals."""
        settings, windows = self.config.fusion, np.flatnonzero(sample.scored.any(axis=1))
        if len(windows) < settings.min_windows:
            return None
        params = StatisticalModel(self.horizon, self.seasons, self.config).fit(sample, config, seed)
        assert params is not None
        base, inputs, scale = jax.device_get(self._build_inputs(params, sample.get_features(self)))
        residuals = (sample.target[..., None] - base.quantiles[..., DECILES]) / scale[..., None]
        residuals = residuals.clip(-settings.max_residual, settings.max_residual)
        examples = _Examples(inputs, residuals.astype(np.float32), sample.scored)
        windows = windows[np.argsort(sample.time_indices[windows], kind="stable")]
        training, held_out = np.split(
            windows, [int(len(windows) * (1 - settings.stopping_fraction))]
        )
        initial = init_params(self._network, jax.tree.map(lambda x: x[:1], inputs), seed)
        result = train_network(
            self._network, initial, examples, training, held_out, config, seed, _compute_loss
        )
        return params | {"correction": result.params}

    def _apply_network(self, params: Any, inputs: FusionInputs) -> Any:
        if "attention" not in params["correction"]:  # It was trained without notes.
            inputs = inputs._replace(text=inputs.text[..., :0])
        return self._network.apply({"params": params["correction"]}, inputs)

    def _build_inputs(self, params: Any, features: Any) -> tuple[Distribution, FusionInputs, Array]:
        """Returns the base forecast, the standardized context and base forecast, and its scale."""
        statistical, recent = features
        base_forecast = super().predict(params, statistical)
        values = jnp.concatenate([recent.values, base_forecast.mean], axis=1)
        centered = values - values.mean(axis=1, keepdims=True)
        noise = statistical.candidates.volatility[:, None]
        scale = jnp.sqrt((centered**2).mean(axis=1, keepdims=True) + noise**2 + 1e-24)
        return base_forecast, recent._replace(values=centered / scale), scale
