"""Intervals of sums of synthetic series whose forecast distributions are exact."""

import numpy as np
import pandas as pd
import pytest
import scipy

from spectf_jax.data.reading import read_panel
from spectf_jax.inference.dependence import estimate_shared_error
from spectf_jax.inference.predictor import Prediction
from spectf_jax.inference.totals import Sums, list_required_levels

HORIZON, STEP_COUNT = 4, 110
NORMAL_WIDTH = 2 * scipy.stats.norm.ppf(0.9)


def compute_total_width(values, distribution, *, over_horizon, shared_error=0.0):
    """Returns the mean width of the grand total's 80% interval."""
    series, steps = np.indices(values.shape).reshape(2, -1)
    dates = pd.date_range("2020-01-05", periods=values.shape[1], freq="W")[steps]
    frame = pd.DataFrame({"id": series, "date": dates, "y": values.ravel()})
    panel = read_panel(frame, horizon=HORIZON).panel
    shape = (len(values), HORIZON)
    quantiles = {
        level: np.full(shape, distribution.ppf(level)) for level in list_required_levels([80], ())
    }
    mean, fallback = np.full(shape, distribution.mean()), np.zeros(len(values), bool)
    base_forecasts = Prediction(mean, {}, fallback, quantiles, np.full(len(values), shared_error))
    step_mask = np.ones(shape, bool)
    sums = Sums.from_windows(
        panel, panel.last_rows, step_mask, [()], over_horizon=over_horizon, by_cutoff=False
    )
    low, high = sums.sum_prediction(panel, panel.last_rows, base_forecasts, [80], ()).bounds[80]
    return (high - low).mean()


@pytest.mark.parametrize(
    ("distribution", "over_horizon"),
    [
        (scipy.stats.norm(50, 5), True),
        (scipy.stats.lognorm(0.6, scale=20), False),
        (scipy.stats.poisson(0.04), True),
    ],
    ids=["normal", "lognormal", "sparse"],
)
def test_errors_of_5000_independent_series_cancel(distribution, over_horizon):
    values = distribution.rvs((5000, STEP_COUNT), random_state=0)
    step_errors = (values - distribution.mean()).sum(axis=0)
    errors = np.convolve(step_errors, np.ones(HORIZON if over_horizon else 1), "valid")
    expected = NORMAL_WIDTH * np.sqrt(np.mean(errors**2))
    actual = compute_total_width(values, distribution, over_horizon=over_horizon)
    assert actual == pytest.approx(expected, rel=0.25)


def test_a_common_factor_does_not_cancel():
    random = np.random.default_rng(0)
    common = scipy.stats.zscore(random.normal(size=STEP_COUNT))
    values = 50 + 0.8 * random.normal(size=(300, STEP_COUNT)) + 0.6 * common
    actual = compute_total_width(values, scipy.stats.norm(50, 1), over_horizon=False)
    assert actual == pytest.approx(NORMAL_WIDTH * 0.6 * len(values), rel=0.15)


def test_a_models_bias_does_not_cancel():
    distribution = scipy.stats.norm(50, 1)
    values = distribution.rvs((300, STEP_COUNT), random_state=0)
    actual = compute_total_width(values, distribution, over_horizon=True, shared_error=0.09)
    assert actual == pytest.approx(NORMAL_WIDTH * 0.3 * len(values) * HORIZON, rel=0.1)


def test_series_with_no_past_errors_are_not_assumed_independent():
    distribution = scipy.stats.norm(50, 1)
    values = distribution.rvs((300, HORIZON + 2), random_state=0)
    actual = compute_total_width(values, distribution, over_horizon=False)
    assert actual > 3 * NORMAL_WIDTH * len(values) ** 0.5


def test_only_a_significant_bias_is_shared():
    errors, series = np.random.default_rng(0).normal(size=(20, 400, 6)), np.arange(400) // 4
    errors[:, ::3, -1] = np.nan
    assert [estimate_shared_error(sample, series) for sample in errors] == [0] * len(errors)
    assert estimate_shared_error(errors[0] + 0.4, series) == pytest.approx(0.16 / 1.16, abs=0.03)
