"""No writer replaces an input or another output."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest

from spectf_jax import Forecaster, InputError
from spectf_jax.cli.main import main
from spectf_jax.outputs import check_output_paths
from spectf_jax.report import write_report
from tests import helpers

SERIES = helpers.build_weekly_frame(
    np.array([1.0, 2, 3])
)  # Too short to train on, so a fit is fast.


@pytest.fixture(scope="module")
def model():
    return Forecaster(2).fit(SERIES)


@pytest.fixture(autouse=True)
def files(model, tmp_path, monkeypatch):
    """Creates the inputs, and asserts afterwards that none has changed."""
    monkeypatch.chdir(tmp_path)
    for name in ("dataset/part=a", "raw", "linked"):
        Path(name).mkdir(parents=True)
    model.save("model")
    for name in ("sales.csv", "model/sales.csv"):
        SERIES.to_csv(name, index=False)
    for name in ("dataset/part=a/0.parquet", "raw/0.parquet"):
        SERIES.to_parquet(name)
    Path("linked/0.parquet").symlink_to("../raw/0.parquet")
    Path("alias").symlink_to("dataset")
    Path("alias.csv").symlink_to("sales.csv")
    os.link("sales.csv", "hard_link.csv")
    contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    yield
    assert {path: path.read_bytes() for path in contents} == contents


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("forecast dataset --output dataset/part=a/0.parquet", "is inside .* an input"),
        ("forecast dataset --output dataset/new.csv", "is inside .* an input"),
        ("forecast alias --output dataset/forecast", "is inside .* an input"),
        ("forecast dataset --save alias/model", "is inside .* an input"),
        ("forecast dataset --output .", "contains .* an input"),
        ("forecast linked --output raw/0.parquet", "also an input"),
        ("forecast alias.csv --output sales.csv", "also an input"),
        ("forecast sales.csv --report hard_link.csv", "also an input"),
        ("forecast model/sales.csv --save model", "contains .* an input"),
        ("forecast sales.csv --encoder raw --output raw/0.parquet", "is inside .* an input"),
        ("forecast sales.csv --output a.csv --report raw/../a.csv", "also another output"),
        ("forecast sales.csv --output a.csv --save a.csv", "another output"),
        ("forecast sales.csv --save new --report new/model.json", "also another output"),
        ("forecast dataset --output new --save new/model", "is inside .* another output"),
        ("backtest sales.csv --by-step a.csv --by-series a.csv", "also another output"),
        ("predict model sales.csv --report model/model.json", "is inside .* an input"),
        ("what-if model sales.csv --output model/a.csv", "is inside .* an input"),
        ("forecast sales.csv --report raw", "is a directory"),
    ],
)
def test_command_rejects_overlapping_paths(command, message, tmp_path):
    paths = set(tmp_path.rglob("*"))
    horizon = ["--horizon=2"] if command.startswith(("forecast", "backtest")) else []
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(shlex.split(command) + horizon)
    assert set(tmp_path.rglob("*")) == paths


def test_forecast_may_be_written_beside_a_new_model():
    main(["forecast", "sales.csv", "--horizon=2", "--save=run", "--output=run/forecast.csv"])
    assert {"model.json", "forecast.csv"} <= {path.name for path in Path("run").iterdir()}


def test_python_writers_protect_the_inputs_of_fit_after_chdir(monkeypatch):
    model = Forecaster(2).fit("alias")
    monkeypatch.chdir("raw")
    with pytest.raises(InputError, match=r"is inside .* an input"):
        write_report(model, "../dataset/part=a/0.parquet")
    with pytest.raises(InputError, match=r"is inside .* an input"):
        model.save("../dataset/model")


def test_report_protects_its_tables_and_the_loaded_model():
    loaded = Forecaster.load("model")
    with pytest.raises(InputError, match="also an input"):
        write_report(loaded, "alias.csv", series=SERIES, adjustments=Path("sales.csv"))
    with pytest.raises(InputError, match=r"is inside .* an input"):
        write_report(loaded, "model/model.json", series=SERIES)


def test_loaded_model_may_be_saved_in_place(model):
    model.save("copy")
    Forecaster.load("copy").save("copy")
    assert Forecaster.load("copy").predict(SERIES).equals(model.predict())


def test_link_cycle_and_non_paths_among_inputs_are_accepted():
    Path("raw/cycle").symlink_to(".")
    check_output_paths(["raw2/a.csv"], ["raw", "x" * 5000, False, SERIES])
    with pytest.raises(InputError, match="is inside"):
        check_output_paths(["raw/cycle/cycle/a.csv"], ["raw"])
