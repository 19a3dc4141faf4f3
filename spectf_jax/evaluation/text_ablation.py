"""The text ablation: compares models fitted with the text, without it, and with it shuffled."""

import dataclasses
from typing import NamedTuple

import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import EventKind, Panel
from spectf_jax.data.scaling import Scaling
from spectf_jax.errors import InputError, format_option
from spectf_jax.evaluation import backtest
from spectf_jax.inference.predictor import Predictor
from spectf_jax.models.interface import Model
from spectf_jax.training.loop import TrainConfig
from spectf_jax.training.significance import Gain

_TEST_FRACTION = 0.4
_TARGET_WINDOW_COUNT = 600
_MAX_WINDOW_COUNT = 4000  # With the default cutoffs, a larger panel is scored on a sample.
_CUTOFFS_PER_HORIZON = 3  # More would overlap too much to add information.
_MIN_CUTOFF_DATES = 30
_ALPHA = 0.025  # On each side, for a 95% interval.
_RELATIVE_TOLERANCE = 1e-4
_MIN_GAIN_AFTER_DELAY = 0.35


class Change(NamedTuple):
    """A relative change in mean error, and its 95% interval. Negative is better."""

    estimate: float
    low: float
    high: float

    @classmethod
    def from_errors(
        cls,
        candidate: np.ndarray,
        baseline: np.ndarray,
        panel: Panel,
        rows: np.ndarray,
        horizon: int,
    ) -> "Change":
        """Returns the change from the `baseline` errors to the `candidate` errors at `rows`."""
        gain = Gain.from_batch_means(
            baseline - candidate, panel.time_index[rows], horizon, panel.series[rows]
        )
        margin, baseline_error = gain.compute_margin(_ALPHA), max(baseline.mean(), 1e-30)
        values = ((offset - gain.mean) / baseline_error for offset in (0, -margin, margin))
        return cls(*(max(float(value), -1.0) for value in values))  # No error falls below zero.

    def __str__(self) -> str:
        if np.isinf(self.high):
            return f"{self.estimate:+.1%} (too few windows for an interval)"
        return f"{self.estimate:+.1%} (95% interval {self.low:+.1%} to {self.high:+.1%})"


@dataclasses.dataclass(frozen=True)
class TextEffect:
    """The effect of notes and events on the error of forecasts from past cutoffs.

    Attributes:
        verdict: `helps`, `hurts` or `cannot tell`.
        change: In squared error, relative to a model fitted without text.
        change_vs_misaligned: The same relative to a model fitted with shuffled text. Without
            `diagnostics`, it is None unless the verdict depends on it.
        used: Whether the text changed any forecast.
        windows: The number of forecasts compared.
        gain_after_delay: With `diagnostics` and the verdict `helps`, the fraction of the gain that
            remains if all text is delayed by one step. Near 0, its dates may be too early.
    """

    verdict: str
    change: Change
    change_vs_misaligned: Change | None
    used: bool
    windows: int
    gain_after_delay: float | None = None

    def __str__(self) -> str:
        if not self.used:
            return (
                f"Text verdict: {self.verdict}. The model found no significant effect of the "
                f"notes, and made the same {self.windows:,} forecasts as without them."
            )
        control = self.change_vs_misaligned
        sentences = [
            f"Text verdict: {self.verdict}. Over {self.windows:,} forecasts the notes changed the "
            f"squared error by {self.change} against no notes"
            + ("." if control is None else f", and by {control} against misaligned notes.")
        ]
        if self.gain_after_delay is not None:
            sentences.append(
                f"With notes one step late, {self.gain_after_delay:.0%} of the gain is left."
            )
            if self.gain_after_delay < _MIN_GAIN_AFTER_DELAY:
                sentences.append(
                    f"Check that their dates are not early; see {format_option('text_delay')}."
                )
        return " ".join(sentences)


def evaluate_text_ablation(
    model: Model,
    dataset: Dataset,
    config: TrainConfig,
    seed: int,
    n_windows: int | None = None,
    step_size: int | None = None,
    *,
    nonnegative: bool = True,
    diagnostics: bool = True,
) -> TextEffect:
    """Fits each variant of the text before the same cutoffs, and compares their squared errors.

    By default the cutoffs span the last 40% of the period that has text. Without `diagnostics`,
    only the variants that can change the verdict are fitted. All variants share one table of the
    backbone's forecasts.
    """
    dataset, cutoffs = _split_text_period(dataset, model.horizon, n_windows, step_size, seed)
    dataset = backtest.remove_lookahead_adjustments(dataset, [cutoffs])
    panel = dataset.panel
    actual = panel.get_future_values(cutoffs, model.horizon)
    scale = Scaling.fit(panel, np.ones(len(panel.values), bool)).spread[panel.series[cutoffs], None]

    def fit_predictor(variant: Dataset) -> Predictor:
        # Only the mean is scored, so the predictor needs no calibration.
        return Predictor(model.fit(variant, config, seed).final, None, nonnegative)

    def compute_errors(variant: Dataset, predictor: Predictor | None = None) -> np.ndarray:
        forecast = (predictor or fit_predictor(variant)).predict(variant, cutoffs).mean
        return np.nan_to_num(((forecast - actual) / scale) ** 2).mean(axis=1)

    no_effect = TextEffect("cannot tell", Change(0, 0, 0), Change(0, 0, 0), False, len(cutoffs))
    predictor = fit_predictor(dataset)
    fitted = predictor.fitted
    if not (fitted.model.uses_text(fitted.params) or fitted.model.uses_events):
        return no_effect
    errors, no_text_errors = compute_errors(dataset, predictor), compute_errors(dataset.drop_text())
    if np.abs(errors - no_text_errors).mean() <= _RELATIVE_TOLERANCE * no_text_errors.mean():
        return no_effect
    change = Change.from_errors(errors, no_text_errors, panel, cutoffs, model.horizon)
    verdict, control_change, gain_after_delay = "cannot tell", None, None
    if diagnostics or change.high < 0:
        shuffled_errors = compute_errors(dataset.shuffle_text(seed))
        control_change = Change.from_errors(errors, shuffled_errors, panel, cutoffs, model.horizon)
    if change.low > 0:
        verdict = "hurts"
    elif control_change and max(change.high, control_change.high) < 0:
        verdict = "helps"
    if diagnostics and verdict == "helps":
        delayed = dataset.share_forecasts(dataclasses.replace(dataset, panel=panel.delay_notes()))
        delayed_gain = (no_text_errors - compute_errors(delayed)).mean()
        gain_after_delay = float(delayed_gain / (no_text_errors - errors).mean())
    return TextEffect(verdict, change, control_change, True, len(cutoffs), gain_after_delay)


def _split_text_period(
    dataset: Dataset, horizon: int, n_windows: int | None, step_size: int | None, seed: int
) -> tuple[Dataset, np.ndarray]:
    """Returns `dataset` up to the end of its text and split before the cutoffs, and the cutoffs."""
    panel = dataset.panel
    has_text = dataset.text.slots > 0
    if panel.events:
        has_text[panel.events.rows[panel.events.kind != EventKind.HOLIDAY]] = True
    is_history = np.arange(len(has_text)) <= panel.last_rows[panel.series]
    text_dates = panel.time_index[has_text & is_history]
    if not text_dates.size:
        raise InputError("There are no notes to judge, and no events.")
    mask = panel.time_index <= text_dates.max() + horizon
    mask &= np.bincount(panel.series, mask & ~np.isnan(panel.values))[panel.series] > 0
    rows = np.flatnonzero(mask)
    dataset = Dataset(panel := panel.take(rows), dataset.embeddings, dataset.splits[rows])
    test_fraction = _TEST_FRACTION * (1 - text_dates.min() / (panel.time_index.max() + 1))
    groups = backtest.select_cutoffs(
        panel, horizon, n_windows, step_size, test_fraction=test_fraction
    )
    cutoffs = np.concatenate(groups)
    if n_windows is None and step_size is None:
        stride = max(len(cutoffs) // _TARGET_WINDOW_COUNT, horizon // _CUTOFFS_PER_HORIZON)
        cutoffs = np.concatenate(groups[:: max(min(stride, len(groups) // _MIN_CUTOFF_DATES), 1)])
        cutoffs = _sample_series(panel, cutoffs, has_text[rows], seed)
    return backtest.split_before_cutoffs(dataset, cutoffs), cutoffs


def _sample_series(
    panel: Panel, cutoffs: np.ndarray, has_text: np.ndarray, seed: int
) -> np.ndarray:
    """Returns up to `_MAX_WINDOW_COUNT` of `cutoffs`, from random series, first those with text."""
    priority = np.random.default_rng(seed).random(len(panel.keys))
    priority += np.bincount(panel.series, has_text) > 0
    order = np.argsort(-priority[panel.series[cutoffs]], kind="stable")
    return cutoffs[np.sort(order[:_MAX_WINDOW_COUNT])]
