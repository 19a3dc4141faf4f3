"""Shared fixtures. Apart from the parity tests, everything runs offline on tiny models."""

import gc
import logging
import os
from pathlib import Path

import jax
import jaxtyping
import pytest
import scipy.linalg  # noqa: F401  Loads its BLAS, so that the thread limit below applies to it.
import threadpoolctl

import tests.shapes

# huggingface_hub reads this at import. A much larger inherited value overflows in its HTTP client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"
# Workers and subprocesses share any GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

with jaxtyping.install_import_hook(
    ["spectf_jax.models", "spectf_jax.pretrained", "spectf_jax.inference.units"],
    f"{tests.shapes.__name__}.check_shapes",
):
    from experiments.benchmarks.tiny_backbone import write_tiny_chronos
    from experiments.benchmarks.tiny_encoder import write_tiny_gpt2
    from spectf_jax import EncoderConfig, Forecaster
    from tests import helpers

jax.config.update("jax_numpy_rank_promotion", "raise")
# With one BLAS thread per core in every worker, small matrix products are many times slower.
threadpoolctl.threadpool_limits(1, "blas")


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """A temporary cache directory. Workers share it, to reuse compiled programs."""
    root = tmp_path_factory.getbasetemp()
    directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECTF_CACHE_DIR", str(directory))
        helpers.enable_compilation_cache()
        yield directory


@pytest.fixture(scope="session", autouse=True)
def no_backbone_by_default():
    """Sets the default `backbone` to `none`. A test that needs one passes it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(Forecaster.__init__.__kwdefaults__, "backbone", "none")
        yield


@pytest.fixture(scope="module", autouse=True)
def release_compiled_programs():
    """Each program maps memory, and XLA crashes at Linux's limit of 65,530 mappings a process."""
    maps_path = Path("/proc/self/maps")
    if maps_path.exists() and maps_path.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def restore_log_level():
    """Undoes the level that a command or a study sets for its process."""
    logger = logging.getLogger("spectf_jax")
    level = logger.level
    yield
    logger.setLevel(level)


@pytest.fixture
def x64():
    """Turns on `jax_enable_x64`, as a caller's own JAX code may."""
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def require_directory(path, description):
    if path is None or not path.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {description}")
    return path


@pytest.fixture(scope="session")
def data_dir():
    directory = os.environ.get("SPECTF_DATA_DIR")
    return require_directory(
        Path(directory).resolve() if directory else None, "benchmark files in SPECTF_DATA_DIR"
    )


@pytest.fixture(scope="session")
def parity_dir(data_dir):
    return require_directory(
        data_dir.parent / "parity", "a directory `parity` beside SPECTF_DATA_DIR"
    )


@pytest.fixture(scope="session")
def faults_dir(data_dir):
    return require_directory(
        data_dir.parent / "faults", "a directory `faults` beside SPECTF_DATA_DIR"
    )


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A tiny GPT-2 with random weights, whose embeddings differ for different words."""
    return EncoderConfig(str(write_tiny_gpt2(tmp_path_factory.mktemp("gpt2"))))


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The directory of a tiny Chronos-2 with random weights."""
    return str(write_tiny_chronos(tmp_path_factory.mktemp("chronos")))


@pytest.fixture(scope="session")
def synthetic_dataset():
    """A synthetic weekly series of 500 steps, and notes that announce its level shifts."""
    return helpers.generate_dataset()


@pytest.fixture(scope="session")
def fitted_forecaster(synthetic_dataset, encoder):
    return Forecaster(helpers.HORIZON, encoder=encoder).fit(*synthetic_dataset)
