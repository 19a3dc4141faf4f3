import json
import os
import shutil
import subprocess

import nbclient
import nbformat
import pytest

from experiments import synthetic
from tests.helpers import ROOT

COLAB_PYTHON = os.environ.get("SPECTF_COLAB_PYTHON")
INSTALL_CELL = 2


def read_notebook(name, settings=""):
    """Returns the notebook `name`, with `settings` appended to its settings cell."""
    notebook = nbformat.read(ROOT / f"experiments/notebooks/{name}.ipynb", 4)
    notebook.cells[1].source += f"\n{settings}"
    return notebook


def execute_notebook(notebook, directory, **options):
    """Runs all cells, and returns their output."""
    nbclient.execute(notebook, cwd=directory, timeout=900, **options)
    return str([cell.get("outputs") for cell in notebook.cells])


def read_forecast_notebook(encoder, settings):
    """Returns the forecasting notebook, set to use the tiny encoder and no backbone."""
    notebook = read_notebook("forecast", settings)
    notebook.cells[INSTALL_CELL].source += f"""
import spectf_jax.files
spectf_jax.Forecaster.__init__.__kwdefaults__.update(encoder={encoder.name!r}, backbone="none")
spectf_jax.files.enable_compilation_cache()
"""
    return notebook


@pytest.mark.slow
def test_energy_notebook_prints_scores_and_a_plot(data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECTF_DATA_DIR", str(data_dir))
    output = execute_notebook(read_notebook("energy", "HORIZONS, SEEDS = (12,), (0,)"), tmp_path)
    assert "published mse" in output
    assert "image/png" in output


@pytest.mark.slow
def test_forecast_notebook_reads_files_and_writes_a_report(synthetic_dataset, encoder, tmp_path):
    sales, events = synthetic.with_events(synthetic_dataset[0], seed=0)
    for name, table in {"sales": sales, "notes": synthetic_dataset[1], "events": events}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    settings = "SERIES, NOTES, EVENTS = 'sales.csv', 'notes.csv', 'events.csv'"
    settings += "; STATEMENTS = ['Sales are capped at 9,000']"
    output = execute_notebook(read_forecast_notebook(encoder, settings), tmp_path)
    assert "events.csv" in output
    assert "at most 9000" in output
    assert "events help: past forecasts" in output


def test_notebooks_have_identical_install_cells():
    assert (
        read_notebook("energy").cells[INSTALL_CELL] == read_notebook("forecast").cells[INSTALL_CELL]
    )


@pytest.fixture
def repository(tmp_path):
    """The working tree as a git URL."""
    directory = tmp_path / "repository"
    for package in ("spectf_jax", "experiments"):
        shutil.copytree(ROOT / package, directory / package)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, directory)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ("init -q", "add .", "commit -qm test --no-verify"):
        subprocess.run([*git, *command.split()], cwd=directory, check=True)
    return directory.as_uri()


def list_colab_packages(directory):
    command = [COLAB_PYTHON, "-m", "pip", "list", "--format=freeze"]
    return set(subprocess.check_output(command, cwd=directory, text=True).split())


@pytest.mark.slow
@pytest.mark.skipif(not COLAB_PYTHON, reason="needs SPECTF_COLAB_PYTHON, with .ci/colab.txt alone")
def test_run_all_on_colab_replaces_nothing(encoder, repository, tmp_path, monkeypatch):
    kernel = [COLAB_PYTHON, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (tmp_path / "kernels/colab").mkdir(parents=True)
    (tmp_path / "kernels/colab/kernel.json").write_text(json.dumps({"argv": kernel}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    settings = f"REPOSITORY = {repository!r}\nimport jax, matplotlib, numpy, pandas, pyarrow, scipy"
    before = list_colab_packages(tmp_path)
    output = execute_notebook(
        read_forecast_notebook(encoder, settings), tmp_path, kernel_name="colab"
    )
    after = list_colab_packages(tmp_path)
    assert before < after
    assert any(package.startswith("spectf") for package in after - before)
    assert "Street festival" in output
    assert "Forecast of sales for the next 8 weeks" in output
