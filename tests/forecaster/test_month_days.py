"""Business calendars on synthetic daily series whose horizon spans the end of February 2024."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from tests.helpers import DAYS, WEEK

DATES = pd.date_range(end="2024-03-03", periods=DAYS + WEEK)
NOISE = np.random.default_rng(0).normal(1, 0.03, len(DATES))


@pytest.mark.parametrize("frequency", ["ME", "BME", "BMS", "WOM-1FRI", "LWOM-TUE"])
def test_a_monthly_peak_is_forecast_on_its_day(frequency):
    is_peak = DATES.isin(pd.date_range(DATES[0], DATES[-1], freq=frequency))
    expected = np.where(DATES.day_of_week < 5, 500, 350) * (1 + 0.7 * is_peak)
    assert is_peak[DAYS:].sum() == 1
    model = Forecaster(WEEK).fit(pd.DataFrame({"date": DATES, "calls": expected * NOISE})[:DAYS])
    np.testing.assert_allclose(model.predict()["SpecTF"], expected[DAYS:], rtol=0.06)


def test_noise_has_no_monthly_effect():
    model = Forecaster(WEEK).fit(pd.DataFrame({"date": DATES, "calls": 500 * NOISE})[:DAYS])
    assert "month_days" not in model.as_jax()[0].model.effects
