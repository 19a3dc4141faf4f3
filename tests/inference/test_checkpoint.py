import json
import subprocess
import sys

import numpy as np
import pytest

from spectf_jax import InputError, SpecTF
from spectf_jax.data.scaling import Scaling
from spectf_jax.inference import checkpoint
from spectf_jax.models.interface import FittedModel
from tests.helpers import ROOT


def build_model(value):
    params = {"layer": {"weight": np.full((2, 3), value * (1 + 2j), np.complex64)}}
    return FittedModel(SpecTF(4, dim=2), params, Scaling(np.array([1e12 + 0.5]), np.array([2.0])))


def load_model(directory):
    return checkpoint.load(directory, [SpecTF])[0]


@pytest.fixture
def directory(tmp_path):
    checkpoint.save(tmp_path / "model", build_model(1), {})
    return tmp_path / "model"


def edit_manifest(directory, change):
    manifest = json.loads((directory / "model.json").read_text())
    change(manifest)
    manifest["checksum"] = checkpoint.compute_checksum(manifest)
    (directory / "model.json").write_text(json.dumps(manifest))


def test_config_scaling_and_complex_weights_round_trip_exactly(directory):
    checkpoint.save(directory, build_model(3), {})
    fitted = load_model(directory)
    assert (fitted.model, fitted.scaling.center[0]) == (SpecTF(4, dim=2), 1e12 + 0.5)
    np.testing.assert_array_equal(fitted.params["layer"]["weight"], np.full((2, 3), 3 + 6j))
    assert len(list(directory.glob("[!.]*"))) == 2


def test_a_saved_model_does_not_contain_its_path(directory):
    contents = [file.read_bytes() for file in directory.rglob("*") if file.is_file()]
    assert contents and not any(bytes(directory) in content for content in contents)


def test_a_newer_format_is_refused(directory):
    edit_manifest(directory, lambda manifest: manifest.update(format_version=99))
    with pytest.raises(InputError, match="format version 99"):
        load_model(directory)


def test_an_array_of_the_wrong_shape_is_named(directory):
    edit_manifest(
        directory, lambda manifest: manifest["arrays"]["params:layer:weight"].__setitem__(0, [3, 2])
    )
    with pytest.raises(InputError, match="params:layer:weight"):
        load_model(directory)


@pytest.mark.parametrize(
    ("original", "damaged"),
    [
        ('"dim": 2', '"dim": 3'),
        ('"config"', '"confih"'),
        ('"checksum"', '"checksun"'),
        ('"format_version"', '"format_versiom"'),
        (f'"format_version": {checkpoint.FORMAT_VERSION}', '"format_version": 2'),
    ],
)
def test_a_damaged_manifest_is_refused_and_can_be_overwritten(directory, original, damaged):
    path = directory / "model.json"
    path.write_text(path.read_text().replace(original, damaged))
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        load_model(directory)
    checkpoint.save(directory, build_model(2), {})
    assert load_model(directory).model == SpecTF(4, dim=2)


def test_a_reformatted_manifest_loads(directory):
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True))
    assert load_model(directory).model == SpecTF(4, dim=2)


def test_truncated_weights_are_rejected(directory):
    for file in directory.glob("*/**/d/*"):
        file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(InputError, match="truncated"):
        load_model(directory)


def test_a_directory_with_other_files_is_not_modified(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="Nothing was saved"):
        checkpoint.save(tmp_path, build_model(1), {})
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_full_disk_leaves_the_previous_model_intact(directory, monkeypatch):
    def raise_disk_full(path, text, encoding):
        path.write_bytes(text[:20].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(directory), "write_text", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        checkpoint.save(directory, build_model(5), {})
    assert load_model(directory).params["layer"]["weight"][0, 0] == 1 + 2j


def test_a_reader_sees_a_consistent_model_under_two_concurrent_writers(directory):
    script = """
import sys
from tests.inference.test_checkpoint import checkpoint, build_model
print(flush=True), sys.stdin.read()
for _ in range(12):
    checkpoint.save(sys.argv[1], build_model(int(sys.argv[2])), int(sys.argv[2]))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    writers = [
        subprocess.Popen([sys.executable, "-c", script, directory, n], **pipes) for n in "23"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    while any(writer.poll() is None for writer in writers):
        fitted, metadata = checkpoint.load(directory, [SpecTF])
        assert fitted.params["layer"]["weight"][0, 0].real == (metadata or 1)
    assert [writer.returncode for writer in writers] == [0, 0]
    assert load_model(directory).params["layer"]["weight"][0, 0].real in (2, 3)
    assert len(list(directory.glob("[!.]*"))) == 2
