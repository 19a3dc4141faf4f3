"""The models that a config can name, and their settings."""

import dataclasses
import importlib
import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from experiments import baselines
from spectf_jax.errors import InputError
from spectf_jax.inference.checkpoint import decode_components, get_model_config
from spectf_jax.models import catalog
from spectf_jax.models.interface import Model
from spectf_jax.training.loop import TrainConfig

# Each defines a subclass of `Model` as `MODEL`, and may define `SETTINGS`.
_MODULES: dict[str, ModuleType] = {
    module.name: importlib.import_module(f"{baselines.__name__}.{module.name}")
    for module in pkgutil.iter_modules(baselines.__path__)
    if module.name != "transformer"  # It has only layers.
}
MODELS: dict[str, type[Model]] = catalog.MODELS | {
    name: module.MODEL for name, module in _MODULES.items()
}
_BUILT_IN_NAMES = tuple(MODELS)
_TRAINING_FIELDS = [
    field.name
    for field in dataclasses.fields(TrainConfig)
    if field.name not in ("devices", "hosts")
]


def register_model(name: str) -> None:
    """Imports the module `name` and adds its `MODEL` to `MODELS`, unless `name` is there."""
    if name in MODELS:
        return
    unknown_model = InputError(
        f"There is no model {name!r}. Name an importable module, or one of "
        f"{', '.join(_BUILT_IN_NAMES)}."
    )
    if not all(identifier.isidentifier() for identifier in name.split(".")):
        raise unknown_model
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise unknown_model from error
        raise  # An import inside the module failed, and the traceback locates it.
    model_class = getattr(module, "MODEL", None)
    if not (isinstance(model_class, type) and issubclass(model_class, Model)):
        raise InputError(f"The module {name} must set MODEL to a subclass of Model.")
    try:
        json.dumps(get_model_config(model_class(horizon=1)))
    except TypeError as error:
        raise InputError(
            f"Each field of {name}.MODEL needs a default that JSON can store: {error}."
        ) from error
    _MODULES[name], MODELS[name] = module, model_class


def list_source_files(name: str) -> list[Path]:
    """Returns the Python files of the top-level package of a user's model, or none if built in."""
    if name in _BUILT_IN_NAMES:
        return []
    root = importlib.import_module(name.partition(".")[0])
    if not hasattr(root, "__path__"):
        return [Path(str(root.__file__))]
    return [file for path in root.__path__ for file in sorted(Path(path).rglob("*.py"))]


def list_components(name: str) -> tuple[Any, ...]:
    """Returns the default base models and transforms of the model `name`, if it is an ensemble."""
    return (*getattr(MODELS[name], "members", ()), *getattr(MODELS[name], "effects", ()))


def get_default_settings(name: str) -> dict[str, Any]:
    """Returns the fields and the training settings of the model `name`, in one mapping."""
    fields = get_model_config(MODELS[name](horizon=1))
    del fields["horizon"]
    training = {key: getattr(MODELS[name].training, key) for key in _TRAINING_FIELDS}
    return fields | training | getattr(_MODULES.get(name), "SETTINGS", {})


def build_model(name: str, horizon: int, settings: Mapping[str, Any]) -> tuple[Model, TrainConfig]:
    """Returns the model `name` and its training config, from the keys of `get_default_settings`."""
    fields = {key: value for key, value in settings.items() if key not in _TRAINING_FIELDS}
    fields = decode_components(fields, list_components(name))
    training = TrainConfig(**{key: settings[key] for key in _TRAINING_FIELDS})
    return MODELS[name](horizon=horizon, **fields), training
