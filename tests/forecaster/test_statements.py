"""Statements through each method of `Forecaster`, on synthetic daily sales."""

import logging

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError

DAYS = pd.date_range(end="2025-02-28", periods=120)
CLOSURE = "Harbour is shut from 3 to 5 March."
UNUSED = "Airport is closed on 5 March."


def get_means(forecast):
    return forecast["SpecTF"].to_numpy().reshape(-1, 7)


@pytest.fixture(scope="module")
def sales():
    keys = pd.MultiIndex.from_product([["Harbour", "Mill", "Old Town", "Station"], DAYS])
    frame = keys.to_frame(index=False, name=["store", "date"])
    return frame.assign(sales=100 + np.random.default_rng(0).normal(0, 3, len(frame)))


@pytest.fixture(scope="module")
def model(sales):
    return Forecaster(7).fit(sales)


@pytest.fixture(scope="module")
def closure_model(sales):
    return Forecaster(7).fit(sales, statements=[f"{CLOSURE} Station doubles tomorrow.", UNUSED])


def test_statement_applies_with_no_fit_and_is_echoed(model, caplog, tmp_path):
    caplog.set_level(logging.INFO, "spectf_jax")
    forecast, expected = (
        model.predict(statements=[CLOSURE, UNUSED]),
        get_means(model.predict()).copy(),
    )
    expected[0, 2:5] = 0
    np.testing.assert_array_equal(get_means(forecast), expected)
    reading = "sales of store Harbour: set to 0 from 2025-03-03 to 2025-03-05"
    reason = "it is about 'airport', not the target"
    assert forecast.attrs["statements"] == {
        "applied": [{"source": CLOSURE, "reading": reading}],
        "unused": [{"source": UNUSED, "reason": reason}],
    }
    for level, message in (
        (logging.INFO, f'"{CLOSURE}" is read as {reading}.'),
        (logging.WARNING, f'"{UNUSED}" is not used: {reason}.'),
    ):
        assert message in forecast.attrs["remarks"]
        assert (level, message) in [record[1:] for record in caplog.record_tuples]
    forecast.to_parquet(tmp_path / "forecast.parquet")


def test_saved_model_has_the_compiled_statements_and_no_text(closure_model, sales, tmp_path):
    assert len(closure_model.statements["applied"]) == 2
    assert any(UNUSED in message for message in closure_model.remarks)
    closure_model.save(tmp_path)
    assert "shut" not in (tmp_path / "model.json").read_text()
    newer = pd.concat(
        [sales, sales[sales["date"] == DAYS[-1]].assign(date=pd.Timestamp("2025-03-01"))]
    )
    for forecaster in (closure_model, Forecaster.load(tmp_path)):
        pd.testing.assert_frame_equal(forecaster.predict(sales), closure_model.predict())
        means = get_means(forecaster.predict(newer))
        assert (means[0] == 0).tolist() == [False, True, True, True, False, False, False]
        assert means[3].max() < 110  # "Tomorrow" is still 1 March.
        assert get_means(forecaster.predict(sales, statements=False)).min() > 90


def test_statements_and_adjustments_combine_and_are_replaced_separately(
    closure_model, sales, caplog
):
    baseline = get_means(closure_model.predict())
    adjustments = pd.DataFrame({"store": ["Mill", "Nowhere"], "add": 5})
    for series in (None, sales):
        forecast = closure_model.predict(series, adjustments=adjustments)
        np.testing.assert_allclose(get_means(forecast), baseline + np.array([[0], [5], [0], [0]]))
    assert "1 row matches no series: 2." in caplog.text
    means = get_means(closure_model.predict(statements=["Mill is closed on 7 March"]))
    assert np.argwhere(means == 0).tolist() == [[1, 6]]


def test_parsed_table_gives_the_same_forecast(model, sales):
    statements = [
        CLOSURE,
        "Station was shut from 10 to 14 February.",
        "A 60% chance of a strike on 6 March, which would halve sales.",
        "Sales are capped at 101.",
    ]
    table = Forecaster(7).parse_statements(statements, sales)
    assert table["source"].tolist() == statements
    pd.testing.assert_frame_equal(model.parse_statements(statements), table)
    pd.testing.assert_frame_equal(
        model.predict(adjustments=table, level=80), model.predict(statements=statements, level=80)
    )


def test_relative_dates_count_from_as_of(model, sales):
    for forecast in (
        model.predict(statements=["Mill is closed tomorrow"], as_of="2025-03-03"),
        Forecaster(7)
        .fit(sales, statements=["Mill is closed tomorrow"], as_of="2025-03-03")
        .predict(),
    ):
        assert np.argwhere(get_means(forecast) == 0).tolist() == [[1, 3]]


def test_relative_dates_count_from_the_end_of_the_last_period():
    months = pd.DataFrame(
        {"date": pd.date_range(end="2025-02-01", periods=24, freq="MS"), "sales": 9}
    )
    table = Forecaster(3).parse_statements(["Sales are 10% higher from tomorrow onwards"], months)
    assert table["date"].tolist() == ["2025-03-01"]


def test_what_if_and_plot_take_statements(model):
    comparison = model.what_if(statements=["Mill sells 20% more on 2 March"])
    ratios = (comparison["change"] / comparison["baseline"]).to_numpy().reshape(-1, 7)
    assert np.argwhere(ratios).tolist() == [[1, 1]]
    assert ratios[1, 1] == pytest.approx(0.2)
    line = model.plot(statements=[CLOSURE], ids=["Harbour"]).axes[0].lines[1]
    assert np.flatnonzero(line.get_ydata() == 0).tolist() == [2, 3, 4]


def test_backtest_applies_a_statement_from_its_publication(model):
    windows = {"n_windows": 3, "step_size": 7}
    statements = pd.DataFrame(
        {"published": ["2025-02-19"], "text": "Sales are 50% higher from 4 to 28 February."}
    )
    actual, baseline = (
        model.cross_validation(statements=statements, **windows),
        model.cross_validation(**windows),
    )
    factors = np.where(baseline["cutoff"] > "2025-02-19", 1.5, 1)
    np.testing.assert_allclose(actual["SpecTF"], baseline["SpecTF"] * factors)


def test_statement_sets_the_future_of_a_covariate(sales):
    prices = np.random.default_rng(1).choice([4.0, 5.0], len(sales))
    series = sales.assign(price=prices, sales=sales["sales"] * (3 - 0.4 * prices))
    model = Forecaster(7, known_cols="price").fit(series)
    future = model.future_template().assign(price=np.tile([4.5] * 3 + [5] * 4, 4))
    forecast = model.predict(statements=["The price is 4.50 until 3 March, then 5.00."])
    pd.testing.assert_frame_equal(forecast, model.predict(future=future))
    assert (get_means(forecast)[:, 2] > get_means(forecast)[:, 3] + 10).all()


def test_fit_learns_a_covariate_that_only_a_statement_gives(model, sales, tmp_path):
    dates = pd.date_range(DAYS[0], periods=127)
    temperatures = pd.Series(np.random.default_rng(1).integers(0, 20, len(dates)), dates)
    series = sales.assign(sales=sales["sales"] + 3 * sales["date"].map(temperatures))
    text = "Temperature:\n" + "\n".join(f"{x:%Y-%m-%d}: {y}" for x, y in temperatures.items())
    fitted = Forecaster(7).fit(series, statements=[text])
    np.testing.assert_allclose(get_means(fitted.predict())[0], 100 + 3 * temperatures[-7:], atol=8)
    fitted.save(tmp_path)
    loaded = Forecaster.load(tmp_path)
    for statements in (None, False):
        pd.testing.assert_frame_equal(
            loaded.predict(series, statements=statements), fitted.predict()
        )
    assert (
        "only a fit" in model.predict(statements=[text]).attrs["statements"]["unused"][0]["reason"]
    )

    windows = {"n_windows": 3, "step_size": 7}
    late = pd.DataFrame({"published": ["2025-02-28"], "text": text})
    assert fitted.backtest(**windows).scores["MAE"]["SpecTF"] < 5
    assert fitted.backtest(statements=late, **windows).scores["MAE"]["SpecTF"] > 10


def test_language_model_is_not_saved(sales, tmp_path):
    Forecaster(7, language_model="http://127.0.0.1/v1").fit(sales).save(tmp_path)
    assert "127.0.0.1" not in (tmp_path / "model.json").read_text()
    assert not get_means(Forecaster.load(tmp_path).predict(sales, statements=[CLOSURE]))[0, 2]


def test_invalid_statements_raise_input_error(model, tmp_path):
    with pytest.raises(InputError, match="put it in a list"):
        model.predict(statements=CLOSURE)
    with pytest.raises(InputError, match="nothing to parse"):
        model.parse_statements([])
    assert "none is used" in " ".join(model.predict(statements=["Good morning."]).attrs["remarks"])


def test_statement_after_the_forecast_is_reported_as_unused(model):
    statements = model.predict(statements=["Mill is closed on 8 March"]).attrs["statements"]
    assert statements["applied"] == []
    assert statements["unused"][0]["reason"].endswith("which ends on 2025-03-07")


def test_stored_recurrence_continues_for_a_year_and_then_raises(sales, tmp_path):
    Forecaster(7).fit(sales, statements=["Mill is closed every Sunday"]).save(tmp_path)
    loaded = Forecaster.load(tmp_path)
    forecast = loaded.predict(sales.assign(date=sales["date"] + pd.Timedelta(weeks=40)))
    assert np.argwhere(get_means(forecast) == 0).tolist() == [[1, 1]]
    with pytest.raises(InputError, match="stored only up to 2026-03-08"):
        loaded.predict(sales.assign(date=sales["date"] + pd.Timedelta(weeks=53)))


@pytest.mark.parametrize(
    ("name", "date", "text", "is_statement"),
    [
        ("text", "2025-02-20", CLOSURE, True),
        ("text", "2025-03-01", CLOSURE, True),
        ("text", "2025-02-28", "Sales are capped at 90.", True),
        ("events", "2025-03-04", "Harbour closed", True),
        ("text", "2025-02-28", "Sales rose 5% last week.", False),
        ("events", "2025-03-04", "Chess evening", False),
    ],
)
def test_statement_in_notes_or_events_names_the_option(
    sales, encoder, name, date, text, is_statement
):
    table = pd.DataFrame({"date": ["2025-01-10", date], "text": ["Staff meeting", text]})
    forecast = Forecaster(7, encoder=encoder).fit(sales, **{name: table}).predict()
    hints = [x for x in forecast.attrs["remarks"] if "--statements" in x and text in x]
    assert len(hints) == is_statement
