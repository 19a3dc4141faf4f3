import logging

import jax
import numpy as np
import pandas as pd
import pytest
from utilsforecast import evaluation, losses, plotting

from spectf_jax import Forecaster, InputError
from tests import helpers
from tests.helpers import HORIZON, build_weekly_frame

BANDS = ["SpecTF-lo-95", "SpecTF-lo-80", "SpecTF", "SpecTF-hi-80", "SpecTF-hi-95"]
NOISE = np.random.default_rng(0).normal(size=60)


def test_forecast_has_the_input_column_names_dates_and_units(fitted_forecaster, synthetic_dataset):
    forecast = fitted_forecaster.predict(level=[95, 80])
    assert list(forecast) == ["unique_id", "date", "SpecTF", *BANDS[:2], *BANDS[3:]]
    expected = pd.date_range(
        synthetic_dataset[0]["date"].iloc[-1], periods=HORIZON + 1, freq="W-MON"
    )[1:]
    assert forecast["date"].tolist() == expected.tolist()
    assert (np.diff(forecast[BANDS]) > 0).all()
    assert (
        forecast["SpecTF"]
        .between(synthetic_dataset[0]["sales"].min(), synthetic_dataset[0]["sales"].max())
        .all()
    )


def test_the_order_of_the_rows_does_not_matter(fitted_forecaster, synthetic_dataset, encoder):
    shuffled = [frame.sample(frac=1, random_state=0) for frame in synthetic_dataset]
    refitted = Forecaster(HORIZON, encoder=encoder).fit(*shuffled)
    pd.testing.assert_frame_equal(refitted.predict(level=80), fitted_forecaster.predict(level=80))


def test_fitted_model_forecasts_new_series_at_any_scale(fitted_forecaster, synthetic_dataset):
    series, notes = synthetic_dataset
    stores = pd.concat(
        [series.assign(store="007"), series.assign(store="NA", sales=series["sales"] * 1e4)]
    )
    forecast = fitted_forecaster.predict(stores, notes, level=80).set_index("store")
    expected = fitted_forecaster.predict(level=80)[BANDS[1:4]].to_numpy()
    np.testing.assert_allclose(forecast.loc["007", BANDS[1:4]], expected, rtol=1e-4)
    np.testing.assert_allclose(forecast.loc["NA", BANDS[1:4]], expected * 1e4, rtol=1e-4)


def test_missing_notes_raise_an_error(fitted_forecaster, synthetic_dataset):
    with pytest.raises(InputError, match="The model uses notes"):
        fitted_forecaster.predict(synthetic_dataset[0])
    assert len(fitted_forecaster.predict(synthetic_dataset[0], text=False)) == HORIZON


def test_a_note_newer_than_the_last_row_needs_as_of(fitted_forecaster, synthetic_dataset, caplog):
    series, notes = synthetic_dataset
    late_note = pd.DataFrame({"date": [series["date"].iloc[-1] + pd.Timedelta(days=2)]})
    notes = pd.concat([notes, late_note.assign(text="A food critic will praise the cafe.")])
    pd.testing.assert_frame_equal(
        fitted_forecaster.predict(text=notes), fitted_forecaster.predict()
    )
    assert "1 note is newer than the last row" in caplog.text
    assert "--events" in caplog.text
    caplog.clear()
    fitted_forecaster.predict(text=notes, as_of=late_note["date"][0])
    assert "newer than the last row" not in caplog.text


def test_late_note_takes_effect_from_its_date(fitted_forecaster, synthetic_dataset):
    series, notes = synthetic_dataset

    def compute_lift(weeks):
        date = series["date"].iloc[-1] + pd.Timedelta(weeks=weeks)
        late_note = pd.DataFrame({"date": [date], "text": "A food critic will praise the cafe."})
        forecast = fitted_forecaster.predict(text=pd.concat([notes, late_note]), as_of=date)
        return (forecast["SpecTF"] - fitted_forecaster.predict()["SpecTF"]).to_numpy()

    # A notice lifts sales by 80, from five weeks after its date.
    assert (compute_lift(1) > 40).tolist() == [False] * 5 + [True] * 3
    assert (compute_lift(3) > 40).tolist() == [False] * 7 + [True]


def test_out_of_distribution_note_has_no_effect_and_logs_a_warning(
    fitted_forecaster, synthetic_dataset, caplog
):
    series, notes = synthetic_dataset
    greeting = pd.DataFrame({"date": series["date"].tail(3), "text": "Happy birthday, Susan!"})
    pd.testing.assert_frame_equal(
        fitted_forecaster.predict(text=pd.concat([notes, greeting])), fitted_forecaster.predict()
    )
    assert "Happy birthday, Susan!" in caplog.text


def test_the_default_model_works_with_x64(synthetic_dataset, encoder, backbone, request):
    def fit_and_predict():
        model = Forecaster(HORIZON, encoder=encoder, backbone=backbone, precision="float32")
        frame = model.fit(*synthetic_dataset).predict(level=80)
        apply, params = model.as_jax()
        jitted = jax.jit(apply)(params, model.jax_inputs())
        np.testing.assert_allclose(jitted[0], frame["SpecTF"], rtol=1e-4)
        return frame[BANDS[1:4]]

    expected = fit_and_predict()
    request.getfixturevalue("x64")
    np.testing.assert_allclose(fit_and_predict(), expected, atol=10)  # One step's noise is 20.


def test_short_series_gets_a_labelled_fallback(caplog):
    series = pd.concat(
        [
            build_weekly_frame(50 + NOISE).assign(store=1),
            build_weekly_frame([4.0, 6, 5]).assign(store=2),
        ]
    )
    with caplog.at_level(logging.WARNING):
        forecast = Forecaster(2).fit(series).predict(level=[80, 95])
    assert forecast.attrs["fallback"] == [2]
    assert "'2' has 3" in caplog.text
    assert forecast["SpecTF"].tolist() == pytest.approx([50, 50, 5, 5], rel=0.03)
    assert (np.diff(forecast[BANDS]) >= 0).all()


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        (np.full(60, 7.0), 7, 7),
        (np.zeros(60), 0, 0),
        (np.float64(NOISE > 1), 0, 1),
        (1e12 * (10 + NOISE), 8e12, 12e12),
        (1e-9 * (10 + NOISE), 8e-9, 12e-9),
        (1e12 + NOISE, 1e12 - 2, 1e12 + 2),
        (np.where(np.arange(60) == 30, 1e9, 10 + NOISE), 7, 13),
        (np.where(np.arange(60) % 2, np.nan, 10 + NOISE)[:-1], 7, 13),
        ([3.0, 4.0], 4, 4),
        (10 + NOISE[:9], 8, 12),
    ],
)
def test_degenerate_series_get_bounded_forecasts(values, low, high):
    forecast = Forecaster(2).fit(build_weekly_frame(values)).predict(level=[80, 95])
    assert forecast["SpecTF"].between(low * (1 - 1e-15), high * (1 + 1e-6)).all()
    assert (np.diff(forecast[BANDS]) >= 0).all()


def test_nonnegative_series_is_clipped_at_zero_unless_disabled():
    falling = build_weekly_frame(np.linspace(120, 0.5, 60) + np.abs(NOISE))
    assert Forecaster(2).fit(falling).predict(level=95)["SpecTF-lo-95"].min() == 0
    assert Forecaster(2, nonnegative=False).fit(falling).predict(level=95)["SpecTF-lo-95"].min() < 0


def test_future_covariates_are_required_and_change_the_forecast():
    series = helpers.generate_dataset(effect=0)[0].assign(
        promo=np.random.default_rng(0).random(500) < 0.15
    )
    series["sales"] += 200 * series["promo"]
    model = Forecaster(HORIZON, known_cols="promo").fit(series)
    future = model.future_template().assign(promo=[0, 0, 1, 0, 0, 0, 0, 0])
    with pytest.raises(InputError, match=r"'promo' has no value .* on 2025-02-24"):
        model.predict(future=future[:-1])
    forecast = model.predict(future=future)
    compute_lift = forecast["SpecTF"] - model.predict(future=future.assign(promo=0))["SpecTF"]
    np.testing.assert_allclose(compute_lift, future["promo"] * 200, atol=15)
    combined_table = pd.concat([series.astype({"promo": int}), future])
    pd.testing.assert_frame_equal(model.predict(combined_table), forecast)
    assert "(promo) have an effect" in model.remarks[-1]


def test_published_network_gives_ordered_intervals_and_attention(synthetic_dataset, encoder):
    model = Forecaster(HORIZON, model="spectf", encoder=encoder).fit(*synthetic_dataset)
    assert (np.diff(model.predict(level=[80, 95])[BANDS]) > 0).all()
    assert model.explain().attention.iloc[:, -1].sum() == pytest.approx(1, rel=1e-4)


def test_utilsforecast_accepts_the_output(fitted_forecaster, synthetic_dataset):
    names = {"time_col": "date", "target_col": "sales"}
    result = fitted_forecaster.backtest(n_windows=40, level=[80])
    table = evaluation.evaluate(
        result.forecasts, [losses.mae, losses.coverage], level=[80], **names
    )
    actual = result.scores.loc["SpecTF", ["coverage-80", "MAE"]]
    assert table.groupby("metric")["SpecTF"].mean().tolist() == pytest.approx(actual.tolist())
    assert 0.65 < actual["coverage-80"] < 0.95
    history = synthetic_dataset[0].assign(unique_id="sales")
    assert plotting.plot_series(
        history, fitted_forecaster.predict(level=80), level=[80], **names
    ).axes


def test_explain_ranks_notes_by_the_change_without_each(fitted_forecaster, synthetic_dataset):
    series, notes = synthetic_dataset
    explanation = fitted_forecaster.explain()
    top = explanation.notes.iloc[0]
    ablated = fitted_forecaster.predict(series, notes[notes["date"] != top["date"]])
    change = (fitted_forecaster.predict()["SpecTF"] - ablated["SpecTF"]).abs().mean()
    assert top["change"] == pytest.approx(change, rel=1e-3)
    assert any(word in top["text"] for word in ("conference", "critic", "dug up", "stand empty"))
    assert explanation.attention.iloc[:, -3:].sum().tolist() == pytest.approx([1, 1, 1], rel=1e-3)
    assert not np.allclose(explanation.spectrum["before"], explanation.spectrum["after"])
    assert top["text"][:20] in " ".join(
        t.get_text() for t in fitted_forecaster.plot().axes[0].get_legend().texts
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Forecaster(0), "horizon"),
        (lambda: Forecaster(10**6), "horizon"),
        (lambda: Forecaster(3, model="arima"), "spectf_plus"),
        (lambda: Forecaster(3).predict(), "not fitted"),
        (lambda: Forecaster(3).predict(level=0.8), "percentages"),
        (lambda: Forecaster(3).text_effect(build_weekly_frame(NOISE)), "no notes"),
        (lambda: Forecaster(3).fit(build_weekly_frame([1, np.inf, 2])), "infinite"),
    ],
)
def test_invalid_calls_raise_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
