import os
import subprocess
import sys

import numpy as np
import pytest

from experiments.benchmarks import parity
from experiments.benchmarks.context import BenchmarkContext
from experiments.benchmarks.network_parity import compute_relative_error
from experiments.benchmarks.random_models import use_random_models
from spectf_jax import Chronos2, EncoderConfig, InputError, embed
from spectf_jax.text.encoder import MULTILINGUAL


def test_random_models_replace_the_defaults_and_leave_no_embeddings(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECTF_CACHE_DIR", str(tmp_path))
    environment = dict(os.environ)
    script = (
        "import huggingface_hub as h; print(h.hf_hub_download('amazon/chronos-2', 'config.json'))"
    )
    with use_random_models(tiny=True):
        assert Chronos2.from_pretrained()[0].width == 16
        for config in (EncoderConfig(), MULTILINGUAL):
            assert embed(["rain", "sun"], config).shape == (2, 24)
        child_path = subprocess.check_output([sys.executable, "-c", script], text=True)
        assert child_path.startswith(os.environ["HF_HUB_CACHE"])
    assert dict(os.environ) == environment
    assert not list(tmp_path.iterdir())


def test_relative_error_ignores_a_common_offset():
    expected = np.array([[99.0], [101.0]])
    assert compute_relative_error(expected + 0.01, expected) == pytest.approx(0.01)


def test_parity_yields_every_error_and_then_names_the_failures(tmp_path, monkeypatch):
    comparisons = [("wide", 1.0, 0.1), ("invalid", np.nan, 0.1), ("narrow", 0.0, 0.1)]
    monkeypatch.setattr(parity, "_measure_reference_errors", lambda context: [])
    monkeypatch.setattr(parity, "_measure_cpu_errors", list)
    monkeypatch.setattr(parity, "measure_network_errors", lambda context: comparisons)
    measurements = parity.check_parity(BenchmarkContext(tmp_path, None))
    assert [next(measurements)[0] for _ in comparisons] == ["wide", "invalid", "narrow"]
    with pytest.raises(InputError, match=r"wide \(1, [^;]*; invalid \(nan, [^;]*$"):
        next(measurements)
