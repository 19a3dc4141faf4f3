import pytest

from spectf_jax import InputError
from spectf_jax.cli.main import main
from spectf_jax.files import parse_local_path
from spectf_jax.report import write_report
from tests import helpers


@pytest.mark.parametrize("flag", ["--output=s3://b/f.csv", "--save=gs://b/m", "--report=gs://b/r"])
def test_command_rejects_bucket_url_before_reading(flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="only local paths"):
        main(["forecast", "absent.csv", "--horizon=2", flag])
    assert not list(tmp_path.iterdir())


def test_bucket_url_creates_no_local_directory(fitted_forecaster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for operation in (
        fitted_forecaster.save,
        fitted_forecaster.load,
        lambda path: write_report(fitted_forecaster, path),
    ):
        with pytest.raises(InputError, match="is a gs:// address"):
            operation("gs://bucket/model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["C:/models", "runs/12:30/a", "at 12:30.csv"])
def test_path_with_colon_is_not_a_url(path):
    assert parse_local_path(path).as_posix() == path


def test_truncated_compilation_cache_entry_is_replaced(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    script = """
import jax, spectf_jax.files
spectf_jax.files.enable_compilation_cache()
def double(x):
    return 2 * x
print(jax.jit(double)(21))
"""
    helpers.run_python("-c", script, SPECTF_CACHE_DIR=str(tmp_path))
    (entry,) = tmp_path.glob("compiled/jit_double-*")
    entry.write_bytes(entry.read_bytes()[:50])
    result = helpers.run_python("-c", script, SPECTF_CACHE_DIR=str(tmp_path))
    assert (result.stdout, result.stderr) == ("42\n", "")
    assert entry.stat().st_size > 50
