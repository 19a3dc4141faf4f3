"""Builds the forecast frame from each series' last row, with its messages and warnings."""

from typing import Any

import numpy as np
import pandas as pd

from spectf_jax.data.panel import Panel
from spectf_jax.errors import DataWarning, format_count
from spectf_jax.forecaster import frames
from spectf_jax.forecaster.inputs import Inputs, log_messages
from spectf_jax.forecaster.request import Request
from spectf_jax.forecaster.statement_hints import describe_ignored_statements
from spectf_jax.forecaster.statements import summarize_statements
from spectf_jax.inference.calibration import is_level_supported
from spectf_jax.inference.predictor import Prediction, Predictor
from spectf_jax.inference.totals import Sums

_MAX_QUOTED_CHARACTERS = 80
_MAX_LISTED_SERIES = 10


def predict_frame(predictor: Predictor, inputs: Inputs, request: Request) -> pd.DataFrame:
    """Returns the rows of the series and then of the totals, with metadata in `attrs`."""
    panel, columns = inputs.dataset.panel, inputs.schema.columns
    groupings = request.list_groupings(panel)
    base_prediction = predictor.predict(
        inputs.dataset, panel.last_rows, request.levels, request.base_quantiles
    )
    warnings = _list_warnings(predictor, inputs, request, base_prediction)
    blocks = []
    if not request.over_horizon:
        blocks.append(frames.Block(panel.keys, panel.last_rows, base_prediction))
    if groupings:
        step_mask = np.ones(base_prediction.mean.shape, bool)
        sums = Sums.from_windows(
            panel,
            panel.last_rows,
            step_mask,
            groupings,
            over_horizon=request.over_horizon,
            by_cutoff=False,
        )
        total_prediction = sums.sum_prediction(
            panel, panel.last_rows, base_prediction, request.levels, request.quantiles
        )
        blocks.append(frames.Block(sums.keys, sums.cutoffs, total_prediction))
        warnings += sums.describe_exclusions(panel)
        if incomplete_series := np.flatnonzero(sums.incomplete).tolist():
            names = ", ".join(map(panel.format_name, incomplete_series[:_MAX_LISTED_SERIES]))
            count = format_count(len(incomplete_series), "series ends", "series end")
            warnings.append(f"The totals' last steps are incomplete, as {count} early: {names}.")
    log_messages(map(DataWarning, warnings))
    horizon = base_prediction.mean.shape[1]
    frame = frames.build_live_frame(panel, columns, blocks, request, horizon)
    frame.attrs = {
        "fallback": frames.list_fallback_ids(panel, columns, panel.last_rows, base_prediction),
        "remarks": [*list_messages(inputs, horizon), *warnings],
        "adjustments": list_applied_adjustments(panel, horizon),
        "statements": summarize_statements(inputs.tables.statements),
    }
    return frame


def list_applied_adjustments(panel: Panel, horizon: int) -> list[dict[str, Any]]:
    """Lists each adjustment's `ids`, `description`, and the `first` and `last` step it covers."""
    if panel.adjustments is None:
        return []
    spans = panel.adjustments.spans
    last = panel.last_rows[panel.series[spans.start]]
    start = np.where(spans.cleans, spans.start, np.maximum(spans.start, last + 1))
    stop = np.minimum(spans.stop, last + 1 + horizon)
    mask = start < stop
    dates = pd.DataFrame(
        {"first": panel.get_labels(start[mask]), "last": panel.get_labels(stop[mask] - 1)}
    )
    dates = dates.groupby(spans.rule[mask]).agg({"first": "min", "last": "max"})
    return [
        panel.adjustments.metadata[rule]
        | {side: _format_date(date) for side, date in bounds.items()}
        for rule, bounds in dates.to_dict("index").items()
    ]


def list_messages(inputs: Inputs, horizon: int) -> list[str]:
    """Returns the messages about the tables, and a description of each applied adjustment."""
    applied = list_applied_adjustments(inputs.dataset.panel, horizon)
    return [*map(str, inputs.messages), *map(format_adjustment, applied)]


def format_adjustment(adjustment: dict[str, Any]) -> str:
    """Returns a sentence that describes an item of `list_applied_adjustments`."""
    ids = ", ".join(f"{name} {value!r}" for name, value in adjustment["ids"].items())
    first, last = adjustment["first"], adjustment["last"]
    dates = f"on {first}" if first == last else f"from {first} to {last}"
    return f"Adjusted {ids or 'every series'} {dates}: {adjustment['description']}."


def _format_date(date: Any) -> str | int:
    """Returns `date` as a JSON value, since `to_parquet` serializes `attrs` as JSON."""
    return str(date).removesuffix(" 00:00:00") if isinstance(date, pd.Timestamp) else int(date)


def _list_warnings(
    predictor: Predictor, inputs: Inputs, request: Request, prediction: Prediction
) -> list[str]:
    panel, warnings = inputs.dataset.panel, []
    unused_texts = predictor.fitted.get_runner(inputs.dataset).find_unused_texts(panel.last_rows)
    warnings += describe_ignored_statements(predictor, panel, inputs.schema.columns, unused_texts)
    if unused_texts:
        warnings.append(
            f"Left out {format_count(len(unused_texts), 'text')} unlike any that the model learned "
            f"from, such as {unused_texts[0][:_MAX_QUOTED_CHARACTERS]!r}."
        )
    if fallback_series := np.flatnonzero(prediction.fallback).tolist():
        counts = np.bincount(panel.series, ~np.isnan(panel.values)).astype(int)
        names = ", ".join(
            f"{panel.format_name(index)} has {counts[index]}"
            for index in fallback_series[:_MAX_LISTED_SERIES]
        )
        min_count = format_count(predictor.fitted.model.min_observations, "recent value")
        warnings.append(
            f"Fallback to the last value for {len(fallback_series)} series with under "
            f"{min_count}: {names}."
        )
    if request.levels and not is_level_supported(predictor.calibration, request.levels[-1]):
        warnings.append(
            f"Too few past errors to measure a {request.levels[-1]:g}% interval, so its tail is "
            "assumed."
        )
    return warnings
