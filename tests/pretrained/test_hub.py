"""Models in directories, and on a mock of the Hugging Face Hub on loopback."""

import hashlib
import http.server
import json
import shutil
import threading
import time
from pathlib import Path

import huggingface_hub.constants
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

from spectf_jax import EncoderConfig, InputError, embed
from spectf_jax.cli.main import main
from spectf_jax.pretrained import pins
from spectf_jax.pretrained.hub import ModelSource
from tests import helpers

TEXTS = ["The cafe repainted its sign.", "Prices rise"]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 548105171\n"


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one directory as `someone/tiny`, with the headers by which the Hub explains errors."""

    def do_HEAD(self):
        self.server.request_count += 1
        _, _, model, _, revision, name = self.path.split("/")
        directory = self.server.old_commits.get(revision, self.server.directory)
        file, body = directory / name, b""
        if model != "tiny":
            status, error = (403, "GatedRepo") if model == "gated" else (404, "RepoNotFound")
        elif revision not in ("main", "a" * 40, *self.server.old_commits):
            status, error = 404, "RevisionNotFound"
        elif not file.exists():
            status, error = 404, "EntryNotFound"
        else:
            status, error, body = 200, "", file.read_bytes()
        self.send_response(status)
        self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", revision if len(revision) == 40 else "a" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return b"" if name == self.server.interrupted_file else body

    def do_GET(self):
        if self.path == "/api/models/someone/tiny/commits/main":
            fields = {"authors": [], "date": "2025-01-01T00:00:00.000Z", "title": "", "message": ""}
            commits = [fields | {"id": commit} for commit in ("a" * 40, *self.server.old_commits)]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(commits).encode())
        else:
            self.server.downloads.append(self.path)
            self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def directory(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECTF_CACHE_DIR", str(tmp_path / "cache"))
    return Path(shutil.copytree(encoder.name, tmp_path / "model"))


@pytest.fixture
def hub(directory, tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.directory, server.interrupted_file, server.request_count = directory, None, 0
        server.old_commits, server.downloads = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda _: None)  # The client pauses between retries.
        yield server
        server.shutdown()


def embed_texts(name):
    return embed(TEXTS, EncoderConfig(str(name)))


def shard_weights(directory):
    weights = safetensors.numpy.load_file(directory / "model.safetensors")
    (directory / "model.safetensors").unlink()
    weight_map = {key: f"model-{n % 2}.safetensors" for n, key in enumerate(weights)}
    for name in set(weight_map.values()):
        shard = {key: weights[key] for key in weights if weight_map[key] == name}
        safetensors.numpy.save_file(shard, directory / name)
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def test_shards_are_downloaded_once_and_need_no_tokenizer_config(hub, directory, encoder):
    shard_weights(directory)
    assert not (directory / "tokenizer_config.json").exists()
    np.testing.assert_array_equal(embed_texts("someone/tiny"), embed_texts(encoder.name))
    hub.request_count = 0
    assert embed(["A new note"], EncoderConfig("someone/tiny")).any()
    assert hub.request_count == 0


def test_a_missing_shard_is_named(hub, directory):
    shard_weights(directory)
    (directory / "model-1.safetensors").unlink()
    for name in (directory, "someone/tiny"):
        with pytest.raises(InputError, match=r"lacks model-1\.safetensors"):
            embed_texts(name)


def test_a_tokenizer_is_built_from_its_vocabulary(hub, directory, encoder):
    tokenizers.Tokenizer.from_file(str(directory / "tokenizer.json")).model.save(str(directory))
    (directory / "tokenizer.json").unlink()
    np.testing.assert_array_equal(embed_texts("someone/tiny"), embed_texts(encoder.name))


@pytest.mark.parametrize(
    ("file", "message"),
    [("tokenizer.json", "has no tokenizer"), ("model.safetensors", "has no model.safetensors")],
)
def test_a_model_without_a_needed_file_is_rejected(hub, directory, file, message):
    (directory / file).unlink()
    for name in (directory, "someone/tiny"):
        with pytest.raises(InputError, match=message):
            embed_texts(name)


@pytest.mark.parametrize(
    ("name", "revision", "message"),
    [
        ("someone/gated", None, "is gated"),
        ("someone/tny", None, "Check the spelling"),
        ("someone/tiny", "v9", "no revision 'v9'"),
    ],
)
def test_hub_error_names_its_cause(hub, name, revision, message):
    with pytest.raises(InputError, match=message):
        ModelSource.from_name(name, revision)


def test_interrupted_download_raises_and_retry_succeeds(hub, encoder):
    hub.interrupted_file = "model.safetensors"
    with pytest.raises(InputError, match=r"download of its model\.safetensors .* the connection"):
        embed_texts("someone/tiny")
    hub.interrupted_file = None
    np.testing.assert_array_equal(embed_texts("someone/tiny"), embed_texts(encoder.name))


@pytest.mark.parametrize("interrupted_file", ["config.json", "model.safetensors"])
def test_a_backbone_that_fails_to_download_names_the_option_and_saves_nothing(
    hub, backbone, tmp_path, interrupted_file
):
    hub.directory, hub.interrupted_file = Path(backbone), interrupted_file
    helpers.build_weekly_frame(np.arange(30.0)).to_csv(tmp_path / "in.csv", index=False)
    arguments = ["forecast", str(tmp_path / "in.csv"), "--horizon=2", "--backbone=someone/tiny"]
    with pytest.raises(SystemExit) as exit_info:
        main([*arguments, f"--output={tmp_path}/out.csv", f"--save={tmp_path}/saved"])
    message = exit_info.value.code
    assert f"download of its {interrupted_file}" in message
    assert "--backbone (backbone= in Python) to none" in message
    assert not [*tmp_path.glob("out*"), *tmp_path.glob("saved*")]


@pytest.fixture
def pin(directory, monkeypatch):
    """Pins `someone/tiny` to the files in `directory`, under a commit that exists nowhere."""
    names = ("config.json", "model.safetensors", "tokenizer.json")
    checksums = {
        name: hashlib.sha256((directory / name).read_bytes()).hexdigest() for name in names
    }
    monkeypatch.setitem(pins.PINS, "someone/tiny", pins.Pin("f" * 40, checksums))
    return pins.PINS["someone/tiny"]


def test_pinned_model_downloads_under_another_commit_and_is_not_rehashed(
    hub, pin, encoder, monkeypatch
):
    monkeypatch.delattr(pins, "_hash_file")
    config = EncoderConfig("someone/tiny").pin_revision()
    assert config.revision == pin.revision
    np.testing.assert_array_equal(embed(TEXTS, config), embed_texts(encoder.name))
    hub.request_count = 0
    assert embed(["A new note"], config).any()
    assert hub.request_count == 0


def test_pinned_weights_come_from_history_if_main_changed(hub, pin, directory, encoder):
    (directory / "model.safetensors").write_bytes(b"retrained")
    with pytest.raises(InputError, match=f"No commit .* {pin.checksums['model.safetensors']}"):
        embed_texts("someone/tiny")
    hub.old_commits["b" * 40] = Path(encoder.name)
    np.testing.assert_array_equal(embed_texts("someone/tiny"), embed_texts(encoder.name))
    weight_downloads = [path for path in hub.downloads if path.endswith(".safetensors")]
    assert weight_downloads == [f"/someone/tiny/resolve/{'b' * 40}/model.safetensors"]


def test_offline_cache_of_copies_is_matched_by_checksum(hub, pin, directory, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(pins, "_MAX_REHASHED_BYTES", 0)
    snapshots = tmp_path / "hub/models--someone--tiny/snapshots"
    shutil.copytree(directory, snapshots / pin.revision)
    (snapshots / pin.revision / "model.safetensors").write_bytes(b"retrained")
    source = ModelSource.from_name("someone/tiny", pin.revision)
    with pytest.raises(InputError, match=r"download of its model\.safetensors"):
        source.fetch_file("model.safetensors")
    shutil.copytree(directory, snapshots / ("c" * 40))
    expected = snapshots / ("c" * 40) / "model.safetensors"
    assert source.fetch_file("model.safetensors") == expected
    monkeypatch.delattr(pins, "_hash_file")
    assert source.fetch_file("model.safetensors") == expected
    assert hub.request_count == 0


def test_explicit_revision_overrides_the_pin(hub, pin, directory):
    (directory / "config.json").write_text('{"model_type": "newer"}')
    source = ModelSource.from_name("someone/tiny", "main")
    assert (source.revision, source.read_config()) == ("a" * 40, {"model_type": "newer"})


def test_third_party_readme_lists_every_pin():
    readme = (helpers.ROOT / "third_party/README.md").read_text("utf-8")
    for pin in pins.PINS.values():
        assert pin.revision in readme
        assert pin.checksums["model.safetensors"] in readme


def test_unwritable_hub_cache_names_the_variable(hub, directory, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(directory / "config.json"))
    with pytest.raises(InputError, match="Set HF_HUB_CACHE"):
        ModelSource.from_name("someone/tiny")


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "config.json"])
def test_truncated_file_and_git_lfs_pointer_raise_distinct_errors(directory, file):
    (directory / file).write_bytes((directory / file).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{file} is truncated"):
        embed_texts(directory)
    (directory / file).write_text(POINTER)
    with pytest.raises(InputError, match=f"{file} is a Git LFS pointer"):
        embed_texts(directory)


@pytest.mark.parametrize("name", ["model.safetensors", "renamed.safetensors"])
def test_a_macos_companion_file_is_ignored(directory, encoder, name):
    (directory / "model.safetensors").rename(directory / name)
    (directory / f"._{name}").write_bytes(b"\0\5\x16\7Mac OS X")
    np.testing.assert_array_equal(embed_texts(directory), embed_texts(encoder.name))


def test_bfloat16_weights_are_read_as_float32(directory):
    weights = {"bias": np.array([1.5, -2], jnp.bfloat16)}
    safetensors.numpy.save_file(weights, directory / "model.safetensors")
    bias = ModelSource.from_name(str(directory)).open_tensors()("bias")
    assert (bias.dtype, bias.tolist()) == (np.float32, [1.5, -2])


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        ("gpt2", "scale_attn_weights", False),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "activation_function", "relu"),
        ("bert", "is_decoder", True),
        ("bert", "position_embedding_type", "relative_key"),
    ],
)
def test_a_setting_that_would_be_ignored_is_rejected(directory, kind, setting, value):
    (directory / "config.json").write_text(json.dumps({"model_type": kind, setting: value}))
    with pytest.raises(InputError, match=f"has {setting} = {value!r}"):
        embed_texts(directory)
