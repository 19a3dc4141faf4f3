"""Runs a backtest, and returns its forecasts, totals and scores as frames."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from spectf_jax.data.dataset import Dataset
from spectf_jax.errors import DataWarning
from spectf_jax.evaluation import backtest
from spectf_jax.evaluation.scores import SCORED_QUANTILES, Comparison
from spectf_jax.forecaster import frames
from spectf_jax.forecaster.inputs import Inputs, log_messages
from spectf_jax.forecaster.request import Request
from spectf_jax.forecaster.statements import summarize_statements
from spectf_jax.inference.predictor import Predictor
from spectf_jax.inference.totals import Sums


@dataclasses.dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from historical cutoffs, and their scores.

    Attributes:
        forecasts: The forecasts, each with its cutoff and actual value.
        scores: The scores over single steps of the series, for the model and two naive baselines.
        by_series: The model's scores and the naive MAE and WAPE, for each series.
        by_step: The same for each lead time.
        by_total: The same for each kind of total, or None if no total was requested.
    """

    forecasts: pd.DataFrame
    scores: pd.DataFrame
    by_series: pd.DataFrame
    by_step: pd.DataFrame
    by_total: pd.DataFrame | None = None


def run_backtest(
    fit_predictor: Callable[[Dataset], Predictor],
    inputs: Inputs,
    cutoff_groups: list[np.ndarray],
    request: Request,
    *,
    refit: bool,
) -> Backtest:
    """Returns the forecasts from `cutoff_groups` and their scores. `refit` fits once per group."""
    dataset, columns = (
        backtest.remove_lookahead_adjustments(inputs.dataset, cutoff_groups),
        inputs.schema.columns,
    )
    panel, groupings = dataset.panel, request.list_groupings(dataset.panel)
    scored_request = request._replace(quantiles=sorted({*request.quantiles, *SCORED_QUANTILES}))
    cutoffs, prediction, actual = backtest.run_backtest(
        fit_predictor,
        dataset,
        cutoff_groups,
        request.levels,
        refit=refit,
        quantiles=scored_request.base_quantiles,
    )
    horizon, keys = actual.shape[1], panel.keys.iloc[panel.series[cutoffs]]
    base_comparison = Comparison.from_prediction(panel, cutoffs, prediction)
    blocks = [] if request.over_horizon else [frames.Block(keys, cutoffs, prediction, actual)]
    by_total = None
    if groupings:
        observed_mask, over_horizon = ~np.isnan(actual), request.over_horizon
        sums = Sums.from_windows(
            panel, cutoffs, observed_mask, groupings, over_horizon=over_horizon, by_cutoff=True
        )
        log_messages(map(DataWarning, sums.describe_exclusions(panel)))
        total_comparison = Comparison(
            sums.sum_prediction(
                panel, cutoffs, prediction, scored_request.levels, scored_request.quantiles
            ),
            sums.sum_values(actual),
            {
                name: sums.sum_values(forecast)
                for name, forecast in base_comparison.baselines.items()
            },
            sums.sum_values(base_comparison.scale),
        )
        blocks.append(
            frames.Block(
                sums.keys, sums.cutoffs, total_comparison.prediction, total_comparison.actual
            )
        )
        by_total = total_comparison.score_by_labels(pd.DataFrame({"total": sums.labels})).drop(
            columns="MASE"
        )
    if panel.adjustments:
        # A `set_to` value is not a forecast, and may have been recorded after the outcome.
        is_stated = panel.adjustments.compute_changes(cutoffs, horizon).is_stated
        rows = cutoffs[:, None] + np.arange(1, horizon + 1)
        is_excluded = panel.adjustments.excluded_mask.take(rows, mode="clip")
        base_comparison = base_comparison._replace(
            actual=np.where(is_stated | is_excluded, np.nan, actual)
        )
    forecasts = frames.build_backtest_frame(panel, columns, blocks, request, horizon)
    forecasts.attrs["statements"] = summarize_statements(inputs.tables.statements)
    forecasts.attrs["fallback"] = frames.list_fallback_ids(panel, columns, cutoffs, prediction)
    return Backtest(
        forecasts,
        base_comparison.score_overall(),
        base_comparison.score_by_labels(keys),
        base_comparison.score_by_step(),
        by_total,
    )
