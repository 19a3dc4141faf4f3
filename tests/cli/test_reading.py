"""End-to-end runs on irregular tables, and the inputs that a saved model accepts."""

import shutil

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError
from spectf_jax.cli.main import main
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Split
from spectf_jax.evaluation import backtest
from tests.helpers import SAMPLES, build_panel

NOISE = np.random.default_rng(0).normal(size=120)
DAILY = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=120), "sales": 100 + NOISE})


def run_forecast(name, flags, directory):
    main(["forecast", str(SAMPLES / name), *flags.split(), "--output", str(directory / "out.csv")])
    return pd.read_csv(directory / "out.csv")


def test_two_id_columns_stay_separate(tmp_path):
    frame = run_forecast("two_id_columns.csv", "--horizon 1 --id-col region,customer", tmp_path)
    assert list(frame)[:4] == ["Region", "Customer", "Date", "SpecTF"]
    assert frame["SpecTF"].tolist() == pytest.approx([46, 136, 336, 536], abs=5)


def test_year_and_month_columns_stay_separate(tmp_path):
    frame = run_forecast("year_and_month.csv", "--horizon 1 --target-cols average", tmp_path)
    assert frame.loc[0, ["year", "month", "date"]].tolist() == [2024, 3, "2024-03-01"]


def test_numbered_steps_stay_numbers(tmp_path):
    frame = run_forecast("integer_steps.csv", f"--horizon 1 --report {tmp_path}/r.html", tmp_path)
    assert frame["time_id"].tolist() == [40, 40]


def test_ended_series_is_reported_and_others_are_forecast(tmp_path, caplog):
    frame = run_forecast("discontinued.csv", "--horizon 1 --known-cols price", tmp_path)
    assert frame["item"].tolist() == ["run_out", "steady_1", "steady_2", "steady_3"]
    assert "without future covariates: 'dropped' (2022-08-08)" in caplog.text
    frame = run_forecast("discontinued.csv", "--horizon 1 --target-cols units", tmp_path)
    assert frame["date"][0] == "2022-08-15"
    assert "a last date that is past" in caplog.text


def test_forecast_has_each_elapsed_hour_across_a_dst_change():
    hours = pd.date_range("2023-02-01", "2023-11-01", freq="h", tz="Europe/Paris")
    frame = pd.DataFrame(
        {"ds": hours, "y": np.where((hours.hour >= 9) & (hours.hour <= 16), 100.0, 20)}
    )
    model = Forecaster(24).fit(frame[:1000])
    for end in ("2023-03-25 20:00", "2023-03-29 20:00", "2023-10-28 20:00"):
        history = frame[frame["ds"] <= end].tail(1000)
        result, actual = model.predict(history), frame[frame["ds"] > end].head(24)
        assert result["ds"].tolist() == actual["ds"].tolist()
        np.testing.assert_allclose(result["SpecTF"], actual["y"], atol=20)


def test_series_that_do_not_overlap_are_scored_after_the_fit():
    hours = pd.date_range("2020-01-01", periods=2000, freq="6h")
    frame = pd.DataFrame(
        {"id": np.arange(2000) // 40, "ds": hours, "y": np.arange(2000) % 40 + 30.5}
    )
    panel = build_panel(frame[frame["y"] < 50], horizon=4)
    for windows in (None, 2):
        cutoffs = np.concatenate(backtest.select_cutoffs(panel, 4, windows, None))
        assert set(panel.series[cutoffs]) == set(range(40, 50))
        splits = backtest.split_before_cutoffs(Dataset(panel, None, panel.steps), cutoffs).splits
        assert panel.times[splits != Split.TEST].max() <= panel.times[cutoffs].min()
    assert len(cutoffs) == 20


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved") / "model"
    Forecaster(1).fit(DAILY).save(directory)
    return directory


def test_saved_model_uses_its_target_unless_overridden(model_directory):
    other = DAILY.rename(columns=str.title).assign(target=500, returns=3)
    assert Forecaster.load(model_directory).predict(other)["SpecTF"][0] == pytest.approx(100, abs=3)
    forecast = Forecaster.load(model_directory, target_cols="returns").predict(other)
    assert forecast["SpecTF"][0] == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (DAILY.rename(columns={"sales": "price"}), {}, "fitted on 'sales'.*--target-cols"),
        (DAILY, {"freq": "W", "duplicates": "sum"}, "step of 1 day.*1 week"),
        (DAILY.assign(date=pd.date_range("2010", periods=120, freq="MS")), {}, "1 month"),
        (DAILY.assign(date=pd.bdate_range("2024", periods=120)), {}, "5 days a week"),
    ],
)
def test_a_saved_model_refuses_another_column_or_step(model_directory, series, options, message):
    with pytest.raises(InputError, match=message):
        Forecaster.load(model_directory, **options).predict(series)


def test_model_that_rejected_the_notes_needs_no_encoder(encoder, tmp_path):
    notes = pd.DataFrame({"date": DAILY["date"][::9], "text": "Nothing happened."})
    model = Forecaster(1, encoder=shutil.copytree(encoder.name, tmp_path / "gpt2")).fit(
        DAILY, notes
    )
    model.save(tmp_path / "model")
    shutil.rmtree(tmp_path / "gpt2")
    loaded = Forecaster.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict(DAILY, notes), model.predict())


def test_saved_model_retains_its_levels_and_holidays(tmp_path):
    series = DAILY.assign(
        promo=np.where(NOISE > 1, "tv", "no ad"), sky=np.where(NOISE > 0, "sun", "fog")
    )
    model = Forecaster(1, known_cols="promo", past_cols="sky", holidays="US").fit(series)
    model.save(tmp_path / "model")
    loaded = Forecaster.load(tmp_path / "model")
    future = loaded.future_template(series).assign(promo="tv")
    assert loaded.future_template(pd.concat([series, future]))["promo"].tolist() == ["tv"]
    pd.testing.assert_frame_equal(
        loaded.predict(series, future=future), model.predict(future=future)
    )
