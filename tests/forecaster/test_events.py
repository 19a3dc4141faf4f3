"""The learned effects of events, holidays and dates inside notes. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError
from tests.helpers import DAYS, WEEK, build_daily_frame

FESTIVAL, CLOSURE, CHESS = "Street festival", "Road closed for repairs", "Chess evening"
LEVELS = {"cafe": 100, "depot": 5000}
FACTORS = {"cafe": {FESTIVAL: 1.6, CLOSURE: 0.6}, "depot": {FESTIVAL: 1.2, CLOSURE: 0.6}}
DATES = build_daily_frame(np.zeros(DAYS + WEEK))["date"]
FUTURE_DATES = DATES[DAYS:].tolist()


def generate_events(seed):
    rng = np.random.default_rng(seed)
    dates = DATES[: DAYS - WEEK][rng.random(DAYS - WEEK) < 0.25]
    return pd.DataFrame(
        {"date": dates, "title": rng.choice([FESTIVAL, CLOSURE, CHESS], len(dates))}
    )


def generate_sales(events):
    rng, titles = np.random.default_rng(0), DATES[:DAYS].map(events.set_index("date")["title"])
    return pd.concat(
        build_daily_frame(
            level * titles.map(FACTORS[name]).fillna(1) * rng.normal(1, 0.03, DAYS)
        ).assign(store=name)
        for name, level in LEVELS.items()
    )


EVENTS = generate_events(0)
SERIES = generate_sales(EVENTS)


@pytest.fixture(scope="module")
def create_forecaster(encoder):
    return lambda **options: Forecaster(WEEK, encoder=encoder, **options)


@pytest.fixture(scope="module")
def model(create_forecaster):
    return create_forecaster().fit(SERIES, events=EVENTS)


def compute_factors(model, series=SERIES, **future_events):
    """Returns the factor by which `future_events` scale each store's forecast on each day."""
    events = pd.concat([EVENTS, pd.DataFrame(future_events)])
    with_event, baseline = (model.predict(series, events=x)["SpecTF"] for x in (events, EVENTS))
    return (with_event / baseline).to_numpy().reshape(-1, WEEK)


def test_each_title_scales_each_series_by_its_factor_on_its_date(model):
    actual = compute_factors(model, date=FUTURE_DATES[1::2], title=[FESTIVAL, CLOSURE, CHESS])
    expected = [[1, 1.6, 1, 0.6, 1, 1, 1], [1, 1.2, 1, 0.6, 1, 1, 1]]
    np.testing.assert_allclose(actual, expected, atol=0.1)
    assert "The events have an effect" in model.remarks[-1]


def test_an_effect_multiplies_a_level_that_has_changed(model):
    scaled_series = SERIES.assign(sales=SERIES["sales"] * np.where(SERIES.index < DAYS - 60, 1, 3))
    assert compute_factors(model, scaled_series, date=[FUTURE_DATES[2]], title=[CLOSURE])[
        :, 2
    ] == pytest.approx(0.6, abs=0.1)


def test_a_span_acts_on_each_of_its_days(model):
    actual = compute_factors(
        model, date=[FUTURE_DATES[2]], end_date=[FUTURE_DATES[4]], title=[CLOSURE]
    )
    np.testing.assert_allclose(actual[0], [1, 1, 0.6, 0.6, 0.6, 1, 1], atol=0.1)


def test_live_forecast_uses_an_event_published_after_the_last_row(model):
    published = [DATES[DAYS - 1], DATES[DAYS]]
    actual = compute_factors(
        model, date=[FUTURE_DATES[2], FUTURE_DATES[5]], title=CLOSURE, published=published
    )
    np.testing.assert_allclose(actual[0], [1, 1, 0.6, 1, 1, 0.6, 1], atol=0.1)


def test_new_title_gets_the_effect_of_a_similar_one(model):
    assert (
        compute_factors(model, date=[FUTURE_DATES[2]], title=["Road closed for urgent repairs"])[
            0, 2
        ]
        < 0.85
    )


def test_out_of_distribution_title_has_no_effect_and_logs_a_warning(model, caplog):
    np.testing.assert_array_equal(
        compute_factors(model, date=[FUTURE_DATES[2]], title=["Happy birthday, Susan!"]), 1
    )
    assert "Happy birthday, Susan!" in caplog.text


def test_missing_events_raise_an_error(model):
    with pytest.raises(InputError, match="The model uses events"):
        model.predict(SERIES)
    assert len(model.predict(SERIES, events=False)) == 2 * WEEK


def test_saved_model_gives_the_same_event_forecast_without_plain_titles(model, tmp_path):
    model.save(tmp_path)
    events = pd.concat(
        [EVENTS, pd.DataFrame({"date": FUTURE_DATES[:2], "title": [FESTIVAL, CLOSURE]})]
    )
    pd.testing.assert_frame_equal(
        *(m.predict(SERIES, events=events, level=80) for m in (Forecaster.load(tmp_path), model))
    )
    assert b"festival" not in b"".join(p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


def test_resaved_model_supplies_repeated_and_cancelled_past_events(create_forecaster, tmp_path):
    recent = EVENTS[EVENTS["title"] == FESTIVAL].nlargest(2, "date")
    extra = recent.assign(title=[FESTIVAL.upper() + "!", f"{FESTIVAL} cancelled"])
    events = pd.concat([EVENTS, extra], ignore_index=True)
    model = create_forecaster().fit(SERIES, events=events)
    model.save(tmp_path / "first")
    Forecaster.load(tmp_path / "first").save(tmp_path / "second")
    upcoming = pd.DataFrame({"date": FUTURE_DATES[:2], "title": [FESTIVAL, CLOSURE]})
    pd.testing.assert_frame_equal(
        Forecaster.load(tmp_path / "second").predict(SERIES, events=upcoming, level=80),
        model.predict(SERIES, events=pd.concat([events, upcoming]), level=80),
    )
    assert "festival" not in (tmp_path / "second" / "model.json").read_text().casefold()


def compute_backtest_error(model, series=SERIES, text=False, **options):
    frame = model.cross_validation(series, text, n_windows=20, step_size=4, **options)
    return np.mean((frame["SpecTF"] / frame["sales"] - 1) ** 2)


def test_backtest_error_falls_with_true_events_and_does_not_rise_with_random_ones(
    create_forecaster,
):
    no_text_error = compute_backtest_error(create_forecaster())
    assert compute_backtest_error(create_forecaster(), events=EVENTS) < 0.15 * no_text_error
    assert (
        np.mean(
            [
                compute_backtest_error(create_forecaster(), events=generate_events(seed))
                for seed in (1, 2, 3)
            ]
        )
        < 1.02 * no_text_error
    )


def test_text_effect_distinguishes_true_from_misaligned_events(create_forecaster):
    effect = create_forecaster().text_effect(SERIES, events=EVENTS)
    assert effect.verdict == "helps"
    assert max(effect.change.estimate, effect.change_vs_misaligned.estimate) < -0.6
    assert (
        create_forecaster().text_effect(SERIES, events=generate_events(1)).verdict == "cannot tell"
    )


def test_holidays_are_learned_and_need_no_encoder(tmp_path):
    dates = pd.date_range(end="2024-04-28", periods=DAYS + 80)
    fixed_holidays = ["01-01", "05-01", "10-03", "12-25", "12-26"]
    movable_holidays = [
        "2023-04-07",
        "2023-04-10",
        "2023-05-18",
        "2023-05-29",
        "2024-03-29",
        "2024-04-01",
    ]
    is_closed = dates.strftime("%m-%d").isin(fixed_holidays) | dates.isin(
        pd.to_datetime(movable_holidays)
    )
    sales = np.where(is_closed, 30, 100) * np.random.default_rng(0).normal(1, 0.03, len(dates))
    model = Forecaster(WEEK, holidays="DE", encoder=tmp_path / "absent")
    forecast = model.fit(pd.DataFrame({"date": dates, "sales": sales})).predict()
    np.testing.assert_allclose(forecast["SpecTF"], [100, 100, 30, 100, 100, 100, 100], atol=20)


@pytest.mark.parametrize("seed", range(2))
def test_dates_inside_notes_give_80_percent_of_the_gain_of_a_table(create_forecaster, seed):
    events = generate_events(seed)
    lead_days = np.random.default_rng(seed).integers(10, 61, len(events))
    days = events["date"].dt.day.astype(str) + events["date"].dt.strftime(" %B")
    published = events["date"] - pd.to_timedelta(lead_days, "D")
    notes = pd.DataFrame({"date": published, "text": events["title"] + " on " + days + "."})
    series = generate_sales(events)
    no_text_error, table_error = (
        compute_backtest_error(create_forecaster(), series),
        compute_backtest_error(create_forecaster(), series, events=events),
    )
    assert (
        no_text_error - compute_backtest_error(create_forecaster(), series, notes)
        > 0.8 * (no_text_error - table_error)
        > 0
    )


def test_note_that_mentions_a_future_date_is_explained(create_forecaster):
    events = pd.concat([EVENTS, pd.DataFrame({"date": [FUTURE_DATES[3]], "title": [CLOSURE]})])
    texts = events["title"] + " on " + events["date"].dt.strftime("%Y-%m-%d")
    notes = pd.DataFrame({"date": events["date"] - pd.Timedelta(days=20), "text": texts})
    effects = create_forecaster().fit(SERIES, notes).explain().effects.query("store == 'cafe'")
    largest = effects.iloc[effects["effect"].abs().argmax()]
    assert largest[["date", "kind", "name"]].tolist() == [FUTURE_DATES[3], "notes", texts.iloc[-1]]
    assert largest["effect"] == pytest.approx(-40, abs=12)


GALA, FIT_DAYS = "Midnight opera gala", 300
GALAS = pd.DataFrame({"date": DATES[FIT_DAYS + 3 : DAYS - WEEK : 9], "title": GALA})
ALL_EVENTS = pd.concat([EVENTS, GALAS])
WITH_GALAS = SERIES.assign(sales=SERIES["sales"] * (1 + 0.8 * SERIES["date"].isin(GALAS["date"])))


@pytest.fixture(scope="module")
def model_before_galas(create_forecaster):
    """A model that was fitted before the first gala."""
    return create_forecaster().fit(SERIES[SERIES["date"] < DATES[FIT_DAYS]], events=EVENTS)


def add_future_event(title):
    return pd.concat([ALL_EVENTS, pd.DataFrame({"date": [FUTURE_DATES[2]], "title": [title]})])


def test_a_title_that_began_after_the_fit_is_learned_with_no_refit(model_before_galas, tmp_path):
    model_before_galas.save(tmp_path)
    model, events = Forecaster.load(tmp_path), add_future_event(GALA)
    with_event, baseline = (model.predict(WITH_GALAS, events=x) for x in (events, ALL_EVENTS))
    ratios = (with_event["SpecTF"] / baseline["SpecTF"]).to_numpy().reshape(-1, WEEK)
    np.testing.assert_allclose(ratios, [[1, 1, 1.8, 1, 1, 1, 1]] * 2, atol=0.25)
    assert not any(GALA in message for message in with_event.attrs["remarks"])
    effects = model.explain(WITH_GALAS, events=events).effects.query("name == @GALA")
    np.testing.assert_allclose(
        effects["effect"], with_event["SpecTF"] - baseline["SpecTF"], rtol=0.02, atol=0.1
    )


def test_title_with_no_past_occurrence_has_no_effect(model_before_galas):
    with_event, baseline = (
        model_before_galas.predict(WITH_GALAS, events=x)
        for x in (add_future_event("Zzyzx 9981"), ALL_EVENTS)
    )
    np.testing.assert_allclose(with_event["SpecTF"], baseline["SpecTF"], rtol=1e-5)
    assert any("Zzyzx" in message for message in with_event.attrs["remarks"])


def test_online_event_update_uses_only_rows_before_each_cutoff(create_forecaster):
    def run_backtest(series):
        actual = create_forecaster().cross_validation(
            series, events=ALL_EVENTS, n_windows=12, step_size=10
        )
        return actual[actual["cutoff"] <= DATES[390]]["SpecTF"]

    altered = WITH_GALAS["sales"] * np.where(WITH_GALAS["date"] > DATES[390], 0.2, 1)
    pd.testing.assert_series_equal(
        run_backtest(WITH_GALAS), run_backtest(WITH_GALAS.assign(sales=altered))
    )
