import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError
from tests.helpers import ROOT

STORES, PRODUCTS, DAYS = (
    ["correlated", "independent"],
    range(16),
    pd.date_range("2024-01-01", periods=240),
)


def compute_width(frame):
    return frame["SpecTF-hi-80"] - frame["SpecTF-lo-80"]


@pytest.fixture(scope="module")
def sales():
    """Synthetic noise around 100. One store's products share nine tenths of its variance."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, len(PRODUCTS), len(DAYS)))
    noise[0] = 0.1**0.5 * noise[0] + 0.9**0.5 * rng.normal(size=len(DAYS))
    keys = pd.MultiIndex.from_product([STORES, PRODUCTS, DAYS])
    frame = keys.to_frame(index=False, name=["store", "product", "date"])
    return frame.assign(y=100 + 5 * noise.ravel())


@pytest.fixture(scope="module")
def model(sales):
    return Forecaster(7, id_col=["store", "product"]).fit(sales)


def test_totals_equal_the_sum_of_adjusted_base_forecasts(model, tmp_path):
    closed = pd.DataFrame({"date": ["2024-08-29"], "store": "correlated", "set_to": 0})
    options = {"level": 80, "adjustments": closed}
    base_forecasts, forecast = (
        model.predict(**options),
        model.predict(totals=["store", "all"], **options),
    )
    assert forecast["SpecTF"][: len(base_forecasts)].equals(base_forecasts["SpecTF"])
    totals = forecast[forecast["product"] == "(all)"].set_index(["store", "date"])
    expected = base_forecasts.groupby(["store", "date"])["SpecTF"].sum()
    np.testing.assert_allclose(totals["SpecTF"].loc[STORES], expected)
    np.testing.assert_allclose(totals["SpecTF"]["(all)"], expected.groupby("date").sum())
    assert not totals.loc["correlated"].loc["2024-08-29"].filter(like="SpecTF").any()
    assert forecast.equals(model.predict(totals="store,all", **options))
    forecast.to_parquet(tmp_path / "forecast.parquet")


def test_total_interval_depends_on_the_correlation_of_its_terms(model):
    forecast = model.predict(level=80, totals="store")
    widths = (
        compute_width(forecast).groupby([forecast["product"] == "(all)", forecast["store"]]).sum()
    )
    assert (widths[True] / widths[False]).tolist() == pytest.approx([0.95, 0.27], abs=0.08)


def test_a_saved_model_gives_the_same_totals(model, sales, tmp_path):
    model.save(tmp_path)
    options = {"level": 80, "totals": "store"}
    forecast = Forecaster.load(tmp_path).predict(sales, **options)
    pd.testing.assert_frame_equal(forecast, model.predict(**options))


def test_totals_of_lumpy_demand_are_unbiased_and_as_wide_as_their_errors(sales):
    rng, probability, size = np.random.default_rng(0), 0.08, 6
    lumpy = sales.assign(y=size * (rng.random(len(sales)) < probability))
    model = Forecaster(7, id_col=["store", "product"]).fit(lumpy)
    total = model.predict(level=80, totals="all", over_horizon=True).tail(1)
    term_count = 7 * len(STORES) * len(PRODUCTS)
    assert total["SpecTF"].item() == pytest.approx(term_count * lumpy["y"].mean(), rel=0.06)
    expected_std = size * (term_count * probability * (1 - probability)) ** 0.5
    assert compute_width(total).item() == pytest.approx(2.56 * expected_std, rel=0.3)


def test_subtotals_in_the_input_are_not_added_again(model, sales, caplog):
    subtotals = sales.groupby(["store", "date"], as_index=False)["y"].sum().assign(product=99)
    forecast = model.predict(pd.concat([sales, subtotals]), level=80, totals=["store", "all"])
    expected = model.predict(level=80, totals=["store", "all"])
    actual, expected = (
        x[x["product"] == "(all)"].filter(like="Spec") for x in (forecast, expected)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
    assert "leave out 2 series that are sums of other series: 'correlated / 99'" in caplog.text


def test_the_total_over_the_horizon(model):
    steps, sums = model.predict(level=80), model.predict(level=80, over_horizon=True)
    by_series = steps.assign(width=compute_width(steps)).groupby(["store", "product"])
    np.testing.assert_allclose(sums["SpecTF"], by_series["SpecTF"].sum())
    assert (sums["through"] - sums["date"]).dt.days.eq(6).all()
    assert compute_width(sums).sum() / compute_width(steps).sum() == pytest.approx(
        7**-0.5, abs=0.12
    )


def test_series_that_end_early_are_added_date_by_date(model, sales, caplog):
    early = sales.drop(sales.index[238:240])
    forecast = model.predict(early, totals="all", level=80).set_index("date")
    total, base_forecasts = (
        forecast[(forecast["store"] == "(all)") == x]["SpecTF"] for x in (True, False)
    )
    np.testing.assert_allclose(total, base_forecasts.groupby("date").sum()[2:])
    assert "incomplete, as 1 series ends early" in caplog.text


def test_a_backtest_scores_series_steps_and_totals(model, sales):
    gappy = sales.drop(sales.index[[230, 231]])
    result = model.backtest(gappy, n_windows=30, level=80, quantiles=0.3, totals="store")
    forecasts, scores = result.forecasts, result.scores
    base_forecasts, totals = (
        forecasts[(forecasts["product"] == "(all)") == x] for x in (False, True)
    )
    sums = base_forecasts.groupby(["store", "cutoff", "date"])[["y", "SpecTF"]].sum()
    np.testing.assert_allclose(totals[["y", "SpecTF"]], sums)
    coverage = totals["y"].between(totals["SpecTF-lo-80"], totals["SpecTF-hi-80"]).mean()
    assert result.by_total["coverage-80"][0] == pytest.approx(coverage)
    assert 0.65 < coverage < 0.95

    errors = base_forecasts["SpecTF"] - base_forecasts["y"]
    assert scores.loc["SpecTF", "WAPE"] == pytest.approx(
        errors.abs().sum() / base_forecasts["y"].sum()
    )
    assert scores.loc["SpecTF", "bias"] == pytest.approx(errors.sum() / base_forecasts["y"].sum())
    assert 0.7 < scores.loc["SpecTF", "quantile-loss"] / scores.loc["SpecTF", "WAPE"] < 0.9
    by_series = (
        errors.abs()
        .groupby([base_forecasts["store"], base_forecasts["product"]], sort=False)
        .mean()
    )
    np.testing.assert_allclose(result.by_series["MAE"], by_series)
    by_step = errors.abs().groupby(base_forecasts["date"] - base_forecasts["cutoff"]).mean()
    np.testing.assert_allclose(result.by_step["MAE"], by_step)
    assert result.by_step["Naive-MAE"].mean() == pytest.approx(scores.loc["Naive", "MAE"], 0.01)


@pytest.mark.parametrize(
    ("totals", "message"), [("region", "takes 'all' or"), ("store+product", "repeat the series")]
)
def test_invalid_totals_are_rejected(model, totals, message):
    with pytest.raises(InputError, match=message):
        model.predict(totals=totals)


def test_a_model_in_format_1_gives_totals(sales, encoder):
    legacy_model = Forecaster.load(
        ROOT / "tests/forecaster/saved/version_1_notes_promo_gaps",
        encoder=encoder.name,
        target_cols="y",
    )
    weeks = pd.date_range("2020-01-06", periods=len(DAYS), freq="W-MON")
    series = sales[sales["store"] == "independent"].assign(
        date=np.tile(weeks, len(PRODUCTS)), promo=0
    )
    series.loc[series["date"] > weeks[-1 - legacy_model.horizon], "y"] = np.nan
    series = series.drop(columns="store").rename(columns={"product": "id"})
    forecast = legacy_model.predict(series, text=False, level=80, totals="all")
    widths = compute_width(forecast).groupby(forecast["id"] == "(all)").sum()
    assert 0.15 < widths[True] / widths[False] < 0.5
