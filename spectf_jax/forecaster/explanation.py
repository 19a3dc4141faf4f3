"""Collects the effects, attention weights and spectra that explain a forecast."""

import dataclasses

import numpy as np
import pandas as pd

from spectf_jax.forecaster.effects import compute_effects
from spectf_jax.forecaster.frames import build_label_frame
from spectf_jax.forecaster.inputs import Inputs
from spectf_jax.inference.predictor import Predictor

BANDS = ("over 12 steps", "4 to 12 steps", "under 4 steps")


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    """Frames with the id columns.

    Attributes:
        notes: The notes whose effect is above a threshold, the largest first. `change` is the
            mean absolute change in the forecast without the note, and `effect` is what the note
            adds to it on average.
        attention: The weight of each recent step's notes in each band of periods.
        spectrum: The amplitude at each frequency, in cycles per step, before and after fusion.
        effects: The effect of each covariate, event, holiday, date and listed note on each future
            step, in the target's units, by `kind` and `name`.
    """

    notes: pd.DataFrame
    attention: pd.DataFrame
    spectrum: pd.DataFrame
    effects: pd.DataFrame


def explain_forecast(
    predictor: Predictor, inputs: Inputs, series_indices: np.ndarray
) -> Explanation:
    """Returns the explanation of the live forecast of `series_indices`."""
    panel, columns = inputs.dataset.panel, inputs.schema.columns
    fitted, cutoffs = predictor.fitted, panel.last_rows[series_indices]
    output = fitted.map_outputs(
        inputs.dataset, cutoffs, lambda *batch: batch[-1], with_spectra=True
    )
    frequencies = np.fft.rfftfreq(fitted.model.spectrum_steps)
    spectrum = build_label_frame(panel, columns, cutoffs.repeat(len(frequencies))).drop(
        columns=columns.time
    )
    spectrum["frequency"] = np.tile(frequencies, len(cutoffs))
    for name in ("before", "after"):
        spectrum[name] = np.abs(getattr(output, name)).mean(axis=-1).ravel()

    weights = output.attention
    if weights is None:
        weights = np.zeros((len(cutoffs), len(frequencies), 0))
    lags = np.arange(weights.shape[-1])[::-1]
    is_in_series = lags <= panel.steps[cutoffs, None]
    rows = (cutoffs[:, None] - lags)[is_in_series]
    attention, band_indices = (
        build_label_frame(panel, columns, rows),
        np.digitize(frequencies, [1 / 12, 1 / 4]),
    )
    for band, name in enumerate(BANDS):
        attention[name] = weights[:, band_indices == band].mean(axis=1)[is_in_series]
    effects, notes = compute_effects(predictor, inputs, series_indices)
    return Explanation(notes, attention, spectrum, effects)
