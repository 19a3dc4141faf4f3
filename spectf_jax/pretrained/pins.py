"""Identifies the default models by the SHA-256 checksums of their files, under any Hub commit."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from spectf_jax.files import get_cache_directory, replace_atomically, tolerate_cache_errors

SHA256_PATTERN = re.compile(r"[0-9a-f]{64}")
_MAX_REHASHED_BYTES = 4 * 1024**2


class Pin(NamedTuple):
    """One version of a model.

    Attributes:
        revision: The version's label in saved models and embedding caches. It is a commit at
            which the files were seen, but need not exist on the Hub or in the local cache.
        checksums: The SHA-256 of each file that is read, by file name.
    """

    revision: str
    checksums: dict[str, str]


PINS = {
    "amazon/chronos-2": Pin(
        "915ec4364a8c2ad819c5cbfaf17fb092943969b0",
        {
            "config.json": "ef1143bfdc9c0376d9a056eefca46cb4b1ec3d0ffacd541ff56feb40fb708031",
            "model.safetensors": "ddcda3c7508bf2528087723e98a20707cc04b7f370ae275a9fd88078ddba4f42",
        },
    ),
    "openai-community/gpt2": Pin(
        "607a30d783dfa663caf39e06633721c8d4cfcd7e",
        {
            "config.json": "0daed7749b4f02b8f76240d5444551d7b08712dab4d0adb8239c56ba823bb7b4",
            "model.safetensors": "248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707",
            "tokenizer.json": "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6",
        },
    ),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": Pin(
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        {
            "config.json": "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
            "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
            "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        },
    ),
}


def get_pin(name: str, revision: str | None) -> Pin | None:
    """Returns the pin of the model `name`, or None if it has none or `revision` is another one."""
    pin = PINS.get(name)
    return pin if pin and revision in (None, pin.revision) else None


def get_snapshots_directory(hub_cache: Path, name: str) -> Path:
    """Returns the directory in `hub_cache` that has a subdirectory for each commit of `name`."""
    return hub_cache / f"models--{name.replace('/', '--')}" / "snapshots"


def get_checksum(path: Path) -> str:
    """Returns the SHA-256 of the file at `path` in the Hub cache, hashing a large file only once.

    The cache links each LFS file to a blob that is named by its SHA-256. Where it holds copies
    instead, as on Windows, the checksum is stored by the file's path, size and modification time.
    """
    if path.is_symlink() and SHA256_PATTERN.fullmatch(blob_name := path.readlink().name):
        return blob_name
    status = path.stat()
    if status.st_size <= _MAX_REHASHED_BYTES:
        return _hash_file(path)
    key = hashlib.sha256(repr((path, status.st_size, status.st_mtime_ns)).encode()).hexdigest()
    entry = get_cache_directory("checksums") / key
    if entry.is_file():
        return entry.read_text("utf-8")
    checksum = _hash_file(path)
    with tolerate_cache_errors(), replace_atomically(entry) as temporary_path:
        temporary_path.write_text(checksum, "utf-8")
    return checksum


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
