"""Weekday effects across a closed season, on a synthetic series."""

import numpy as np
import pandas as pd

from spectf_jax import Forecaster
from tests.helpers import WEEK


def test_weekend_peak_keeps_its_days_after_a_closed_season(tmp_path):
    dates = pd.date_range("2021-07-01", "2024-07-07")
    dates = dates[dates.month.isin([7, 8])]
    expected = np.where(dates.day_of_week < 5, 300, 500)
    noise = np.random.default_rng(0).normal(1, 0.03, len(dates))
    frame = pd.DataFrame({"date": dates, "visits": expected * noise})[:-WEEK]
    Forecaster(WEEK, members=["statistical"]).fit(frame).save(tmp_path / "model")
    forecast = Forecaster.load(tmp_path / "model").predict(frame)
    assert forecast["date"].tolist() == dates[-WEEK:].tolist()
    np.testing.assert_allclose(forecast["SpecTF"], expected[-WEEK:], rtol=0.06)
