"""Local paths, cache directories and atomic file replacement."""

import contextlib
import logging
import os
import re
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs

from spectf_jax.errors import InputError, WriteError

_log = logging.getLogger(__name__)

# `Path` collapses a URL's two slashes to one. A one-letter scheme is a Windows drive.
_URL_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '([^']+)': (.*)"
_unwritable_caches: set[Path] = set()


def parse_local_path(path: str | os.PathLike[str]) -> Path:
    """Returns `path` with `~` expanded. Raises `InputError` for a URL such as `gs://bucket/x`."""
    if url := _URL_PATTERN.match(Path(path).as_posix()):
        raise InputError(
            f"{path} is a {url[0]}/ address, and only local paths can be used here. "
            "Mount the storage as a directory, or use a local path and copy the files."
        )
    return Path(path).expanduser()


def get_cache_directory(kind: str) -> Path:
    """Returns the cache directory for `kind`, such as `data`, `embeddings` or `compiled`."""
    root = os.environ.get("SPECTF_CACHE_DIR") or platformdirs.user_cache_dir("spectf_jax")
    return parse_local_path(root) / kind


def enable_compilation_cache() -> None:
    """Enables JAX's persistent compilation cache. For entry points only: it sets global options."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    directory = get_cache_directory("compiled")
    with tolerate_cache_errors():
        directory.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(directory))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _install_cache_warning_handler(directory)


@contextlib.contextmanager
def tolerate_cache_errors() -> Iterator[None]:
    """Suppresses an `OSError` from writing to the cache, and logs one warning for each cache."""
    try:
        yield
    except OSError as error:
        _warn_unwritable_cache(get_cache_directory(""), _describe_error(error.__cause__ or error))


def _warn_unwritable_cache(directory: Path, cause: str) -> None:
    if directory not in _unwritable_caches:
        _unwritable_caches.add(directory)
        _log.warning(
            "Cannot write to the cache %s (%s), so later runs will repeat this work. "
            "Set SPECTF_CACHE_DIR to a writable directory.",
            *(directory, cause),
        )


def _install_cache_warning_handler(directory: Path) -> None:
    """Deletes an entry in `directory` when JAX warns that it is unreadable, such as if truncated.

    JAX then recompiles and stores it. It never overwrites an existing entry. JAX's warnings about
    failed writes, one for each program, are replaced by a single warning.
    """
    show_warning = warnings.showwarning

    def handle_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if not (match := re.match(_CACHE_WARNING, str(message))):
            show_warning(message, *args, **kwargs)
        elif match[1] == "writing":
            _warn_unwritable_cache(directory.parent, match[3])
        else:
            with tolerate_cache_errors():
                for entry in directory.glob(f"{match[2]}-*"):
                    entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", _CACHE_WARNING)
    warnings.showwarning = handle_warning


@contextlib.contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path that is renamed to `path` if the block raises no exception."""
    path = parse_local_path(path)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextlib.contextmanager
def translate_write_errors(path: Path, error_type: type[Exception] = OSError) -> Iterator[None]:
    """Converts an `error_type` from writing `path` to a one-line `WriteError`."""
    try:
        yield
    except (InputError, WriteError):
        raise
    except error_type as error:
        raise WriteError(
            f"Cannot write {path} ({_describe_error(error)}). Check the free disk space and the "
            "permissions, or choose another path."
        ) from error


def _describe_error(error: BaseException) -> str:
    """Returns the operating system's description of `error`, or else its message's first line."""
    # TensorStore, which Orbax writes with, reports the errno only in a long ValueError message.
    if match := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(match[1]))
    return getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
