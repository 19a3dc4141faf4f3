"""Compares a forecast under other events, covariates, adjustments or statements with a baseline."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from spectf_jax.data.future import merge_future_covariates
from spectf_jax.data.panel import Panel
from spectf_jax.errors import DataWarning, InputError, format_option
from spectf_jax.forecaster import live
from spectf_jax.forecaster.frames import MODEL_NAME
from spectf_jax.forecaster.inputs import log_messages
from spectf_jax.forecaster.loader import InputLoader
from spectf_jax.forecaster.request import Request
from spectf_jax.tables.table import read_table

SCENARIO_TABLES = ("events", "future", "adjustments", "statements")


def compare_scenario(
    loader: InputLoader, tables: dict[str, Any], changes: dict[str, Any], request: Request
) -> pd.DataFrame:
    """Returns the scenario's forecast, with the `baseline` mean and the `change` from it."""
    changes = {name: table for name, table in changes.items() if table is not None}
    if not changes:
        options = ", ".join(map(format_option, SCENARIO_TABLES))
        raise InputError(f"A scenario needs at least one of {options}.")
    predictor, future = loader.predictor, changes.pop("future", None)
    baseline = scenario = loader.load_forecast_inputs(**tables)
    if changes:
        scenario = loader.load_forecast_inputs(
            baseline.tables.events, **baseline.sources._asdict() | changes
        )
    baseline_panel, panel = baseline.dataset.panel, scenario.dataset.panel
    if future is not None:
        table = read_table(future, "future", loader.options)
        panel = merge_future_covariates(panel, table, scenario.schema.columns, loader.options)
    panel = _copy_cleaned_history(panel, baseline_panel)
    scenario = scenario._replace(dataset=dataclasses.replace(scenario.dataset, panel=panel))

    frame = live.predict_frame(predictor, scenario, request)
    baseline_mean = live.predict_frame(
        predictor, baseline, request._replace(levels=[], quantiles=[])
    )[MODEL_NAME]
    frame = frame.assign(baseline=baseline_mean, change=frame[MODEL_NAME] - baseline_mean)
    if not frame["change"].any():
        log_messages(
            [
                DataWarning(
                    "The scenario changes no forecast. The model may not use what it changes."
                )
            ]
        )
    return frame


def _mask_history(panel: Panel) -> np.ndarray:
    return np.arange(len(panel.values)) <= panel.last_rows[panel.series]


def _copy_cleaned_history(panel: Panel, baseline: Panel) -> Panel:
    """Returns `panel` with the cleaned history of `baseline`, unless it adjusts past rows too."""
    spans = panel.adjustments and panel.adjustments.spans
    if not baseline.adjustments or (
        spans and _mask_history(panel)[spans.start[spans.cleans]].any()
    ):
        return panel
    values = panel.values.copy()
    values[_mask_history(panel)] = baseline.values[_mask_history(baseline)]
    adjustments = panel.adjustments or baseline.adjustments.clear_spans(panel.raw_values)
    return dataclasses.replace(panel, values=values, adjustments=adjustments)
