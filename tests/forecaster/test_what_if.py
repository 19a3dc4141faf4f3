import holidays
import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError

DAYS = pd.date_range("2023-07-01", periods=540)  # To 21 December 2024.


@pytest.fixture(scope="module")
def shop(encoder):
    """Synthetic sales of 100: a promotion adds 40, a fair 60, and a holiday takes 50."""
    rng = np.random.default_rng(0)
    promotion, fair = rng.random((2, len(DAYS))) < 0.08
    holiday = np.array([day in holidays.US() for day in DAYS])
    y = 100 + 40 * promotion + 60 * fair - 50 * holiday + rng.normal(0, 2, len(DAYS))
    series = pd.DataFrame({"date": DAYS, "y": y, "promotion": promotion * 1})
    events = pd.DataFrame({"date": [*DAYS[fair], pd.Timestamp("2024-12-27")], "event": "Town fair"})
    future = pd.DataFrame({"date": pd.date_range("2024-12-22", periods=7), "promotion": 0})
    future.loc[1, "promotion"] = 1
    model = Forecaster(7, encoder=encoder, known_cols=["promotion"], holidays="US")
    return model.fit(series, events=events, future=future), events, future


def test_effects_are_in_the_users_units(shop):
    explanation = shop[0].explain()
    effects = explanation.effects.set_index(["kind", "name", "date"])["effect"].sort_index()
    assert effects["input", "promotion", "2024-12-23"] == pytest.approx(40, abs=8)
    assert effects["input", "promotion", "2024-12-22"] == pytest.approx(0, abs=2)
    assert effects["event", "Town fair", "2024-12-27"] == pytest.approx(60, abs=12)
    assert effects["holiday", "Christmas Day", "2024-12-25"] == pytest.approx(-50, abs=15)
    assert explanation.notes.empty


def test_a_scenario_is_the_forecast_under_its_tables(shop):
    model, events, future = shop
    comparison = model.what_if(future=future.iloc[[1]].assign(promotion=0), events=events[:-1])
    expected = model.predict(future=future.assign(promotion=0), events=events[:-1])
    np.testing.assert_allclose(comparison["SpecTF"], expected["SpecTF"])
    assert comparison["baseline"].equals(model.predict()["SpecTF"])
    np.testing.assert_allclose(comparison["change"], [0, -40, 0, 0, 0, -60, 0], atol=12)


def test_table_of_future_events_retains_past_events(shop):
    model, events, _ = shop
    rescheduled = pd.DataFrame({"date": [pd.Timestamp("2024-12-28")], "event": "Town fair"})
    full_table_comparison = model.what_if(events=pd.concat([events[:-1], rescheduled]))
    np.testing.assert_allclose(
        model.what_if(events=rescheduled)["change"], full_table_comparison["change"], atol=0.01
    )


def test_a_saved_model_adds_past_events_to_a_table_of_upcoming_ones(shop, tmp_path):
    model, events, future = shop
    model.save(tmp_path)
    series, expected = model._loader.open_sources().series, model.predict()
    announcement = events[-1:].assign(published="2024-12-24")  # After the last row.
    for forecaster in (model, Forecaster.load(tmp_path)):
        forecast = forecaster.predict(series, events=announcement, future=future)
        pd.testing.assert_frame_equal(forecast, expected)
        forecast = forecaster.predict(series, events=False, future=future)
        assert forecast["SpecTF"][0] == pytest.approx(expected["SpecTF"][0], abs=0.5)
        assert forecast["SpecTF"][5] == pytest.approx(100, abs=8)


def test_a_scenario_must_differ(shop):
    with pytest.raises(InputError, match="A scenario needs at least one of"):
        shop[0].what_if()


def test_only_notes_above_the_effect_threshold_are_listed(fitted_forecaster):
    explanation = fitted_forecaster.explain()
    is_informative = explanation.notes["text"].str.contains("conference|critic|dug up|stand empty")
    assert len(is_informative) and is_informative.all()
    assert set(explanation.effects["name"]) == set(explanation.notes["text"])


def test_note_used_by_the_text_residual_regression_is_listed(encoder):
    increments = np.random.default_rng(0).choice([-3, 3], len(DAYS))
    series = pd.DataFrame({"date": DAYS, "y": 500 + increments.cumsum() - increments})
    words = np.where(increments > 0, "It should strengthen soon", "It should weaken soon")
    model = Forecaster(7, encoder=encoder, members="statistical", effects="outlook")
    model.fit(series, pd.DataFrame({"date": DAYS, "text": words}))
    notes = model.explain().notes
    assert notes[["date", "text"]].to_numpy().tolist() == [[DAYS[-1], words[-1]]]
    assert notes["effect"][0] == pytest.approx(increments[-1], abs=1.5)
