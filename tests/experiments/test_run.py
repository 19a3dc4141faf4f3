import functools
import hashlib
import http.server
import importlib
import pkgutil
import shutil
import threading

import numpy as np
import pandas as pd
import pytest

import experiments
import spectf_jax
from experiments import configs
from experiments.data import datasets, sources
from experiments.runner import runs, scoring, summary, tuning
from spectf_jax import InputError
from tests import helpers

CONFIG_NAMES = sorted({module.name for module in pkgutil.iter_modules(configs.__path__)} - {"base"})
ROW_COUNTS = {"agriculture": 496, "climate": 496, "economy": 423, "economy_file_order": 423}
ROW_COUNTS |= {"energy": 1479, "environment": 15248, "health": 1389, "security": 297}
ROW_COUNTS |= {"social_good": 900, "traffic": 531, "ttc_climate": 4 * 3622}


def load_config(name):
    config = importlib.import_module(f"experiments.configs.{name}").get_config().lock()
    config.spectf_plus.backbone = "none"
    return config


@pytest.mark.parametrize("name", CONFIG_NAMES)
def test_config_lists_a_run_per_model_horizon_and_seed(name):
    config = load_config(name)
    model_count = len(config.model.split(","))
    assert len(runs.list_runs(config)) == model_count * len(config.horizons) * len(config.seeds)


@pytest.mark.parametrize("name", ROW_COUNTS)
def test_dataset_has_the_expected_row_count(name, data_dir):
    config = load_config(name)
    config.text = "none"
    assert len(datasets.load(config).splits) == ROW_COUNTS[name]


def test_naive_forecast_matches_the_reference_scores(data_dir, tmp_path):
    config = load_config("agriculture")
    config.update(model="naive", text="none", seeds=(0,))
    results = summary.run_config(config, tmp_path)
    assert results["windows"].tolist() == [94, 92, 90, 88]
    assert results[["mse", "mse_paper"]].mean().tolist() == pytest.approx([0.199, 0.096], abs=1e-3)


def test_demo_runs_and_reuses_cached_results(encoder, tmp_path, capsys):
    config = load_config("demo")
    config.encoder.name = encoder.name
    first = summary.run_config(config, tmp_path).set_index("model")
    assert first["mse"]["spectf_plus"] < 0.5 * first["mse"]["spectf"]
    assert "Text verdict: helps" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"results.csv", "forecasts.png", "runs"}
    assert len(list(tmp_path.glob("runs/*/checkpoint/model.json"))) == 2

    config.verdict = False
    pd.testing.assert_frame_equal(summary.run_config(config, tmp_path).set_index("model"), first)
    config.text = "shuffled"
    assert summary.run_config(config, tmp_path)["mse"].min() > 2 * first["mse"].min()


def test_a_run_is_reused_only_while_the_code_is_the_same(tmp_path, monkeypatch):
    for package in (spectf_jax, experiments):
        copy = shutil.copytree(package.__path__[0], tmp_path / package.__name__)
        monkeypatch.setattr(package, "__path__", [str(copy), *package.__path__])
    monkeypatch.setattr(runs, "compute_code_digest", runs.compute_code_digest.__wrapped__)
    config = load_config("demo")
    config.text = "none"
    experiment, run = runs.Experiment(config, tmp_path), runs.list_runs(config)[0]

    def changes_run_directory(name):
        before = experiment.get_run_directory(run)
        with (tmp_path / name).open("a") as file:
            file.write("CHANGED = True\n")
        return experiment.get_run_directory(run) != before

    assert changes_run_directory("spectf_jax/text/encoder.py")
    assert changes_run_directory("experiments/runner/scoring.py")
    assert changes_run_directory("experiments/baselines/transformer.py")
    assert not changes_run_directory("experiments/configs/energy.py")


def test_search_does_not_depend_on_test_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(
        tuning, "_list_setting_groups", lambda _: [[{"learning_rate": 1e-9}, {"epochs": 9}]]
    )
    config, series, trials = load_config("demo"), helpers.generate_dataset()[0], []
    config.text, config.data.series = "none", str(tmp_path / "series.csv")
    for test_multiplier in (1, -50):
        series.assign(
            sales=series["sales"] * np.where(series.index < 400, 1, test_multiplier)
        ).to_csv(config.data.series, index=False)
        assert "learning_rate" not in tuning.search_settings(config, tmp_path)
        trials.append(pd.read_csv(tmp_path / "search.csv"))
    assert trials[0]["mse"].tolist() == trials[1]["mse"].tolist()
    assert trials[0]["data_checksum"][0] != trials[1]["data_checksum"][0]


def test_each_patient_is_in_one_split(tmp_path):
    """The files are synthetic, in the form of TTC Medical."""
    rng, names = np.random.default_rng(0), ["Respiratory_Rate", "Heart_Rate", "SaO2", "FiO2"]
    for patient in range(10):
        frame = pd.DataFrame(rng.normal(50, 5, (60, 4)), columns=names).assign(
            text="Stable overnight."
        )
        frame.insert(0, "date", pd.date_range(f"{2102 + 9 * patient}-03-01", periods=60))
        frame.loc[7, "SaO2"] = np.nan
        frame.drop(index=[20, 21]).to_csv(tmp_path / f"patient_{patient}.csv", index=False)
    config = load_config("ttc_medical")
    with pytest.raises(InputError, match="your own copy"):
        datasets.load(config)
    config.update(text="none", model="naive", horizons=(12,), seeds=(0,))
    config.data.series = str(tmp_path)
    dataset = datasets.load(config)
    patients = dataset.panel.keys["unique_id"].to_numpy()[dataset.panel.series]
    assert pd.Series(dataset.splits).groupby(patients).nunique().eq(1).all()
    assert len(scoring.get_test_targets(dataset, 12)[0]) == 2 * 4 * 25
    assert summary.run_config(config, tmp_path / "out")["mse"].item() > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--config=configs/demo.py --config.horizon=3", "no such key"),
        ("--config=configs/demo.py --config.model=absent.model", "no model 'absent.model'"),
        ("--config=configs/enrgy.py", "no config file"),
        ("--config=configs/demo.py --config.data.series=absent.csv", "no file absent.csv"),
        ("--config=configs/demo.py --workdir=gs://bucket/runs", "only local paths"),
        ("--config=configs/energy.py", "bad checksum"),
        ("--config=configs/demo.py --config.text=none --config.horizons=400", "too short"),
    ],
)
def test_invalid_flags_exit_without_a_traceback(flags, message, tmp_path):
    (tmp_path / "tats").mkdir()
    (tmp_path / "tats/Energy.csv").write_text("date,OT\n")
    result = helpers.run_python(
        "-m", "experiments.run", *flags.split(), cwd=tmp_path, SPECTF_DATA_DIR=str(tmp_path)
    )
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """Serves a mock Energy file on loopback, and returns its path on the server."""
    path = tmp_path / "www" / sources._ORIGINS["tats"] / "Energy.csv"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"mock data")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(sources, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(
            sources.CHECKSUMS, "tats/Energy.csv", hashlib.sha256(b"mock data").hexdigest()
        )
        monkeypatch.setenv("SPECTF_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SPECTF_DATA_DIR", raising=False)
        yield path
        server.shutdown()


def test_download_is_verified_cached_and_repaired(served_file):
    sources.locate_file("tats/Energy.csv").write_bytes(b"damaged")
    assert sources.locate_file("tats/Energy.csv").read_bytes() == b"mock data"
    served_file.unlink()
    assert sources.locate_file("tats/Energy.csv").read_bytes() == b"mock data"


def test_download_with_a_bad_checksum_is_rejected(served_file):
    served_file.write_bytes(b"something else")
    with pytest.raises(InputError, match="bad checksum"):
        sources.locate_file("tats/Energy.csv")


def test_proxy_error_is_not_reported_as_a_checksum_mismatch(served_file, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://")  # Rejected before any connection is opened.
    with pytest.raises(InputError, match=r"could not be downloaded .*InvalidProxyURL"):
        sources.locate_file("tats/Energy.csv")


def test_with_no_source_the_error_names_file_url_and_variable(served_file):
    served_file.unlink()
    with pytest.raises(
        InputError, match=r"tats/Energy\.csv .* http://127\.0\.0\.1.* SPECTF_DATA_DIR"
    ):
        sources.locate_file("tats/Energy.csv")


@pytest.mark.parametrize(("freq", "season"), [("D", 7), ("MS", 12)])
def test_seasonal_naive_takes_its_season_from_the_dates(freq, season, tmp_path):
    dates = pd.date_range("2000-01-01", periods=300, freq=freq)
    pd.DataFrame({"date": dates, "y": np.arange(300) % season}).to_csv(
        tmp_path / "series.csv", index=False
    )
    config = load_config("demo")
    config.update(model="seasonal_naive", text="none", seeds=(0,), verdict=False)
    config.data.series = str(tmp_path / "series.csv")
    assert summary.run_config(config, tmp_path)["mse"].max() < 1e-9
