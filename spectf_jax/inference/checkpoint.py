"""Saves and loads fitted models, with no pickle.

A model's directory holds `model.json` and the Orbax directory of arrays that it names. Saving
writes new arrays, replaces the JSON file atomically and then removes the old arrays, so the
directory is always consistent. Writers hold a lock. Readers need none, and no write permission.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from flax import traverse_util

from spectf_jax.data.scaling import Scaling
from spectf_jax.data.step_text import Projection
from spectf_jax.errors import InputError
from spectf_jax.files import parse_local_path, replace_atomically, translate_write_errors
from spectf_jax.inference.migration import migrate_model
from spectf_jax.models.ensemble.component import Component
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.interface import FittedModel, Model

FORMAT_VERSION = 4
_FORMAT = "spectf_jax"
_MANIFEST = "model.json"
_ARRAYS_PREFIX = "spectf-arrays-"
_LOCK = ".lock"
_COMPONENT_FIELDS = ("members", "effects")


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Returns `path` if it is new, empty or a saved model, and else raises `InputError`."""
    directory = parse_local_path(path).absolute()
    if not directory.exists():
        return directory
    if directory.is_dir() and all(
        p.name.startswith((_ARRAYS_PREFIX, ".")) for p in directory.iterdir()
    ):
        return directory
    try:
        _parse_manifest(directory)
    except InputError as error:
        raise InputError(f"{error} Nothing was saved; choose a new directory.") from error
    return directory


def save(path: str | os.PathLike[str], fitted: FittedModel, metadata: dict[str, Any]) -> None:
    """Saves `fitted` in the directory `path`, with `metadata` as JSON."""
    directory = check_destination(path)
    tree = {"params": fitted.params, "scaling": fitted.scaling._asdict()}
    tree["host_state"] = dict(fitted.host_state)
    if fitted.projection:
        tree["projection"] = fitted.projection._asdict()
    arrays = traverse_util.flatten_dict(jax.device_get(tree), sep=":")
    name = f"{_ARRAYS_PREFIX}{uuid.uuid4().hex}"
    manifest = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "model": type(fitted.model).__name__,
        "config": get_model_config(fitted.model),
        "about": metadata,
        "folder": name,
        "arrays": {key: _describe_array(array) for key, array in arrays.items()},
    }
    manifest["checksum"] = compute_checksum(manifest)
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    with translate_write_errors(directory, Exception), filelock.FileLock(directory / _LOCK):
        try:
            _create_checkpointer().save(
                directory / name, {key: x for key, x in arrays.items() if x.size}
            )
            # Orbax writes the directory's absolute path there, which a copy would disclose.
            (directory / name / "commit_success.txt").write_bytes(b"")
            with replace_atomically(directory / _MANIFEST) as temporary_path:
                temporary_path.write_text(json.dumps(manifest, indent=1), "utf-8")
        except Exception:
            for partial_directory in directory.glob(f"{name}*"):
                shutil.rmtree(partial_directory, ignore_errors=True)
            raise
        for old_directory in directory.glob(f"{_ARRAYS_PREFIX}*"):
            if old_directory.name != name:
                shutil.rmtree(old_directory)


def load(
    path: str | os.PathLike[str], classes: Iterable[type[Model]], components: Iterable[Any] = ()
) -> tuple[FittedModel, Any]:
    """Returns the model in `path`, which must be of one of `classes`, and its metadata.

    `components` must include the user's own base models and transforms that it was fitted with.
    """
    directory = parse_local_path(path).absolute()
    manifest, arrays = _read_checkpoint(directory)
    model_class = next((c for c in classes if c.__name__ == manifest["model"]), None)
    if model_class is None:
        raise InputError(f"{directory} holds a {manifest['model']}, which cannot be loaded here.")
    tree = traverse_util.unflatten_dict(arrays, sep=":")
    migrate_model(manifest, tree)
    config = restore_tuples(manifest["config"])
    config = decode_components(config, components)
    projection = Projection(**tree["projection"]) if "projection" in tree else None
    state = (
        tree.get("params", {}),
        Scaling(**tree["scaling"]),
        projection,
        tree.get("host_state", {}),
    )
    return FittedModel(model_class(**config), *state), manifest["about"]


def compute_checksum(manifest: dict[str, Any]) -> str:
    """Returns the SHA-256 of all entries but `checksum`, whatever their order and indentation."""
    entries = json.loads(json.dumps({k: v for k, v in manifest.items() if k != "checksum"}))
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()


@contextlib.contextmanager
def report_damaged_manifest(path: str | os.PathLike[str]) -> Iterator[None]:
    """Raises `InputError` for a missing or invalid entry. Formats 1 to 3 have no checksum."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{Path(path, _MANIFEST)} is damaged: {error!r}. Restore it from a copy, or fit again."
        ) from error


def get_model_config(model: Model) -> dict[str, Any]:
    """Returns the fields that rebuild `model`, as JSON values."""
    names = [
        field.name for field in dataclasses.fields(model) if field.name not in ("parent", "name")
    ]
    fields = encode_components({name: getattr(model, name) for name in names})
    return {
        k: dataclasses.asdict(x) if isinstance(x, EnsembleConfig) else x for k, x in fields.items()
    }


def encode_components(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns `fields` with a marker for each object in `members` and `effects`."""
    return fields | {
        name: tuple({"custom": x.name} if isinstance(x, Component) else x for x in fields[name])
        for name in _COMPONENT_FIELDS
        if fields.get(name)
    }


def decode_components(fields: dict[str, Any], components: Iterable[Any]) -> dict[str, Any]:
    """Inverts `encode_components` with the objects in `components`, which it finds by name."""
    objects = {x.name: x for x in components if isinstance(x, Component)}

    def decode_item(item: Any, field: str) -> Any:
        if isinstance(item, dict) and item["custom"] not in objects:
            raise InputError(
                f"The model was fitted with your own {item['custom']}, and a saved model holds no "
                f"code. Pass that object to load, in `{field}`."
            )
        return objects[item["custom"]] if isinstance(item, dict) else item

    names = [name for name in _COMPONENT_FIELDS if fields.get(name)]
    return fields | {name: tuple(decode_item(x, name) for x in fields[name]) for name in names}


def restore_tuples(value: Any) -> Any:
    """Returns `value` with tuples in place of the lists that JSON made, at any depth."""
    if isinstance(value, dict):
        return {name: restore_tuples(item) for name, item in value.items()}
    return tuple(map(restore_tuples, value)) if isinstance(value, list) else value


def _read_checkpoint(directory: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns a manifest and its arrays, retrying if a writer replaces them meanwhile."""
    while True:
        manifest = _read_verified_manifest(directory)
        try:
            return manifest, _read_arrays(directory, manifest)
        except InputError:
            if _read_verified_manifest(directory)["folder"] == manifest["folder"]:
                raise


def _read_arrays(directory: Path, manifest: dict[str, Any]) -> dict[str, np.ndarray]:
    try:
        stored = _create_checkpointer().restore(directory / Path(manifest["folder"]).name)
    except Exception as error:  # Orbax raises many types, including `Exception` itself.
        raise InputError(
            f"The weights that {directory / _MANIFEST} names are missing or truncated."
        ) from error
    arrays = {}
    for key, (shape, dtype, checksum) in manifest["arrays"].items():
        arrays[key] = stored.get(key, np.zeros(0)) if all(shape) else np.zeros(shape, dtype)
        if _describe_array(arrays[key]) != [shape, dtype, checksum]:
            raise InputError(
                f"The array {key} in {directory} is damaged, or its entry in {_MANIFEST} is."
            )
    return arrays


def _parse_manifest(directory: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((directory / _MANIFEST).read_bytes())
    except (OSError, ValueError):
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise InputError(f"{directory} is not a saved model: it has no valid {_MANIFEST}.")
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{directory / _MANIFEST} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade spectf_jax."
        )
    return manifest


def _read_verified_manifest(directory: Path) -> dict[str, Any]:
    manifest = _parse_manifest(directory)
    has_checksum = "checksum" in manifest or manifest.get("format_version") not in (1, 2, 3)
    if has_checksum and manifest.get("checksum") != compute_checksum(manifest):
        raise InputError(
            f"{directory / _MANIFEST} is damaged or was edited: its checksum does not match. "
            "Restore it from a copy, or fit again."
        )
    return manifest


def _describe_array(array: np.ndarray) -> list[Any]:
    return [list(array.shape), str(array.dtype), zlib.crc32(array.tobytes())]


def _create_checkpointer() -> Any:
    import orbax.checkpoint as orbax  # Slow to import, and most forecasts save nothing.

    # The arrays are on the host, so this process saves them without waiting for any other.
    process_index = jax.process_index()
    options = orbax.options.MultiprocessingOptions(
        primary_host=process_index, active_processes={process_index}
    )
    handler = orbax.PyTreeCheckpointHandler(multiprocessing_options=options)
    return orbax.Checkpointer(handler, multiprocessing_options=options)
