import dataclasses
import logging
import os
import signal

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest

from spectf_jax import Forecaster, InputError
from spectf_jax.cli.main import main
from spectf_jax.distributed import dask_cluster, partitioning, streaming
from spectf_jax.distributed.tasks import PartitionResult, SerializedForecaster
from spectf_jax.report import write_report

STEP_COUNT, HORIZON, SERIES_COUNT = 60, 4, 24
PARTITION_ROWS = 400  # Gives four partitions.
STORES = [f"Store {number}" for number in range(SERIES_COUNT)]


@pytest.fixture(scope="module")
def sales():
    """Synthetic daily sales, by date. One store has the last days, and one has two spellings."""
    rng, dates = np.random.default_rng(0), pd.date_range("2024-01-01", periods=STEP_COUNT)
    frame = pd.DataFrame({"store": np.tile(STORES, STEP_COUNT), "date": dates.repeat(SERIES_COUNT)})
    frame["sales"] = rng.poisson(200, len(frame)) * np.tile(
        np.arange(1.0, SERIES_COUNT + 1), STEP_COUNT
    )
    frame = frame[(frame["date"] < dates[-3]) | (frame["store"] == "Store 5")]
    is_lowercase = (frame["store"] == "Store 7") & (frame["date"] < dates[20])
    return frame.assign(store=frame["store"].mask(is_lowercase, "store 7")).reset_index(drop=True)


@pytest.fixture(scope="module")
def directory(sales, tmp_path_factory):
    """Each series spans all the files."""
    path = tmp_path_factory.mktemp("sales")
    sales.assign(batch=sales["date"].dt.day_of_year // 10).to_parquet(
        path, partition_cols=["batch"]
    )
    (path / "_SUCCESS").touch()
    return path


@pytest.fixture(scope="module")
def model(sales):
    return Forecaster(HORIZON, missing="zero").fit(sales)


@pytest.fixture(scope="module")
def model_directory(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(partitioning, "PARTITION_ROWS", PARTITION_ROWS)


def assert_forecasts_equal(actual, expected):
    actual, expected = (
        frame.astype({"store": str}).sort_values(["store", "date"], ignore_index=True)
        for frame in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4)


def test_directory_forecast_equals_in_memory_forecast(model, sales, directory):
    expected = model.predict(sales, level=80)
    assert expected["date"].nunique() == HORIZON  # All stores are zero up to the last one's end.
    pd.testing.assert_frame_equal(model.predict(directory, level=80), expected, rtol=1e-4)


@pytest.mark.parametrize("aggregation", [{"totals": "all"}, {"over_horizon": True}])
def test_aggregation_is_rejected(model, directory, aggregation):
    with pytest.raises(InputError, match="all series at once"):
        model.predict(directory, **aggregation)


def test_events_and_future_covariates_are_split_by_partition(sales, encoder):
    sales = sales[sales["date"] < "2024-02-27"]
    sales = sales.assign(price=np.random.default_rng(0).normal(size=len(sales)))
    events = sales.sample(150, random_state=0)[["store", "date"]].assign(text="A street festival")
    sales["sales"] *= np.exp(0.5 * sales.index.isin(events.index) - 0.2 * sales["price"])
    is_past = sales["date"] < "2024-02-23"
    past, future = sales[is_past], sales[~is_past].drop(columns="sales")
    model = Forecaster(HORIZON, known_cols="price", encoder=encoder).fit(past, events=events)
    expected = model.predict(future=future)
    assert not expected.equals(model.predict(future=future, events=False))
    tables = {"events": events.rename(columns={"store": "location"}), "future": future}
    assert_forecasts_equal(
        model.predict(dd.from_pandas(past, npartitions=2), **tables).compute(), expected
    )


def test_auxiliary_tables_apply_only_to_their_series(model, sales, directory, caplog):
    # Only the partition of Store 3 could infer that `where` is an id column.
    adjustments = pd.DataFrame({"where": ["store 3", None, "Store 99"], "add": [5000, 10, 1]})
    expected = model.predict(sales, adjustments=adjustments)
    caplog.clear()
    assert_forecasts_equal(model.predict(directory, adjustments=adjustments), expected)
    assert caplog.text.count("no series") == 1


def test_fit_samples_complete_series_and_predict_covers_all(sales, directory, caplog, tmp_path):
    caplog.set_level(logging.INFO, "spectf_jax")
    model = Forecaster(HORIZON, id_col="store", target_cols="sales").fit(directory)
    sample = model._loader.cached_inputs.dataset.panel
    assert 1 < len(sample.keys) < SERIES_COUNT / 2
    assert (np.bincount(sample.series, ~np.isnan(sample.values)) >= STEP_COUNT - 3).all()
    assert "fitted on a sample" in caplog.text
    assert_forecasts_equal(model.predict(), model.predict(sales))
    for method in (
        lambda: model.what_if(adjustments=pd.DataFrame({"add": [1]})),
        lambda: write_report(model, tmp_path / "report.html"),
        model.future_template,
        model.jax_inputs,
    ):
        with pytest.raises(InputError, match="only a sample"):
            method()
    assert model.future_template(sales)["store"].nunique() == SERIES_COUNT


def test_a_fit_on_a_sample_stores_the_adjustments_of_every_series(sales, directory, tmp_path):
    stores = sales["store"].unique()
    adjustments = pd.DataFrame({"where": stores, "set_to": np.arange(len(stores))})
    model = Forecaster(HORIZON, id_col="store", target_cols="sales")
    model.fit(directory, adjustments=adjustments).save(tmp_path)
    forecast = Forecaster.load(tmp_path).predict(directory)
    expected = forecast["store"].map(adjustments.set_index("where")["set_to"])
    np.testing.assert_array_equal(forecast["SpecTF"], expected)


def test_events_outside_the_sample_do_not_stop_the_forecast(sales, directory, caplog):
    model = Forecaster(HORIZON, id_col="store", target_cols="sales").fit(directory)
    expected, sampled_stores = model.predict(), model.load_inputs().dataset.panel.keys["store"]
    store = min(set(STORES) - set(sampled_stores.str.capitalize()))
    events = pd.DataFrame({"store": [store], "date": "2024-02-01", "text": "A street festival"})
    assert_forecasts_equal(model.fit(directory, events=events).predict(), expected)
    assert "No sampled series has a note or an event" in caplog.text


def test_statements_are_parsed_once_against_all_series(model, sales, directory, tmp_path):
    statements = ["Store 3 and Store 20 are closed tomorrow", "Store 99 is closed tomorrow"]
    expected = model.predict(sales, statements=statements)
    assert (expected["SpecTF"] == 0).sum() == 2
    forecast = model.predict(directory, statements=statements)
    assert_forecasts_equal(forecast, expected)
    assert forecast.attrs["statements"] == expected.attrs["statements"]
    frame = dd.from_pandas(sales, npartitions=2)
    assert_forecasts_equal(model.predict(frame, statements=statements).compute(), expected)

    sample_model = Forecaster(HORIZON, id_col="store", target_cols="sales", missing="zero")
    sample_model.fit(directory, statements=statements, as_of="2024-02-29").save(tmp_path)
    forecast = Forecaster.load(tmp_path).predict(directory)
    assert (forecast["SpecTF"] == 0).equals(expected["SpecTF"] == 0)


def test_padded_ids_in_directory_names_stay_text(model, sales, tmp_path):
    sales = sales.assign(store=sales["store"].str[6:].str.zfill(3))
    sales.to_parquet(tmp_path, partition_cols=["store"])
    assert_forecasts_equal(model.predict(tmp_path), model.predict(sales))


def test_the_command_writes_partitions_and_keeps_other_files(
    model, model_directory, sales, directory, tmp_path
):
    arguments = ["predict", str(model_directory), str(directory), "--output"]
    main([*arguments, str(tmp_path / "out")])
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["_SUCCESS", *(f"part-0000{number}.parquet" for number in range(4))]
    assert_forecasts_equal(pd.read_parquet(tmp_path / "out"), model.predict(sales, level=[80, 95]))
    for extra_arguments, reason in (
        ([tmp_path / "out"], "not an empty directory"),
        ([directory / "out"], "is inside .* an input"),
        ([tmp_path / "new", "--totals=all"], "all series at once"),
        ([tmp_path / "new.csv", "--workers=2"], "need directories"),
    ):
        with pytest.raises(SystemExit, match=reason):
            main([*arguments, *map(str, extra_arguments)])
    assert sorted(path.name for path in tmp_path.rglob("*")) == sorted([*names, "out"])


def test_bad_input_is_named_and_leaves_no_output(model_directory, sales, tmp_path):
    (tmp_path / "in").mkdir()
    text = sales.astype({"sales": str})
    text.loc[1000, "sales"] = "many"
    text[:700].to_parquet(tmp_path / "in/a.parquet")
    text[700:].to_parquet(tmp_path / "in/b.parquet")
    arguments = [
        "predict",
        str(model_directory),
        str(tmp_path / "in"),
        "--output",
        str(tmp_path / "out"),
    ]
    with pytest.raises(SystemExit, match="row 1001, column 'sales'"):
        main(arguments)
    (tmp_path / "in/c.csv").write_text("store,date,sales\n")
    with pytest.raises(SystemExit, match=r"c\.csv"):
        main(arguments)
    assert not list((tmp_path / "out").iterdir())


def test_partitions_with_different_calendars_are_rejected():
    dates = pd.DataFrame({"date": pd.date_range("2024-01-05", periods=2)})
    result = PartitionResult(pd.DataFrame(), [], [], [], [], dates)
    with pytest.raises(InputError, match="different calendars"):
        result.check_reference_dates(dates + pd.Timedelta(1, "D"))


def test_dask_input_returns_dask_forecast(model, sales):
    with dask.config.set(scheduler="threads"):
        frame = dd.from_pandas(sales, npartitions=3)
        forecast = model.predict(frame, level=80)
        assert forecast.npartitions == 4
        assert_forecasts_equal(forecast.compute(), model.predict(sales, level=80))
        sampled = Forecaster(HORIZON).fit(frame.set_index("date"))
        assert_forecasts_equal(sampled.predict().compute(), sampled.predict(sales))


@pytest.mark.slow
def test_cluster_retries_tasks_of_killed_worker(model, sales, directory, tmp_path):
    load_log_path, killed_pid_path = tmp_path / "loads", tmp_path / "killed_pid"

    class CrashingForecaster(Forecaster):
        """Logs each load, and kills the first worker that starts a second partition."""

        @classmethod
        def load(cls, path, **options):
            with load_log_path.open("a") as file:
                print(os.getpid(), file=file)
            return super().load(path, **options)

        def predict(self, *series, **tables):
            if hasattr(self, "has_predicted") and not killed_pid_path.exists():
                killed_pid_path.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            self.has_predicted = True
            return super().predict(*series, **tables)

    serialized = dataclasses.replace(
        SerializedForecaster.from_model(model), model_class=CrashingForecaster
    )
    call = model.build_predict_call(level=80)
    call = dataclasses.replace(call, binding=call.binding._replace(model=serialized))
    with dask_cluster.connect_cluster(None, 2) as mapper:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        streaming.predict_to_directory(call, directory, tmp_path / "out", mapper)
    loads = load_log_path.read_text().split()
    assert killed_pid_path.read_text() in loads
    assert len(loads) == len(set(loads)) >= 2
    assert_forecasts_equal(pd.read_parquet(tmp_path / "out"), model.predict(sales, level=80))


def test_a_dask_frame_runs_on_a_scheduler(model, sales, model_directory, directory, tmp_path):
    expected = model.predict(sales, level=[80, 95])
    addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=False, **addresses) as cluster,
        distributed.Client(cluster),
    ):
        actual = model.predict(dd.read_parquet(directory), level=[80, 95]).compute()
        arguments = ["predict", model_directory, directory, "--output", tmp_path / "out"]
        main([*map(str, arguments), "--scheduler", cluster.scheduler_address])
    assert_forecasts_equal(actual, expected)
    assert_forecasts_equal(pd.read_parquet(tmp_path / "out"), expected)
