import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError
from spectf_jax.data.reading import read_panel
from spectf_jax.evaluation import backtest, metrics
from spectf_jax.evaluation.scores import Comparison
from spectf_jax.inference.predictor import Prediction
from spectf_jax.training.significance import Gain
from tests import helpers


def test_metrics_ignore_unobserved_values_and_reject_other_shapes():
    forecast, actual = np.array([1.0, 5, 9]), np.array([2, np.nan, 6])
    assert (metrics.compute_mae(forecast, actual), metrics.compute_mse(forecast, actual)) == (2, 5)
    assert metrics.compute_coverage(forecast - 1, forecast + 1, actual) == 0.5
    with pytest.raises(ValueError, match="shape"):
        metrics.compute_mse(forecast[:, None], actual)


def test_scores_match_reference_values():
    dates = pd.date_range("2020-01-01", periods=10, freq="QS")
    panel = read_panel(pd.DataFrame({"ds": dates, "y": [1, 2, 3, 4, 3, 4, 5, 6, 7, 10]})).panel
    mean = np.array([[7.0, 7]])
    prediction = Prediction(mean, {80: np.stack([mean - 1, mean + 1])}, np.array([False]), {})
    table = Comparison.from_prediction(panel, np.array([7]), prediction).score_overall()
    assert table["MAE"].tolist() == [1.5, 2.5, 5]
    assert table["MASE"].tolist() == [0.75, 1.25, 2.5]
    assert table.loc["SpecTF", ["RMSE", "coverage-80"]].tolist() == [4.5**0.5, 0.5]


def test_series_have_common_cutoff_dates():
    series = helpers.build_weekly_frame(np.arange(40.0))
    frames = {"all": series, "ends early": series[:20], "late": series[34:]}
    panel = read_panel(pd.concat(f.assign(unique_id=name) for name, f in frames.items())).panel
    cutoffs = backtest.select_cutoffs(panel, horizon=4, n_windows=2, step_size=3)
    assert [panel.values[rows].tolist() for rows in cutoffs] == [[32], [35, 35]]
    with pytest.raises(InputError, match="need 45 rows, but the series has 40"):
        backtest.select_cutoffs(panel, horizon=4, n_windows=40, step_size=1)


def test_false_positive_rate_on_overlapping_windows_matches_alpha():
    rng = np.random.default_rng(0)
    gains = [np.convolve(rng.normal(size=400), np.ones(12), "valid") for _ in range(400)]
    assert (
        2
        <= sum(Gain.from_batch_means(g, np.arange(len(g)), 12).is_significant(0.025) for g in gains)
        <= 22
    )


def compute_detection_rate(common_std, step_count, true_gain):
    """Returns how often a gain is significant in 20 series with overlapping windows."""
    rng = np.random.default_rng(0)
    series, steps = np.divmod(np.arange(20 * step_count), step_count)
    idiosyncratic, common = (rng.normal(size=(300, count, step_count + 12)) for count in (20, 1))
    windows = np.lib.stride_tricks.sliding_window_view(
        idiosyncratic + common_std * common, 13, axis=2
    )
    gains = windows.mean(-1).reshape(300, -1) + true_gain
    return np.mean(
        [Gain.from_batch_means(gain, steps, 13, series).is_significant(0.025) for gain in gains]
    )


@pytest.mark.parametrize(
    ("common_std", "step_count", "true_gain", "min_power"),
    [(0, 50, 0.2, 0.9), (0.5, 50, 0.5, 0.8), (5, 200, 2, 0.9)],
)
def test_significance_accounts_for_correlated_series(common_std, step_count, true_gain, min_power):
    assert compute_detection_rate(common_std, step_count, 0) < 0.07
    assert compute_detection_rate(common_std, step_count, true_gain) > min_power


def test_nearly_identical_short_series_are_never_significant():
    assert compute_detection_rate(common_std=5, step_count=50, true_gain=2) == 0
