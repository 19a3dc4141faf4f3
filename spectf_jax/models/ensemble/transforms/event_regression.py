"""Fits the effect of events at each lag, by kernel ridge regression of the residuals."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import EVENT_LEAD, EventKind
from spectf_jax.models.ensemble.config import EventConfig
from spectf_jax.models.ensemble.transforms import event_kernel
from spectf_jax.models.ensemble.transforms.base import TransformState
from spectf_jax.models.ensemble.transforms.kernel_ridge import KernelRidge
from spectf_jax.models.ensemble.transforms.segments import Segments
from spectf_jax.models.ensemble.transforms.selection import estimate_shrinkage
from spectf_jax.text.index import TextIndex, TextMatchConfig
from spectf_jax.text.status import find_cancellations

LAGS = np.arange(-EVENT_LEAD, EVENT_LEAD + 1)


class EventRegression:
    """The steps that have events, merged into one sample where texts, context and fold agree."""

    def __init__(
        self,
        dataset: Dataset,
        entry_mask: np.ndarray,
        segments: Segments,
        step_days: float,
        config: EventConfig,
        match_config: TextMatchConfig,
    ) -> None:
        """Builds the kernel of the entries under `entry_mask`, which must be of one kind."""
        panel, events = dataset.panel, dataset.panel.events
        assert events is not None
        self._config, self._sample_count = config, 0
        # A step with no value counts too, since a closure affects the days around it.
        flat_indices, started = np.full(len(panel.values), -1), segments.observed.cumsum(axis=1) > 0
        flat_indices[segments.rows[started]] = np.flatnonzero(started)
        last_rows = np.full(len(panel.keys), -1)
        np.maximum.at(last_rows, panel.series[segments.rows[:, -1]], segments.rows[:, -1])
        mask = entry_mask & (flat_indices[events.rows] >= 0)
        mask &= events.visible <= last_rows[panel.series[events.rows]]
        if match_config.is_semantic and (training_events := events.select(mask)):
            mask[np.flatnonzero(mask)[find_cancellations(training_events)]] = False
        rows, row_indices = np.unique(events.rows[mask], return_inverse=True)
        if not rows.size:
            return
        self._kind = EventKind(events.kind[mask][0])
        entries = (np.ones(mask.sum(), np.float32), (row_indices, events.text_index[mask]))
        incidence = scipy.sparse.csr_array(entries, (len(rows), len(events.texts)))
        by_series, times = len(panel.keys) <= config.max_separate_series, panel.time_index[rows]
        context = event_kernel.EventContext.from_rows(panel, rows, by_series, step_days, config)
        folds = _assign_blocks(times, segments, config.time_blocks) % config.fold_count
        text_hashes = incidence @ np.random.default_rng(0).random(incidence.shape[1])
        keys = pd.DataFrame(context._asdict() | {"fold": folds, "texts": text_hashes})
        groups = keys.groupby(list(keys), sort=False).ngroup().to_numpy()

        # Above the limits, the latest samples are kept.
        samples = pd.Series(times).groupby(groups).idxmax().to_numpy()
        samples = samples[np.argsort(-times[samples], kind="stable")][: config.max_samples]
        samples = samples[np.diff(incidence.indptr)[samples].cumsum() <= config.max_texts]
        self._sample_count = len(samples)
        if not self._sample_count:
            return
        sample_ids = pd.Index(groups[samples]).get_indexer(groups)
        is_used = sample_ids >= 0
        self._flat_indices, self._sample_ids = flat_indices[rows[is_used]], sample_ids[is_used]
        date_counts = pd.Series(times[is_used]).groupby(self._sample_ids).nunique().to_numpy()

        text_ids = np.unique(incidence[samples].indices)
        self._incidence, self._context = (
            incidence[samples][:, text_ids],
            context.select_events(samples),
        )
        texts = event_kernel.get_event_texts(dataset, self._kind).select_texts(text_ids)
        counts = np.round(self._incidence.T @ date_counts).astype(int)
        self._index, similarities = TextIndex.from_texts(texts, counts, match_config)
        kernel = event_kernel.compute_text_kernel(similarities, config)
        kernel = self._incidence @ (self._incidence @ kernel).T
        kernel *= self._context.compute_kernel(self._context, config)
        self._ridge = KernelRidge(kernel, date_counts * 1.0, folds[samples], config.l2_penalties)

    def fit(self, segments: Segments) -> TransformState | None:
        """Returns the dual weights of each training text and context, or None for no effect."""
        if self._sample_count < 2:
            return None
        weights, total = np.zeros((self._sample_count, len(LAGS))), np.zeros(segments.values.shape)
        fit_lag = self._fit_likelihood if self._kind == EventKind.HOLIDAY else self._fit_held_out
        for lag in sorted(LAGS.tolist(), key=abs):
            weights[:, lag + EVENT_LEAD], effect = fit_lag(segments.remove_effect(total), lag)
            total = total + effect
        if not weights.any():
            return None
        entries = self._incidence.tocoo()
        arrays: dict[str, Any] = self._context.select_events(entries.row)._asdict()
        arrays |= {"index": self._index.arrays, "text": np.asarray(entries.col, np.int32)}
        arrays["weights"] = np.asarray(weights[entries.row] * entries.data[:, None], np.float32)
        return TransformState(arrays=arrays, effect=total)

    def _fit_held_out(self, segments: Segments, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns one lag's weights and effect, shrunk by cross-validation."""
        config, effect, mask = self._config, np.zeros(segments.values.shape), segments.observed
        # The baseline absorbs a part of the effect, which shrinks with each iteration.
        for _ in range(1 if lag else config.iterations):
            adjusted = segments.remove_effect(effect)
            target = self._gather_samples(adjusted.residuals + effect, lag)
            weights, held_out = self._ridge.cross_validate(target)
            effect = self._scatter_samples(held_out, lag, effect.shape)
        predicted, actual = (adjusted.remove_baseline(x)[mask] for x in (effect, segments.values))
        blocks = _assign_blocks(segments.time_indices[mask], segments, config.evidence_blocks)
        min_t = config.event_min_t if self._kind == EventKind.LISTED else config.mention_min_t
        shrinkage = estimate_shrinkage(
            predicted, actual, blocks, config.lag_min_t if lag else min_t
        )
        return shrinkage * weights, shrinkage * effect

    def _fit_likelihood(self, segments: Segments, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the same by marginal likelihood, for holidays that may have occurred once."""
        effect, shape = np.zeros(segments.values.shape), segments.values.shape
        mask = segments.observed & (
            self._scatter_samples(np.ones(self._sample_count), lag, shape) == 0
        )
        for _ in range(1 if lag else self._config.iterations):
            residuals = segments.remove_effect(effect).residuals
            noise = (residuals**2 * mask).sum() / max(mask.sum(), 1) + 1e-300
            target = self._gather_samples(residuals + effect, lag)
            weights, fitted_values, log_ratio = self._ridge.maximize_likelihood(target, noise)
            effect = self._scatter_samples(fitted_values, lag, shape)
        shrinkage = np.clip((log_ratio - self._config.lag_min_log_ratio * bool(lag)) / 2, 0, 1)
        return shrinkage * weights, shrinkage * effect

    def _shift_indices(self, lag: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the flat indices `lag` steps after the events, and their samples."""
        shifted = self._flat_indices % steps + lag
        inside = (shifted >= 0) & (shifted < steps)
        return self._flat_indices[inside] + lag, self._sample_ids[inside]

    def _gather_samples(self, values: np.ndarray, lag: int) -> np.ndarray:
        indices, sample_ids = self._shift_indices(lag, values.shape[1])
        sums = np.bincount(sample_ids, values.flat[indices], self._sample_count)
        return sums / np.bincount(self._sample_ids)

    def _scatter_samples(self, samples: np.ndarray, lag: int, shape: tuple[int, ...]) -> np.ndarray:
        (indices, sample_ids), values = self._shift_indices(lag, shape[1]), np.zeros(shape)
        values.flat[indices] = samples[sample_ids]
        return values


def _assign_blocks(times: np.ndarray, segments: Segments, count: int) -> np.ndarray:
    """Returns the block of each of `times`, among at most `count` over the segments' period."""
    period = segments.time_indices[segments.observed]
    return (times - period.min()) // -(-(int(np.ptp(period)) + 1) // count)
