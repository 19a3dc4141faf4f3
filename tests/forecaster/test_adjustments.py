import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError

DAYS = pd.date_range("2024-01-01", periods=120)  # To 29 April.
OUTPUTS = {"level": [80], "quantiles": [0.5]}


def build_table(*rows):
    return pd.DataFrame(list(rows))


def get_forecast_values(forecast):
    return forecast.filter(like="SpecTF").to_numpy()


@pytest.fixture(scope="module")
def sales():
    keys = pd.MultiIndex.from_product([[1, 2], ["tea", "jam"], DAYS])
    frame = keys.to_frame(index=False, name=["store", "product", "date"])
    return frame.assign(y=100 + np.random.default_rng(0).normal(0, 3, len(frame)))


@pytest.fixture(scope="module")
def model(sales):
    return Forecaster(7, id_col=["store", "product"]).fit(sales)


def test_adjustments_apply_exactly_and_in_order(model, tmp_path):
    adjustments = build_table(
        {"date": "2024-05-02", "store": 2, "set_to": 0, "reason": "closed"},
        {"at_most": 117},
        {"date": "2024-05-01", "end_date": "onwards", "product": "TEA", "add": 5, "percent": 10},
    )
    baseline, forecast = model.predict(**OUTPUTS), model.predict(adjustments=adjustments, **OUTPUTS)
    is_increased = ((baseline["product"] == "tea") & (baseline["date"] >= "2024-05-01")).to_numpy()
    expected = np.where(
        is_increased[:, None],
        get_forecast_values(baseline) * 1.1 + 5,
        get_forecast_values(baseline),
    ).clip(max=117)
    expected[(baseline["store"] == 2) & (baseline["date"] == "2024-05-02")] = 0
    assert (expected == 117).any()
    np.testing.assert_array_equal(get_forecast_values(forecast), expected)
    assert forecast.attrs["adjustments"][0] == {
        "ids": {"store": 2},
        "description": "set to 0 (closed)",
        "first": "2024-05-02",
        "last": "2024-05-02",
    }
    message = "Adjusted product 'tea' from 2024-05-01 to 2024-05-06: +10%, add 5."
    assert message in forecast.attrs["remarks"]
    forecast.to_parquet(tmp_path / "forecast.parquet")


def test_only_set_to_goes_below_zero(model):
    assert not get_forecast_values(
        model.predict(adjustments=build_table({"add": -500}), **OUTPUTS)
    ).any()
    assert (
        get_forecast_values(model.predict(adjustments=build_table({"set_to": -5}), **OUTPUTS)) == -5
    ).all()


def test_past_adjustments_are_removed_from_the_fit_and_the_context(sales, model):
    changed = sales.copy()
    changed.loc[(sales["store"] == 1) & (sales["date"] >= "2024-04-20"), "y"] = 0
    changed.loc[(sales["store"] == 2) & (sales["date"] >= "2024-04-01"), "y"] *= 1.5
    adjustments = build_table(
        {"date": "2024-04-20", "end_date": "2024-04-29", "store": 1, "set_to": 0},
        {"date": "2024-04-01", "end_date": "2024-04-29", "store": 2, "percent": 50},
    )
    adjusted_model = Forecaster(7, id_col=["store", "product"]).fit(
        changed, adjustments=adjustments
    )
    assert adjusted_model.predict()["date"].equals(model.predict()["date"])
    np.testing.assert_allclose(adjusted_model.predict()["SpecTF"], 100, atol=5)
    assert (adjusted_model.predict(adjustments=False)["SpecTF"] - 100).abs().min() > 15
    assert any("store 2 from 2024-04-01" in message for message in adjusted_model.remarks)
    assert not adjusted_model.what_if(adjustments=build_table({"percent": 0}))["change"].any()


def test_backtest_applies_no_adjustment_before_its_publication(sales, model):
    windows = {"n_windows": 3, "step_size": 7}
    span = {"date": "2024-04-05", "end_date": "2024-04-29"}
    published_late = model.backtest(
        adjustments=build_table(span | {"percent": 50, "published": "2024-04-20"}), **windows
    ).forecasts
    baseline = model.backtest(**windows).forecasts
    factor = np.where(baseline["cutoff"] > "2024-04-20", 1.5, 1)
    np.testing.assert_allclose(published_late["SpecTF"], baseline["SpecTF"] * factor)

    closure_backtest = model.backtest(
        adjustments=build_table({"date": "2024-04-29", "set_to": 0}), **windows
    )
    assert closure_backtest.forecasts["y"].equals(baseline["y"])
    assert not closure_backtest.forecasts.query("date == '2024-04-29'")["SpecTF"].any()
    assert closure_backtest.scores["MAE"].max() < 5  # With the closure's day it would be over 7.


def test_rows_that_match_nothing_are_reported(model, caplog):
    adjustments = build_table(
        {"store": 9, "add": 1}, {"date": "2030-01-01", "add": 1}, {"date": "1999-01-01", "add": 1}
    )
    assert model.predict(adjustments=adjustments)["SpecTF"].equals(model.predict()["SpecTF"])
    assert "1 row matches no series: 1." in caplog.text
    assert "2 rows match no step from the first row to the end of the forecast: 2, 3" in caplog.text


def test_the_model_stores_its_adjustments_until_they_are_replaced(sales, tmp_path):
    is_boosted = (sales["store"] == 2) & (sales["date"] >= "2024-04-10")
    boosted = sales.assign(y=sales["y"] * np.where(is_boosted, 3, 1))
    adjustments = build_table(
        {"date": "2024-04-10", "end_date": "2024-04-29", "store": 2, "percent": 200},
        {"date": "2024-05-02", "product": "jam", "set_to": 0, "source": "Secret refit on 2 May"},
    )
    adjustments.to_csv(tmp_path / "private.csv", index=False)
    fitted = Forecaster(7, id_col=["store", "product"])
    expected = fitted.fit(boosted, adjustments=tmp_path / "private.csv").predict(**OUTPUTS)
    is_closed = (expected["product"] == "jam") & (expected["date"] == "2024-05-02")
    np.testing.assert_allclose(expected["SpecTF"], np.where(is_closed, 0, 100), atol=5)
    fitted.save(tmp_path / "model")
    manifest = (tmp_path / "model/model.json").read_text()
    assert "Secret" not in manifest and "private" not in manifest
    for model in (fitted, Forecaster.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(model.predict(boosted, **OUTPUTS), expected)
        for replacement in (False, build_table({"add": 0})):
            forecast = model.predict(boosted, adjustments=replacement)
            assert forecast["SpecTF"].min() > 90 and forecast["SpecTF"].max() > 200
    assert fitted.fit(sales).predict(sales)["SpecTF"].min() > 90


def test_an_uncertain_adjustment_gives_the_mixture_of_both_forecasts(model):
    levels = [0.2, 0.5, 0.8, 0.9]
    baseline = get_forecast_values(model.predict(quantiles=levels))
    strike = build_table(
        {"date": "2024-04-01", "end_date": "onwards", "percent": -50, "probability": 0.5}
    )
    mixture = get_forecast_values(
        model.predict(adjustments=strike, quantiles=[0.1, 0.25, 0.9, 0.95])
    )
    np.testing.assert_allclose(mixture[:, 0], 0.75 * baseline[:, 0])
    np.testing.assert_allclose(mixture[:, 1:], baseline[:, 1:] * [0.5, 0.5, 1, 1], atol=0.2)


def test_uncertain_adjustment_is_correlated_across_the_terms_of_a_total(model):
    request = {"totals": "all", "over_horizon": True}
    strike = build_table({"percent": -50, "probability": 0.2})
    baseline = get_forecast_values(model.predict(quantiles=0.5, **request))[-1]
    mixture = get_forecast_values(
        model.predict(adjustments=strike, quantiles=[0.1, 0.6], **request)
    )[-1]
    np.testing.assert_allclose(mixture, baseline[[0, 1, 1]] * [0.9, 0.5, 1], rtol=1e-3)


def test_excluded_values_are_not_scored(sales, model):
    faulty = sales.assign(y=sales["y"].mask(sales["date"] == "2024-04-27", 9000))
    exclusion = build_table({"date": "2024-04-27", "exclude": True})
    backtest = model.backtest(faulty, adjustments=exclusion, n_windows=3, step_size=7)
    assert backtest.forecasts["y"].max() == 9000
    assert backtest.scores["MAE"].max() < 5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"date": "2024-05-01", "pct": 5}, "needs numbers in one of"),
        ({"when": "2024-05-01", "add": 5}, "'when' has no meaning"),
        ({"add": 1, "probability": 60}, "not from 0 to 1"),
        ({"exclude": True}, "needs a date"),
        ({"date": "2024-04-01", "exclude": 2}, "not true or false"),
        ({"percent": -150}, "under -100"),
        ({"at_least": 2, "at_most": 1}, "is above"),
        ({"date": "2024-05-03", "end_date": "2024-05-01", "add": 1}, "before the start"),
    ],
)
def test_invalid_rows_are_rejected(model, row, message):
    with pytest.raises(InputError, match=message):
        model.predict(adjustments=build_table(row))


def test_a_workbooks_percent_format_is_not_misread(model, tmp_path):
    build_table({"date": "2024-05-01", "percent": 0.1}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match="a cell that shows 10%"):
        model.predict(adjustments=tmp_path / "a.xlsx")
