"""The delayed and lasting effect of notes: directions among their embeddings, each filtered."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spectf_jax.compilation import run_method
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.step_text import pool_embeddings
from spectf_jax.data.windows import Window, get_window_rows
from spectf_jax.models import history
from spectf_jax.models.ablation import Ablation, list_note_ablations
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.base_models.statistical import StatisticalModel
from spectf_jax.models.ensemble.batching import BatchBuilder, gather_text
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.sampling import WindowSample
from spectf_jax.models.ensemble.transforms.base import TargetTransform, TransformState
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.lag_filter import LagFilter
from spectf_jax.models.ensemble.transforms.lag_regression import LagRegression, solve_rank_one
from spectf_jax.models.ensemble.transforms.segments import find_segment_ends
from spectf_jax.text.index import EmbeddedTexts, TextIndex
from spectf_jax.training.loop import subsample


@dataclasses.dataclass(frozen=True)
class TextLagTransform(TargetTransform):
    """An additive effect, in units of the series' mean absolute difference."""

    config: EnsembleConfig

    name = "notes"
    effect_keys = ("transfer",)
    uses_link = False
    reads_text = reads_embeddings = True
    evidence = "inferred"

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether there are embedded notes."""
        return dataset.panel.notes is not None and dataset.embeddings is not None

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Adds channels while each is significant in cross-validation."""
        config, notes = self.config.text_lags, data.dataset.panel.notes
        regression = self._build_regression(data)
        directions = np.zeros((config.component_count + 1, config.channel_count))
        responses, alpha = np.zeros((config.channel_count, config.lag_count)), config.alpha
        for channel in range(config.channel_count):
            if not (regression and regression.cross_validate(solve_rank_one).is_significant(alpha)):
                break
            lag_filter = regression.fit(solve_rank_one)
            directions[:, channel], responses[channel] = (x.ravel() for x in lag_filter)
            regression = regression.remove_effect(lag_filter)
        if notes is None or not responses.any():
            return None
        text_ids = notes.text_index[notes.build_mask(data.fit_mask)]
        if len(np.unique(text_ids)) > config.max_indexed_texts:
            text_ids = subsample(text_ids, config.max_indexed_texts)
        text_ids, counts = np.unique(text_ids, return_counts=True)
        index, _ = TextIndex.from_texts(
            _get_note_texts(data.dataset).select_texts(text_ids), counts, self.config.text_match
        )
        return TransformState(LagFilter(directions, responses).to_params(), index.arrays)

    def prepare_lookup(self, arrays: Mapping[str, Any], builder: BatchBuilder) -> Any:
        """Returns `builder`, which notes resemble the training notes, and those pooled by step."""
        dataset, projection = builder.dataset, builder.fitted.projection
        if not (arrays and projection and dataset.panel.notes):
            return builder, None, None
        texts = _get_note_texts(dataset)
        mask, embeddings = TextIndex(arrays, self.config.text_match).find_in_distribution(texts)
        embeddings = np.vstack([embeddings, texts.empty_embedding])
        return builder, mask, projection(pool_embeddings(dataset.panel, embeddings, mask))

    def build_features(self, lookup: Any, cutoffs: np.ndarray, window: Window) -> dict[str, Any]:
        """Returns the window's text fields without the notes that resemble no training note."""
        builder, _, pooled = lookup
        shape = builder.model.window_shape
        return gather_text(builder.dataset.panel, pooled, cutoffs, shape) if pooled else {}

    def select_features(self, window: Window) -> Any:
        """Returns the past notes and any late ones."""
        late = None if window.late_text is None else (window.late_text, window.late_notes)
        return (window.text, window.notes), late

    def transform_target(self, params: Any, features: Any, batch: AdjustedBatch) -> Any:
        """Subtracts the filtered notes."""
        steps, horizon = features[0][0].shape[1] + batch.horizon, batch.horizon
        lag_filter = LagFilter.from_params(params, self.config.text_lags.lag_count)
        effect = lag_filter.compute_effect(self.sum_notes(features, batch.observed), steps)
        effect = jnp.float32(effect * batch.mean_difference)
        effect = jnp.pad(effect, ((0, 0), (batch.linked_effect.shape[1] - steps, 0)))
        past, future = effect[:, :-horizon], effect[:, -horizon:]
        return batch._replace(values=batch.values - past, target=batch.target - future), future

    def inverse_transform_forecast(
        self, effect: Any, batch: AdjustedBatch, forecast: Distribution
    ) -> Distribution:
        """Adds the effect."""
        return forecast.add_offset(effect)

    def sum_notes(self, features: Any, observed: Any) -> Any:
        """Returns [batch, steps, embed + 1]: each step's sum of notes and their count.

        The past is centered within the window, so that a drift in wording adds no trend.
        """
        config = self.config.text_lags

        def sum_step(text: Any, counts: Any) -> Any:
            limit = jnp.sqrt(config.linear_note_count * jnp.maximum(counts, 1))
            weight = jnp.minimum(counts, limit)[..., None]
            return jnp.concatenate([text * weight, weight], axis=-1)

        past = sum_step(*features[0])
        started = history.get_started_mask(observed)[:, -past.shape[1] :, None]
        count = started.sum(axis=1, keepdims=True) + config.centering_prior_steps
        past = (past - (past * started).sum(axis=1, keepdims=True) / count) * started
        return jnp.concatenate([past, sum_step(*features[1])], axis=1) if features[1] else past

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Yields each recent note."""
        builder, mask, _ = lookup
        lag_count, projection = self.config.text_lags.lag_count, builder.fitted.projection
        return list_note_ablations(builder.dataset, cutoff, window, lag_count, projection, mask)

    def check_texts(self, lookup: Any, cutoffs: np.ndarray) -> Iterable[tuple[str, bool]]:
        """Yields the notes within the filter's lags."""
        builder, mask, _ = lookup
        panel, start = builder.dataset.panel, 1 - self.config.text_lags.lag_count
        if mask is not None:
            rows, exists = get_window_rows(panel.series, cutoffs, start, 1 + builder.model.horizon)
            text_ids = np.unique(panel.notes.text_index[panel.notes.build_mask(rows[exists])])
            yield from ((panel.notes.texts[index], mask[index]) for index in text_ids)

    def _build_regression(self, data: TrainingData) -> LagRegression | None:
        """Returns the regression of the deseasonalized segments on their notes."""
        model, panel, config = data.fitted.model, data.dataset.panel, self.config.text_lags
        if data.projection is None:
            return None
        ends = find_segment_ends(panel, data.fit_mask, model.lookback, config.max_rows)
        sample = WindowSample(BatchBuilder(data.fitted, data.dataset), ends, data.fit_mask)
        values = sample.get_features(StatisticalModel.from_model(model)).candidates.deseasonalized
        observed, scale = sample.map_batches(
            lambda _, batch: (batch.observed, batch.mean_difference)
        )
        shape = model.window_shape._replace(context=model.lookback)
        text = gather_text(panel, data.projection(data.dataset.text), ends, shape)
        features = run_method(self.sum_notes, ((text["text"], text["notes"]), None), observed)
        times = sample.time_indices[:, None] + np.arange(1 - model.lookback, 1)
        values, observed = values / np.where(scale > 0, scale, 1), observed & (scale > 0)
        arrays = values, observed, jax.device_get(features), times
        return LagRegression.from_segments(arrays, config.lag_count, self.config.lag_regression)


def _get_note_texts(dataset: Dataset) -> EmbeddedTexts:
    assert dataset.panel.notes is not None and dataset.embeddings is not None
    strings = dataset.panel.notes.texts
    return EmbeddedTexts(strings, dataset.embeddings[: len(strings)], dataset.embeddings[-1])
