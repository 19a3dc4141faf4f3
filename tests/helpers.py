"""Synthetic data and tiny encoders for the tests."""

import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import jax.export
import numpy as np
import pandas as pd

from experiments import synthetic
from experiments.data import datasets
from spectf_jax import ReadOptions
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.reading import read_panel
from spectf_jax.data.step_text import list_texts
from spectf_jax.files import enable_compilation_cache as enable_compilation_cache

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests/tables/samples"
HORIZON = 8
EMBEDDING_DIM = 32
# Daily tests share this length and horizon, and so their compiled programs.
DAYS, WEEK = 420, 7


def generate_dataset(seed=0, **overrides):
    return synthetic.generate(synthetic.Family(**{"steps": 500} | overrides), seed)


def build_weekly_frame(values, name="sales"):
    dates = pd.date_range("2015-01-05", periods=len(values), freq="W-MON")
    return pd.DataFrame({"date": dates, name: values})


def build_daily_frame(values):
    dates = pd.date_range("2022-01-03", periods=len(values))
    return pd.DataFrame({"date": dates, "sales": np.asarray(values)})


def build_panel(series, text=None, *, events=None, horizon=2, as_of=None, **options):
    arguments = {"events": events, "horizon": horizon, "as_of": as_of}
    return read_panel(series, text, ReadOptions(**options), **arguments).panel


def get_future_dates(panel, series=0):
    """Returns the dates after a series' last value, as text."""
    rows = np.arange(panel.last_rows[series] + 1, panel.starts[series + 1])
    return [str(date).removesuffix(" 00:00:00") for date in panel.get_labels(rows)]


def build_dataset(series, notes=None, options=None, events=None):
    """Returns a dataset with the benchmark's splits and a random embedding for each text."""
    panel = read_panel(series, notes, options, events=events).panel
    embeddings = None
    if panel.notes:
        generators = [
            np.random.default_rng(zlib.crc32(text.encode())) for text in list_texts(panel)
        ]
        embeddings = np.float32([rng.normal(size=EMBEDDING_DIM) for rng in generators])
    return Dataset(panel, embeddings, datasets.assign_splits(panel))


def export_module(function, *arguments):
    """Returns the MLIR for GPU and TPU, after checking for float32 at the highest precision."""
    module = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(
        *arguments
    ).mlir_module()
    assert not re.search(r"[x<]f64>", module)
    dot_products = [line for line in module.splitlines() if "stablehlo.dot_general" in line]
    assert dot_products
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in dot_products)
    return module


def run_python(*arguments, cwd=ROOT, **variables):
    """Runs Python in a subprocess, with `variables` added to the environment."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=900)
