"""What the latest notes say about the horizon, beyond what the lag features imply.

The residuals of a ridge regression on the lag features are regressed on the notes' frequent word
n-grams. Rare ones, such as names and figures, would only identify a series or a season. The part
of a note's score that the lag features predict is subtracted, since the base models forecast it.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import Window
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.distribution import Distribution
from spectf_jax.models.ensemble.base_models.global_quantile import GlobalQuantileModel
from spectf_jax.models.ensemble.batching import BatchBuilder
from spectf_jax.models.ensemble.component import AdjustedBatch
from spectf_jax.models.ensemble.lag_features import LagFeatureExtractor, LagFeatures, LagRidge
from spectf_jax.models.ensemble.sampling import WindowSample, find_cutoffs
from spectf_jax.models.ensemble.transforms.base import TargetTransform, TransformState
from spectf_jax.models.ensemble.transforms.fitting import TrainingData
from spectf_jax.models.ensemble.transforms.ngram_regression import NgramRegression
from spectf_jax.models.ensemble.transforms.selection import estimate_shrinkage
from spectf_jax.text import ngrams
from spectf_jax.text.index import EmbeddedTexts, TextIndex
from spectf_jax.training.loop import subsample


@dataclasses.dataclass(frozen=True)
class TextResidualRegression(TargetTransform, LagFeatureExtractor):
    """Shifts the forecast, and leaves the context unchanged."""

    name = window_field = "outlook"
    effect_keys = ("weights", "mean_score", "lag_weights")
    uses_link = changes_context = False
    reads_text = True
    evidence = "inferred"

    def is_applicable(self, dataset: Dataset) -> bool:
        """Returns whether there are notes."""
        return dataset.panel.notes is not None and dataset.embeddings is not None

    def fit_state(self, data: TrainingData) -> TransformState | None:
        """Fits on a sample of the windows that have recent notes."""
        cutoffs = self._sample_cutoffs(data.dataset.panel, data.fit_mask)
        if not cutoffs.size:
            return None
        sample = WindowSample(BatchBuilder(data.fitted, data.dataset), cutoffs, data.fit_mask)
        # The global model has the same features, and its program is compiled anyway.
        lags = sample.get_features(GlobalQuantileModel.from_model(data.fitted.model))
        return self.fit_windows(data.dataset.panel, sample, lags)

    def fit_windows(self, panel: Panel, sample: WindowSample, lags: LagFeatures) -> Any:
        """Returns the state for the best number of steps of notes, or None for no effect."""
        config, global_config = self.config.text_residuals, self.config.global_model
        scored, horizon = sample.scored & (lags.scale > 0), sample.scored.shape[1]
        mask = scored.any(axis=1)
        dates, times = np.unique(sample.time_indices[mask], return_inverse=True)
        block_count = min(config.evidence_blocks[1], len(dates) // horizon)
        if len(times) < config.min_windows or block_count < config.evidence_blocks[0]:
            return None
        target, size = (
            lags.normalize_target(sample.target, global_config),
            sample.effective_sample_size,
        )
        ridge = LagRidge.fit(np.asarray(lags.features)[scored], target[scored], size, global_config)
        scores = ridge.standardize_features(lags.features, global_config)
        residuals = ((target - ridge.predict(scores)) * scored)[mask]

        incidences = {
            n: _build_incidence(panel, sample.cutoffs[mask], n) for n in config.context_steps
        }
        text_ids = np.unique(incidences[max(incidences)].indices)
        features = _hash_notes(panel, text_ids, config.pair_distance)
        vocabulary = self._select_vocabulary(features, incidences[min(incidences)][:, text_ids])
        if not vocabulary.size:
            return None
        blocks = (times / len(dates) * block_count).astype(int).repeat(horizon)
        folds, trials = (times / len(dates) * config.fold_count).astype(int), []
        for steps, incidence in incidences.items():
            counts = (incidence[:, text_ids] @ features[:, vocabulary]).toarray()
            weights = _weight_windows(incidence, times)
            regression = NgramRegression(counts, scores[mask, 0], residuals, weights, config)
            held_out = regression.cross_validate(folds).ravel()
            shrinkage = estimate_shrinkage(held_out, residuals.ravel(), blocks, config.min_t)
            error = np.sum((residuals.ravel() - shrinkage * held_out) ** 2)
            trials.append((error, steps, shrinkage, regression))
        _, steps, shrinkage, regression = min(trials, key=lambda trial: trial[:2])
        if not shrinkage:
            return None
        weights, lag_weights, mean = (
            np.float32(shrinkage) * x for x in regression.fit(regression.weights > 0)
        )
        coverage = np.quantile(_compute_coverage(features, vocabulary), config.coverage_quantile)
        arrays = {"vocabulary": vocabulary, "weights": weights, "mean_score": mean}
        arrays |= {"min_coverage": np.array(coverage / 2), "steps": np.array(steps)}
        text_ids = subsample(incidences[min(incidences)].indices, config.max_indexed_texts)
        text_ids, counts = np.unique(text_ids, return_counts=True)
        index, _ = TextIndex.from_texts(_get_texts(panel, text_ids), counts, self.config.text_match)
        arrays["index"] = index.arrays
        return TransformState({"linear": ridge._asdict(), "lag_weights": lag_weights}, arrays)

    def prepare_lookup(self, arrays: Mapping[str, Any], builder: BatchBuilder) -> Any:
        """Returns `arrays`, the panel, and the index of the training notes if it is used."""
        config = self.config.text_match
        index = TextIndex(arrays["index"], config) if config.is_semantic else None
        return arrays, builder.dataset.panel, index

    def build_features(self, lookup: Any, cutoffs: np.ndarray, window: Window) -> dict[str, Any]:
        """Returns the result of `score_cutoffs`."""
        return {"outlook": self.score_cutoffs(lookup, cutoffs)}

    def score_cutoffs(self, lookup: Any, cutoffs: np.ndarray) -> np.ndarray:
        """Returns the mean score of each cutoff's usable notes, or zeros if it has none."""
        arrays, panel, _ = lookup
        if panel.notes is None:
            return np.zeros((len(cutoffs), arrays["weights"].shape[1]), np.float32)
        return self._average_scores(lookup, _build_incidence(panel, cutoffs, arrays["steps"]))

    def transform_target(self, params: Any, features: Any, batch: AdjustedBatch) -> Any:
        """Passes the scores on to the inverse, which needs the final context."""
        return batch, (params, features)

    def inverse_transform_forecast(
        self, effect: Any, batch: AdjustedBatch, forecast: Distribution
    ) -> Distribution:
        """Adds the part of the scores that the lag features do not predict."""
        params, scores = effect
        return forecast.add_offset(
            self.compute_offset(params, scores, self.extract_features(batch))
        )

    def compute_offset(self, params: Any, scores: Any, lags: LagFeatures) -> Any:
        """Returns the effect on the scale of the values. It is 0 where all `scores` are."""
        if params:  # Some models of format 2 have none.
            ridge = LagRidge(**params["linear"])
            standardized = ridge.standardize_features(lags.features[:, 0], self.config.global_model)
            has_notes = (scores != 0).any(axis=1, keepdims=True)
            scores = scores - jnp.where(has_notes, standardized @ params["lag_weights"], 0)
        return scores * lags.scale

    def list_ablations(self, lookup: Any, cutoff: int, window: Window) -> Iterable[Ablation]:
        """Yields each note that is read."""
        arrays, panel, _ = lookup
        for index, (row, note) in enumerate(_list_notes(panel, cutoff, arrays["steps"])):
            incidence = _build_incidence(panel, np.array([cutoff]), arrays["steps"])
            incidence.data[index] = 0
            change = (window.outlook - self._average_scores(lookup, incidence))[0]
            text = panel.notes.texts[panel.notes.text_index[note]]
            yield Ablation(cutoff, "notes", text, [("outlook", np.s_[:], change)], row)

    def check_texts(self, lookup: Any, cutoffs: np.ndarray) -> Iterable[tuple[str, bool]]:
        """Yields each note that is read, and whether it resembles the training notes."""
        arrays, panel, _ = lookup
        if panel.notes:
            text_ids = np.unique(_build_incidence(panel, cutoffs, arrays["steps"]).indices)
            texts = [panel.notes.texts[index] for index in text_ids]
            yield from zip(texts, self._score_texts(lookup, text_ids)[1], strict=True)

    def _score_texts(self, lookup: Any, text_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arrays, panel, index = lookup
        features = _hash_notes(panel, text_ids, self.config.text_residuals.pair_distance)
        mask = _compute_coverage(features, arrays["vocabulary"]) > arrays["min_coverage"]
        if index:
            mask &= index.find_in_distribution(_get_texts(panel, text_ids))[0]
        scores = features[:, arrays["vocabulary"]] @ arrays["weights"] - arrays["mean_score"]
        return (scores * mask[:, None]).astype(np.float32), mask

    def _average_scores(self, lookup: Any, incidence: "scipy.sparse.csr_array") -> np.ndarray:
        text_ids = np.unique(incidence.indices)
        incidence, (scores, mask) = incidence[:, text_ids], self._score_texts(lookup, text_ids)
        return incidence @ scores / (incidence @ mask.astype(np.float32)).clip(min=1e-9)[:, None]

    def _sample_cutoffs(self, panel: Panel, fit_mask: np.ndarray) -> np.ndarray:
        """Returns cutoffs that have recent notes: the latest ones, if the texts are too many."""
        assert panel.notes is not None
        config, cutoffs = self.config.text_residuals, find_cutoffs(panel, fit_mask)
        steps, counts = max(config.context_steps), np.diff(panel.notes.spans).sum(axis=(1, 2))
        cutoffs = cutoffs[np.convolve(counts, np.ones(steps, int))[cutoffs] > 0]
        cutoffs, text_ids = subsample(cutoffs, config.max_windows), set()
        latest_first = cutoffs[np.argsort(-panel.time_index[cutoffs], kind="stable")]
        for count, cutoff in enumerate(latest_first):
            text_ids |= {panel.notes.text_index[x] for _, x in _list_notes(panel, cutoff, steps)}
            if len(text_ids) > config.max_texts:
                return np.sort(latest_first[:count])
        return cutoffs

    def _select_vocabulary(self, features: Any, incidence: Any) -> np.ndarray:
        """Returns the sorted hash buckets that many notes have."""
        config, text_counts = self.config.text_residuals, incidence.sum(axis=0).clip(min=1)
        counts = text_counts @ features
        min_count = max(config.min_document_fraction * text_counts.sum(), config.min_document_count)
        buckets = np.flatnonzero(counts >= min_count)
        buckets = buckets[np.argsort(-counts[buckets], kind="stable")[: config.max_vocabulary]]
        return np.sort(buckets).astype(np.int32)


def _list_notes(panel: Panel, cutoff: int, steps: int) -> list[tuple[int, int]]:
    """Returns the row and the index of each note in the last `steps` steps up to `cutoff`."""
    rows = range(cutoff - min(steps - 1, panel.steps[cutoff]), cutoff + 1)
    return (
        [(row, note) for row in rows for note in panel.notes.get_indices(row)]
        if panel.notes
        else []
    )


def _build_incidence(panel: Panel, cutoffs: np.ndarray, steps: int) -> "scipy.sparse.csr_array":
    """Returns [cutoffs, texts]: each note's fraction of the cutoff's recent notes, in order."""
    assert panel.notes is not None
    notes = [[note for _, note in _list_notes(panel, cutoff, steps)] for cutoff in cutoffs]
    counts = np.array([len(x) for x in notes])
    fractions = np.repeat(1 / counts.clip(min=1), counts).astype(np.float32)
    text_ids = panel.notes.text_index[np.concatenate(notes).astype(int)]
    shape = len(cutoffs), len(panel.notes.texts)
    return scipy.sparse.csr_array((fractions, text_ids, np.append(0, counts.cumsum())), shape)


def _weight_windows(incidence: Any, times: np.ndarray) -> np.ndarray:
    """Returns weights that sum to 1 over windows with the same time and notes, and 0 for none."""
    hashes = incidence @ (1 + np.random.default_rng(0).random(incidence.shape[1]))
    duplicates = pd.Series(times).groupby([times, hashes]).transform("size").to_numpy()
    return np.asarray((hashes > 0) / duplicates, np.float32)


def _get_texts(panel: Panel, text_ids: np.ndarray) -> EmbeddedTexts:
    assert panel.notes is not None
    return EmbeddedTexts.from_strings([panel.notes.texts[index] for index in text_ids])


def _hash_notes(panel: Panel, text_ids: np.ndarray, pair_distance: int) -> "scipy.sparse.csr_array":
    texts = _get_texts(panel, text_ids).strings
    return ngrams.hash_ngrams(texts, lambda text: ngrams.extract_word_ngrams(text, pair_distance))


def _compute_coverage(features: Any, vocabulary: np.ndarray) -> np.ndarray:
    return features[:, vocabulary].sum(axis=1) / features.sum(axis=1).clip(min=1)
