"""Negated, cancelled and paraphrased events and notes. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from tests.helpers import DAYS, WEEK, build_daily_frame

OUTAGE, CANCELLATION = "OUTAGE BEGINS TOMORROW", "OUTAGE CANCELLED"
DATES = build_daily_frame(np.zeros(DAYS + WEEK))["date"]
RNG = np.random.default_rng(0)
DRAWS = np.append(RNG.random(DAYS - WEEK), np.ones(WEEK))
NOISE = RNG.normal(1000, 30, DAYS)
IS_EVENT, IS_CANCELLED = DRAWS < 0.1, (DRAWS > 0.1) & (DRAWS < 0.2)


def build_table(mask, text):
    return pd.DataFrame({"date": DATES[:DAYS][mask], "text": text})


def fit_forecast_function(argument, table, lag=0, **options):
    """Returns a function from new texts to the forecast of the step that they act on, and a flag.

    The flag says whether a warning names an unused text.
    """
    series = build_daily_frame(NOISE * np.where(np.roll(IS_EVENT, lag), 0.3, 1))
    model = Forecaster(WEEK, members=["statistical"], **options).fit(series, **{argument: table})

    def predict_first_step(*texts):
        new_rows = pd.DataFrame({"date": DATES[DAYS - lag], "text": texts})
        forecast = model.predict(series, **{argument: pd.concat([table, new_rows])})
        return forecast["SpecTF"][0], any("unlike any" in x for x in forecast.attrs["remarks"])

    return predict_first_step


def expect(value, has_warning=False):
    return pytest.approx(value, abs=60), has_warning


@pytest.mark.parametrize(
    ("argument", "lag", "effect"),
    [("events", 0, "events"), ("text", 1, "notes"), ("text", 1, "outlook")],
)
def test_cancelled_and_unrelated_texts_have_no_effect_and_get_a_warning(
    argument, lag, effect, encoder
):
    table = pd.concat(
        [build_table(IS_EVENT, OUTAGE), build_table(DRAWS > 0.7, "ALL IS NORMAL")[:-WEEK]]
    )
    predict = fit_forecast_function(argument, table, lag, encoder=encoder, effects=[effect])
    assert predict(OUTAGE)[0] < 600
    texts = [CANCELLATION, f"NO {OUTAGE}", f"COMPETITOR'S {OUTAGE}"]
    # Random embeddings cannot tell unrelated texts from paraphrases, but `outlook` needs none.
    for text in texts + ["ALL WISH SUSAN A HAPPY DAY"] * (effect == "outlook"):
        assert predict(text) == expect(1000, has_warning=True), text


@pytest.mark.parametrize("keeps_announcements", [False, True])
def test_cancellations_in_the_history_do_not_dilute_the_effect(keeps_announcements, encoder):
    is_announced = IS_EVENT | (IS_CANCELLED & keeps_announcements)
    table = pd.concat([build_table(is_announced, OUTAGE), build_table(IS_CANCELLED, CANCELLATION)])
    predict = fit_forecast_function("events", table, encoder=encoder, effects=["events"])
    assert predict(OUTAGE) == expect(300)
    assert predict(OUTAGE, CANCELLATION) == expect(1000)
    assert predict(CANCELLATION) == expect(1000, has_warning=keeps_announcements)


def test_learned_cancellations_keep_their_effect(encoder):
    table = build_table(IS_EVENT, "All morning trains cancelled")
    predict = fit_forecast_function("events", table, encoder=encoder, effects=["events"])
    assert predict("All morning trains cancelled") == expect(300)
    assert predict("All morning trains not cancelled") == expect(1000, has_warning=True)


def test_paraphrases_get_the_full_effect_with_the_default_encoder(data_dir):
    texts = ["The plant is shut for maintenance", "Plant closed for repairs"]
    table = build_table(IS_EVENT, np.resize(texts, IS_EVENT.sum()))
    predict = fit_forecast_function("events", table, effects=["events"])
    for text in ("No production: factory idle", "La planta está cerrada por mantenimiento"):
        assert predict(text) == expect(300), text
    for text in ("The plant is open all day", "Canteen closed", "SUSAN IS RETIRING"):
        assert predict(text) == expect(1000, has_warning=True), text
