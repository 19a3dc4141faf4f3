"""The base model of short series. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.compilation import run_method
from spectf_jax.models.distribution import LEVELS, compute_student_quantiles
from spectf_jax.models.ensemble.base_models.gaussian_process import (
    GaussianProcessModel,
    ProcessInputs,
)
from spectf_jax.models.ensemble.config import EnsembleConfig

MODEL = GaussianProcessModel(False, EnsembleConfig())


def predict_window(variograms, values, horizon):
    values = np.float32([values])
    covariates = np.zeros((1, values.shape[1] + horizon, 0), np.float32)
    inputs = ProcessInputs(np.nan_to_num(values), ~np.isnan(values), covariates)
    return run_method(MODEL.predict, {"variograms": np.float32(variograms)}, inputs)


def test_random_walk_kernel_matches_the_closed_form_across_gaps():
    forecast = predict_window([np.arange(9)], [np.nan, 1, np.nan, 5, 4, np.nan], 3)
    step_variance = (4**2 / 2 + 1**2) / 2
    expected = np.sqrt(step_variance * np.array([2, 3, 4]))[:, None] * compute_student_quantiles(
        LEVELS
    )
    np.testing.assert_allclose(forecast.quantiles[0], 4 + expected, rtol=0.01, atol=0.02)


def test_forecast_returns_towards_the_first_value_at_the_end_of_the_cycle():
    values = 10 - 10 * np.cos(2 * np.pi * np.arange(13) / 24)
    mean = predict_window(MODEL.build_variograms(25, 24), values, 12).mean[0]
    assert mean[0] > 18
    assert abs(mean[-1]) < 3


def test_six_rows_follow_a_known_covariate_without_the_fallback():
    visitors = np.array([20.0, 35, 25, 45, 30, 22, 60, 15])
    dates = pd.date_range("2024-01-01", periods=8, freq="MS")
    sales = (100.5 + 10 * visitors) * np.where(np.arange(8) < 6, 1, np.nan)
    series = pd.DataFrame({"date": dates, "sales": sales, "visitors": visitors})
    model = Forecaster(2, backbone="none", known_cols="visitors")
    forecast = model.fit(series).predict()
    assert forecast.attrs["fallback"] == []
    assert forecast["SpecTF"].tolist() == pytest.approx([700.5, 250.5], rel=0.05)
