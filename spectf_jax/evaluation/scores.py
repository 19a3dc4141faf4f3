"""Scores a backtest against two naive baselines: overall, by series and by lead time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from spectf_jax.data.panel import Panel
from spectf_jax.evaluation import metrics, naive
from spectf_jax.inference.predictor import Prediction
from spectf_jax.models.distribution import compute_pinball_loss

MODEL_NAME = "SpecTF"
SCORED_QUANTILES = tuple(tenths / 10 for tenths in range(1, 10))
_BASELINE_METRICS = ("MAE", "WAPE")

_Steps = Float[np.ndarray, "windows horizon"]


class Comparison(NamedTuple):
    """The forecasts of a model and of the baselines, with the actual values.

    Attributes:
        prediction: The model's. The quantile loss needs `SCORED_QUANTILES` among its quantiles.
        actual: The actual values, NaN where they are not scored.
        baselines: The naive forecasts, by name.
        scale: The denominator of MASE.
    """

    prediction: Prediction
    actual: _Steps
    baselines: dict[str, _Steps]
    scale: _Steps

    @classmethod
    def from_prediction(
        cls, panel: Panel, cutoffs: Int[np.ndarray, " windows"], prediction: Prediction
    ) -> "Comparison":
        """Adds the baselines' forecasts from `cutoffs`, with the adjustments of `panel` applied."""
        horizon, season_length = (
            prediction.mean.shape[1],
            round(next(iter(panel.frequency.seasons), 1)),
        )
        baselines = {
            "Naive": naive.predict_naive(panel, cutoffs, horizon),
            "SeasonalNaive": naive.predict_naive(panel, cutoffs, horizon, season_length),
        }
        if panel.adjustments:
            changes = panel.adjustments.compute_changes(cutoffs, horizon)
            baselines = {
                k: changes.apply(x, np.where(x < 0, -np.inf, 0)) for k, x in baselines.items()
            }
        scale = naive.compute_mase_scale(panel, cutoffs, season_length)[:, None].repeat(
            horizon, axis=1
        )
        return cls(prediction, panel.get_future_values(cutoffs, horizon), baselines, scale)

    def score_overall(self) -> pd.DataFrame:
        """Returns a row for the model and for each baseline."""
        tables = self._compute_metrics(lambda values: values.sum(keepdims=True)[0])
        return pd.concat(tables.values()).set_axis(list(tables))

    def score_by_step(self) -> pd.DataFrame:
        """Returns a row for each lead time."""
        table = _join_baseline_metrics(self._compute_metrics(lambda values: values.sum(axis=0)))
        table.insert(0, "step", table.index + 1)
        return table

    def score_by_labels(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Returns a row for each distinct row of `labels`, which has one for each window."""
        groups = labels.groupby(list(labels), sort=False, dropna=False).ngroup().to_numpy()
        table = _join_baseline_metrics(
            self._compute_metrics(lambda x: np.bincount(groups, x.sum(axis=1)))
        )
        return pd.concat([labels.drop_duplicates(ignore_index=True), table], axis=1)

    def _compute_metrics(
        self, sum_groups: Callable[[_Steps], np.ndarray]
    ) -> dict[str, pd.DataFrame]:
        """Returns each forecaster's metrics, with a row for each sum that `sum_groups` returns."""
        actual, prediction = self.actual, self.prediction

        def compute_ratio(values: _Steps, weights: _Steps | float = 1.0) -> np.ndarray:
            observed_mask = ~np.isnan(actual + values)
            numerator, denominator = (
                sum_groups(np.where(observed_mask, x, 0.0)) for x in (values, weights)
            )
            return numerator / np.where(denominator > 0, denominator, np.nan)

        tables = {}
        for name, forecast in {MODEL_NAME: prediction.mean, **self.baselines}.items():
            errors = metrics.compute_errors(forecast, actual)
            tables[name] = {
                "MAE": compute_ratio(np.abs(errors)),
                "RMSE": compute_ratio(errors**2) ** 0.5,
                "MASE": compute_ratio(np.abs(errors) / self.scale),
                "WAPE": compute_ratio(np.abs(errors), np.abs(actual)),
                "bias": compute_ratio(errors, np.abs(actual)),
            }
        if prediction.quantiles.keys() >= set(SCORED_QUANTILES):
            losses = (
                compute_pinball_loss((actual - prediction.quantiles[level])[..., None], [level])[
                    ..., 0
                ]
                for level in SCORED_QUANTILES
            )
            loss = sum(losses, np.zeros(actual.shape)) / len(SCORED_QUANTILES)
            tables[MODEL_NAME]["quantile-loss"] = compute_ratio(2 * loss, np.abs(actual))
        for level, (low, high) in prediction.bounds.items():
            tables[MODEL_NAME][f"coverage-{level:g}"] = compute_ratio(
                metrics.mask_covered(low, high, actual)
            )
        return {name: pd.DataFrame(table) for name, table in tables.items()}


def _join_baseline_metrics(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    model_metrics = tables.pop(MODEL_NAME)
    return model_metrics.assign(
        **{
            f"{name}-{metric}": table[metric]
            for name, table in tables.items()
            for metric in _BASELINE_METRICS
        }
    )
