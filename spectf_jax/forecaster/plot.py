"""Plots the history, the forecast, its intervals and the most influential notes."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from spectf_jax.forecaster.inputs import Inputs
from spectf_jax.inference.predictor import Prediction

_FORECAST_COLOR = "#1f6fb2"
_NOTE_COLORS = {True: "#1b7f4b", False: "#c2410c"}
_MAX_NOTES = 4
_MIN_RELATIVE_CHANGE = 0.15  # A fraction of the largest change by a note of the same series.


def draw_forecast(
    inputs: Inputs, series_indices: np.ndarray, prediction: Prediction, notes: pd.DataFrame
) -> Figure:
    """Returns a figure with a subplot for each of `series_indices`, the rows of `prediction`."""
    panel, horizon = inputs.dataset.panel, prediction.mean.shape[1]
    figure = Figure((11, 3.2 * len(series_indices)), layout="constrained")
    for index, axes in enumerate(figure.subplots(len(series_indices), squeeze=False)[:, 0]):
        last_row, key = (
            panel.last_rows[series_indices[index]],
            panel.keys.iloc[series_indices[index]],
        )
        history_rows = np.arange(
            last_row - min(panel.steps[last_row], max(6 * horizon, 72)), last_row + 1
        )
        future_dates = panel.get_labels(last_row + 1 + np.arange(horizon))
        axes.plot(
            panel.get_labels(history_rows),
            panel.raw_values[history_rows],
            color="0.2",
            lw=1.2,
            label="history",
        )
        label = "last value (too short)" if prediction.fallback[index] else "forecast"
        axes.plot(
            future_dates, prediction.mean[index], ".-", color=_FORECAST_COLOR, ms=4, label=label
        )
        for rank, (level, bounds) in enumerate(prediction.bounds.items()):
            style = {"color": _FORECAST_COLOR, "alpha": 0.26 / (1 + rank), "lw": 0}
            axes.fill_between(
                future_dates, *bounds[:, index], label=f"{level:g}% interval", **style
            )
        series_notes = notes[(notes[key.index] == key).all(axis=1) & (notes["change"] > 0)]
        series_notes = series_notes[
            series_notes["change"] >= _MIN_RELATIVE_CHANGE * series_notes["change"].max()
        ]
        _mark_notes(axes, series_notes.head(_MAX_NOTES), inputs.schema.columns.time)
        axes.set_title(" / ".join(map(str, key)), loc="left", parse_math=False)
        if panel.frequency.unit != "step":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        axes.spines[["top", "right"]].set_visible(False)
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _mark_notes(axes: Axes, notes: pd.DataFrame, time_column: str) -> None:
    for number, (_, note) in enumerate(notes.iterrows(), 1):
        color = _NOTE_COLORS[note["effect"] > 0]
        label = textwrap.fill(f"{number}. {note['text'][:200]}", 38, max_lines=2, placeholder="...")
        axes.axvline(note[time_column], color=color, lw=0.9, ls="--", label=label)
        height = 1.04 - 0.06 * number
        axes.text(
            note[time_column],
            height,
            f" {number}",
            color=color,
            fontsize=8,
            transform=axes.get_xaxis_transform(),
        )
