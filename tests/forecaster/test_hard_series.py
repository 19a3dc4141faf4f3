"""Small synthetic files that forecasters get wrong, from the directory `faults` beside the data.

Most run with no backbone, and some with the default one too.
"""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.pretrained.backbone import DEFAULT_BACKBONE

LOW, MEAN, HIGH = "SpecTF-lo-80", "SpecTF", "SpecTF-hi-80"
EITHER_BACKBONE = pytest.mark.parametrize("backbone_name", [DEFAULT_BACKBONE, "none"])


@pytest.fixture
def read_series(faults_dir):
    return lambda name: pd.read_csv(faults_dir / f"{name}.csv")


def fit_and_predict(series, horizon, **options):
    return Forecaster(horizon, **options).fit(series).predict(level=80)


def mask_covered(frame):
    return frame["y"].between(frame[LOW], frame[HIGH])


@EITHER_BACKBONE
def test_decay_continues(read_series, backbone_name):
    mean = fit_and_predict(read_series("decay"), 14, backbone=backbone_name)[MEAN]
    assert mean.max() < 24
    assert mean.iloc[-1] == pytest.approx(15, abs=4)


@EITHER_BACKBONE
def test_level_shift_of_five_days_stays_within_the_interval(read_series, backbone_name):
    frame = fit_and_predict(read_series("shift5"), 14, backbone=backbone_name)
    assert frame[LOW].max() <= 150 <= frame[HIGH].min()


@pytest.mark.slow
def test_intervals_follow_the_hour(read_series):
    model = Forecaster(24, backbone=DEFAULT_BACKBONE)
    frame = model.cross_validation(read_series("solar"), level=80, n_windows=50, step_size=5)
    hour = frame["date"].dt.hour
    # A day's clouds are one draw, so there are about ten samples. Equal widths cover under half.
    assert 0.70 < mask_covered(frame)[hour.between(9, 15)].mean() < 0.95
    assert not frame[~hour.between(6, 18)].filter(like="SpecTF").any(axis=None)


def test_percentage_stays_near_its_history(read_series):
    frame = fit_and_predict(read_series("pct"), 14, backbone=DEFAULT_BACKBONE)
    assert frame[MEAN].between(85, 105).all()
    assert frame[HIGH].max() < 125


def test_coverage_is_nominal_for_each_kind_of_series_in_a_panel(read_series):
    series = read_series("panel_minority_flat")
    frame = Forecaster(14).cross_validation(series, level=80, n_windows=10, step_size=3)
    by_kind = mask_covered(frame).groupby(frame["id"].str.startswith("flat")).mean()
    assert by_kind.tolist() == pytest.approx([0.8, 0.8], abs=0.12)


def test_small_series_with_a_late_start_retains_its_scale(read_series):
    frame = Forecaster(7).cross_validation(read_series("backtest_new_small_series"))
    small = frame.loc[frame["id"] == "small", MEAN]
    assert 3 <= small.min() <= small.max() <= 7.5


@pytest.mark.parametrize("unit", [1, 0.01])
def test_a_first_promotion_lifts_sales_as_it_did_in_other_stores(read_series, unit):
    series = read_series("first_promotion")
    frame = fit_and_predict(
        series.assign(discount=series["discount"] * unit), 4, known_cols="discount"
    )
    np.testing.assert_allclose(frame[MEAN], [1200, 1000, 1000, 1000] * 5, atol=35)


def test_closed_day_is_forecast_near_zero(read_series):
    mean = fit_and_predict(read_series("open_flag"), 7, known_cols="open")[MEAN]
    assert mean[2] < 0.05 * mean.drop(2).min()


def test_discontinued_item_is_forecast_near_zero(read_series):
    frame = fit_and_predict(
        read_series("discontinued").query("item != 'dropped'"), 4, known_cols="price"
    )
    frame = frame[frame["item"] == "run_out"]
    assert frame[MEAN].max() < 10  # It used to sell about 70.
    assert frame[LOW].max() == 0


def test_concerts_are_forecast_on_their_days(read_series, encoder):
    model = Forecaster(7, encoder=encoder).fit(
        read_series("concert_sales"), events=read_series("concerts")
    )
    np.testing.assert_allclose(model.predict()[MEAN], [100, 100, 200, 100, 100, 200, 100], rtol=0.1)


def test_notes_about_the_past_do_not_leak_across_a_dst_change(read_series, encoder):
    tables = read_series("leak_dst_series"), read_series("leak_dst_notes")
    assert Forecaster(3, encoder=encoder).text_effect(*tables).verdict == "cannot tell"
