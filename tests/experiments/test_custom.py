"""A user's own model and data in `experiments.run`. All data is synthetic."""

import dataclasses
import sys

import numpy as np
import pandas as pd
import pytest

from experiments.configs import custom
from experiments.data import datasets
from experiments.runner import registry, runs
from spectf_jax import InputError
from spectf_jax.data.windows import Split
from spectf_jax.models.ensemble.config import EnsembleConfig
from tests import helpers

MODEL_SOURCE = """
from spectf_jax.models.interface import Model, Output

class PriceModel(Model):
    slope: float = 0.0

    def __call__(self, window, *, train=False):
        future_price = window.known[:, -self.horizon :, 0]
        return Output((self.slope * future_price - window.center[:, None]) / window.spread[:, None])

MODEL = PriceModel
"""
COLUMNS = {"id_col": "shop,item", "time_col": "day", "targets": "sold"}
COLUMNS |= {"known_cols": "price", "past_cols": "visitors"}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """An importable package `lab`, with the model in `lab.price`."""
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/price.py").write_text(MODEL_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    yield tmp_path / "lab"
    for name in ("lab", "lab.price"):
        sys.modules.pop(name, None)


@pytest.fixture
def config(tmp_path):
    """The config of four series, whose `sold` is three times their `price`."""
    levels = {"shop": [1, 2], "item": [7, 8], "day": pd.date_range("2024-01-01", periods=150)}
    frame = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(False)
    frame[["price", "visitors"]] = np.random.default_rng(0).uniform(1, 9, (len(frame), 2))
    frame.assign(sold=3 * frame["price"]).to_csv(tmp_path / "table.csv", index=False)
    config = custom.get_config()
    config.text = "none"
    config.data.update(series=str(tmp_path / "table.csv"), **COLUMNS)
    return config


def test_command_runs_a_user_model_on_user_columns_with_overrides(package, config, tmp_path):
    flags = ["--config=configs/custom.py", "--config.lab.price.slope=3", "--workdir=output"]
    flags += ["--config.model=lab.price,naive", "--config.data.series=table.csv"]
    flags += [f"--config.data.{key}={value}" for key, value in COLUMNS.items()]
    result = helpers.run_python("-m", "experiments.run", *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    results = pd.read_csv(tmp_path / "output/results.csv", index_col="model")
    assert results["windows"].tolist() == [4 * 19] * 2
    assert set(results["text"]) == {"none"}
    assert results["mse"]["lab.price"] < 1e-9 < 1 < results["mse"]["naive"]


def test_editing_the_user_package_invalidates_its_cached_runs(package, config, monkeypatch):
    monkeypatch.setattr(runs, "compute_code_digest", runs.compute_code_digest.__wrapped__)
    config.model = "lab.price"
    experiment, (run,) = runs.Experiment(config, package.parent), runs.list_runs(config)
    directory = experiment.get_run_directory(run)
    (package / "layers.py").write_text("WIDTH = 2\n")
    assert experiment.get_run_directory(run) != directory


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "must set MODEL"),
        (MODEL_SOURCE.replace("float = 0.0", "object = object"), "default that JSON can store"),
    ],
)
def test_invalid_model_module_is_rejected(package, source, message):
    (package / "price.py").write_text(source)
    with pytest.raises(InputError, match=message):
        registry.register_model("lab.price")


def test_covariate_roles_change_the_data_checksum(config):
    checksums = set()
    for known_cols, past_cols in (("price", "visitors"), ("price,visitors", ""), ("", "")):
        config.data.update(known_cols=known_cols, past_cols=past_cols)
        checksums.add(datasets.compute_checksum(datasets.load(config)))
    assert len(checksums) == 3


def test_split_by_series_uses_every_id_column(config):
    panel = datasets.load(config).panel
    panel = panel.take(np.flatnonzero(panel.series > 0))  # Three series in two shops.
    splits = datasets.assign_splits(panel, by_series=True)[panel.starts[:-1]]
    assert splits.tolist() == [Split.TRAIN, Split.TRAIN, Split.VALIDATION]


def test_nested_override_reaches_the_ensemble_config(config):
    config.update_from_flattened_dict({"spectf_plus.config.chronos.context_length": 96})
    run = runs.list_runs(config)[0]
    model, _ = registry.build_model(run.model, run.horizon, run.settings)
    chronos = dataclasses.replace(EnsembleConfig.chronos, context_length=96)
    assert model.config == EnsembleConfig(chronos=chronos)
