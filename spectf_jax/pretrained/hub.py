"""Locates and reads a pretrained model's files, on the Hugging Face Hub or in a directory."""

import contextlib
import dataclasses
import errno
import functools
import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from spectf_jax.errors import InputError
from spectf_jax.pretrained import pins

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_LFS_POINTER = b"version https://git-lfs"
_WRITE_ERRNOS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.ENOTDIR)


@dataclasses.dataclass(frozen=True)
class ModelSource:
    """One version of a pretrained model. Files that are cached are used without the network.

    Attributes:
        name: A Hub name or a directory.
        directory: The local directory that its files are in or are downloaded to.
        revision: The Hub commit, the label of a default model's pin, or a digest of a local
            directory's file sizes and mtimes.
    """

    name: str
    directory: Path
    revision: str

    @classmethod
    def from_name(cls, name: str, revision: str | None = None) -> "ModelSource":
        """Returns the source for `name` at `revision`. Downloads at most `config.json`."""
        directory = Path(name).expanduser()
        if not directory.is_dir():
            if pin := pins.get_pin(name, revision):
                return cls(name, _fetch_pinned_file(name, _CONFIG, pin).parent, pin.revision)
            config = _fetch_hub_file(name, (_CONFIG,), revision)
            if config is None:
                raise InputError(f"The model {name} has no {_CONFIG}.")
            return cls(name, config.parent, config.parent.name)
        if not (directory / _CONFIG).is_file():
            raise InputError(f"The model directory {directory} has no {_CONFIG}.")
        directory = directory.resolve()
        stats = [
            (p.name, p.stat().st_size, p.stat().st_mtime_ns)
            for p in _list_visible_files(directory, "*")
        ]
        return cls(str(directory), directory, hashlib.sha256(repr(stats).encode()).hexdigest())

    def fetch_file(self, *names: str) -> Path | None:
        """Returns the path of one of `names`, downloaded if not cached, or None if none exists."""
        if self.name != str(self.directory):
            pin = pins.get_pin(self.name, self.revision)
            if pin and (pinned_names := [name for name in names if name in pin.checksums]):
                return _fetch_pinned_file(self.name, pinned_names[0], pin)
            return _fetch_hub_file(self.name, names, self.directory.name)
        return next(
            (self.directory / name for name in names if (self.directory / name).is_file()), None
        )

    def read_config(self) -> dict[str, Any]:
        """Returns the contents of `config.json`."""
        return _read_json(self.directory / _CONFIG)

    def open_tensors(self, rename: Callable[[str], str] = str) -> Callable[[str], np.ndarray]:
        """Fetches the weights, and returns a function that reads a tensor by name as float32.

        Args:
            rename: Maps a key in the checkpoint to the name that the returned function accepts.
        """
        tensor_locations: dict[str, tuple[Path, str]] = {}
        for path in self._fetch_weight_files():
            with translate_parse_errors(path), safetensors.safe_open(path, "numpy") as tensors:
                tensor_locations |= {rename(key): (path, key) for key in list(tensors.keys())}

        def read_tensor(name: str) -> np.ndarray:
            if name not in tensor_locations:
                raise InputError(f"The model {self.name} lacks the weight {name}.")
            path, key = tensor_locations[name]
            # Opened for each tensor, so that mapped pages do not count twice towards peak memory.
            with safetensors.safe_open(path, "numpy") as tensors:
                return tensors.get_tensor(key).astype(np.float32, copy=False)

        return read_tensor

    def _fetch_weight_files(self) -> list[Path]:
        weights_path = self.fetch_file(_WEIGHTS, _SHARD_INDEX)
        if weights_path is None:
            if other_paths := _list_visible_files(self.directory, "*.safetensors"):
                return other_paths
            raise InputError(
                f"The model {self.name} has no {_WEIGHTS}. Weights in other formats are not read."
            )
        if weights_path.name == _WEIGHTS:
            return [weights_path]
        with translate_parse_errors(weights_path):
            shards = sorted(set(_read_json(weights_path)["weight_map"].values()))
        for shard in shards:
            if self.fetch_file(shard) is None:
                raise InputError(f"The model {self.name} lacks {shard}, a shard of its weights.")
        return [self.directory / shard for shard in shards]


@contextlib.contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    """Converts an exception from parsing `path` to an `InputError` that names the cause."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:  # The tokenizers library raises a plain Exception.
        with path.open("rb") as file:
            is_pointer = file.read(len(_LFS_POINTER)) == _LFS_POINTER
        if is_pointer:
            raise InputError(
                f"{path} is a Git LFS pointer, not the model's file. "
                "Run `git lfs pull` in its directory, or name the model by its Hub name."
            ) from error
        raise InputError(
            f"The model's file {path} is truncated or corrupt ({error}). "
            f"Delete {path.resolve()} and download it again."
        ) from error


def _read_json(path: Path) -> dict[str, Any]:
    with translate_parse_errors(path):
        return dict(json.loads(path.read_bytes()))


def _list_visible_files(directory: Path, pattern: str) -> list[Path]:
    """Returns the matches of `pattern` in `directory`, except dotfiles such as macOS's `._*`."""
    return sorted(path for path in directory.glob(pattern) if not path.name.startswith("."))


def _fetch_hub_file(name: str, files: tuple[str, ...], revision: str | None) -> Path | None:
    """Returns the first of `files` in the cache, else the first on the Hub, else None."""
    import huggingface_hub

    look_up_cache = functools.partial(
        huggingface_hub.try_to_load_from_cache, name, revision=revision
    )
    try:
        for file in files:
            if isinstance(path := look_up_cache(file), str):
                return Path(path)
        for file in files:
            if look_up_cache(file) is None:  # The cache also records that a commit lacks a file.
                with contextlib.suppress(huggingface_hub.errors.RemoteEntryNotFoundError):
                    return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The HTTP client's errors share no base with the Hub's.
        raise InputError(_describe_download_error(name, file, revision, error)) from error
    return None


def _fetch_pinned_file(name: str, file: str, pin: pins.Pin) -> Path:
    """Returns a `file` with the checksum in `pin`, from any commit in the cache or on the Hub."""
    import huggingface_hub
    from huggingface_hub import constants, errors

    checksum = pin.checksums[file]
    snapshots = pins.get_snapshots_directory(Path(constants.HF_HUB_CACHE), name)
    for path in sorted(snapshots.glob(f"*/{file}")):
        if path.is_file() and pins.get_checksum(path) == checksum:
            return path
    try:
        for revision in _iterate_revisions(name):
            with contextlib.suppress(errors.RemoteEntryNotFoundError):
                # An LFS file's ETag is its SHA-256, so other weights are never downloaded.
                url = huggingface_hub.hf_hub_url(name, file, revision=revision)
                etag = huggingface_hub.get_hf_file_metadata(url).etag or ""
                if etag == checksum or not pins.SHA256_PATTERN.fullmatch(etag):
                    path = Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
                    if pins.get_checksum(path) == checksum:
                        return path
    except Exception as error:  # The HTTP client's errors share no base with the Hub's.
        raise InputError(_describe_download_error(name, file, None, error)) from error
    raise InputError(
        f"No commit of {name!r} on the Hugging Face Hub or in {snapshots} has a {file} with the "
        f"SHA-256 {checksum}. Delete that cache if it is corrupt, or name a directory that holds "
        "the model."
    )


def _iterate_revisions(name: str) -> Iterator[str]:
    """Yields `main`, and then requests and yields the commits of `name`, newest first."""
    import huggingface_hub

    yield "main"
    for commit in huggingface_hub.HfApi().list_repo_commits(name):
        yield commit.commit_id


def _describe_download_error(name: str, file: str, revision: str | None, error: Exception) -> str:
    from huggingface_hub import constants, errors

    if isinstance(error, OSError) and error.errno in _WRITE_ERRNOS:
        return (
            f"The model {name!r} cannot be downloaded to {constants.HF_HUB_CACHE} "
            f"({error.strerror}). Set HF_HUB_CACHE to a writable directory with free space."
        )
    if isinstance(error, errors.GatedRepoError):
        return (
            f"The model {name!r} is gated. Accept its terms on the Hugging Face Hub, then log in "
            "with `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"The model {name!r} is not a directory, and the Hugging Face Hub has no model of that "
            "name. Check the spelling; a private model needs `hf auth login` or HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The model {name!r} has no revision {revision!r} on the Hugging Face Hub."
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
    detail = str(cause or error).strip().partition("\n")[0]
    return (
        f"The model {name!r} is not a directory, and the download of its {file} from the Hugging "
        f"Face Hub failed ({detail}). Check the connection and try again, or name a directory "
        "that holds the model."
    )
