"""A failed write, an unwritable cache and an early Ctrl-C each give one line and no traceback."""

import sys

import numpy as np
import pytest

from spectf_jax import Forecaster, embed
from spectf_jax.errors import WriteError
from spectf_jax.tables.formats.writers import write_table
from tests import helpers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
SERIES = helpers.build_weekly_frame(np.array([1.0, 2, 3]))


@pytest.mark.parametrize("size_limit", [64, 400])  # Fails on the metadata, or on the arrays.
def test_failed_save_prints_one_line_and_keeps_the_previous_model(size_limit, tmp_path):
    SERIES.to_csv(tmp_path / "sales.csv", index=False)
    model = Forecaster(2).fit(SERIES)
    model.save(tmp_path / "model")
    previous_paths = set(tmp_path.rglob("*"))
    script = f"""
import resource
from spectf_jax import Forecaster
from spectf_jax.cli.main import main
save = Forecaster.save
def save_with_size_limit(model, path):
    resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit}, {size_limit}))
    save(model, path)
Forecaster.save = save_with_size_limit
main("forecast sales.csv --horizon 2 --backbone none --save model --quiet".split())
"""
    result = helpers.run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"error: Cannot write {tmp_path / 'model'} (File too large). Check")
    if size_limit == 64:  # Otherwise a pending write may recreate a directory.
        assert set(tmp_path.rglob("*")) == previous_paths
    assert Forecaster.load(tmp_path / "model").predict(SERIES).equals(model.predict())


def test_failed_write_names_the_output_and_not_the_temporary_file(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WriteError, match=r"Cannot write .*file/a/b\.csv \(Not a directory\)"):
        write_table(SERIES, tmp_path / "file/a/b.csv")


def test_unwritable_embedding_cache_warns_once(encoder, tmp_path, monkeypatch, caplog):
    expected = embed(["Prices rise"], encoder)
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPECTF_CACHE_DIR", str(tmp_path / "file/cache"))
    for _ in range(2):
        np.testing.assert_allclose(embed(["Prices rise"], encoder), expected, atol=1e-5)
    assert caplog.text.count("Set SPECTF_CACHE_DIR") == 1


@pytest.mark.parametrize("failure", ["open(root, 'w')", "setrlimit(RLIMIT_FSIZE, (0, 0))"])
def test_unwritable_compilation_cache_warns_once(failure, tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    script = f"""
from resource import RLIMIT_FSIZE, setrlimit
import os, jax, spectf_jax.files
root = os.environ["SPECTF_CACHE_DIR"]
{failure}
spectf_jax.files.enable_compilation_cache()
print(jax.jit(lambda x: 2 * x)(21), jax.jit(lambda x: x + 1)(6))
"""
    result = helpers.run_python("-c", script, SPECTF_CACHE_DIR=str(tmp_path / "cache"))
    assert result.stdout == "42 7\n"
    (line,) = result.stderr.splitlines()
    assert "Set SPECTF_CACHE_DIR" in line


@pytest.mark.parametrize("module", ["spectf_jax", "experiments.run"])
def test_ctrl_c_during_imports_prints_one_line(module):
    script = f"""
import runpy, signal, sys
def interrupt_import(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt_import)
runpy.run_module({module!r}, run_name="__main__")
"""
    result = helpers.run_python("-c", script)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")
