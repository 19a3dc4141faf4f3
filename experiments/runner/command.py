"""The `--config` flag and the error handling of the experiment commands."""

import gc
import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from absl import app, flags
from ml_collections import config_flags

from experiments.runner import registry
from spectf_jax.errors import exit_on_error
from spectf_jax.files import enable_compilation_cache


def define_config_flag() -> flags.FlagHolder:
    """Defines `--config` and its `--config.name=value` overrides."""
    config = config_flags.DEFINE_config_file("config", help_string="Path of a config file.")
    flags.mark_flag_as_required("config")
    return config


def run_main(main: Callable[..., object]) -> None:
    """Parses the flags and calls `main` with the positional arguments."""

    def call_main(arguments: list[str]) -> None:
        try:
            inspect.signature(main).bind(*arguments[1:])
        except TypeError:
            sys.exit(f"error: unexpected argument {arguments[-1]!r}.")
        logging.getLogger().setLevel(logging.WARNING)
        logging.getLogger("spectf_jax").setLevel(logging.INFO)
        logging.basicConfig(format="%(message)s", force=True)
        gc.freeze()  # Excludes imported modules from garbage collection, to speed up short runs.
        with exit_on_error():
            enable_compilation_cache()
            main(*arguments[1:])

    app.run(call_main, flags_parser=_parse_flags)


def _parse_flags(arguments: list[str]) -> list[str]:
    for flag in ("--config", "--config.model"):
        if flag in arguments[:-1]:
            index = arguments.index(flag)
            arguments[index : index + 2] = ["=".join(arguments[index : index + 2])]
    # The config must be loaded before its overrides are read.
    arguments[1:] = sorted(arguments[1:], key=lambda argument: not argument.startswith("--config="))
    sys.argv = arguments = [_resolve_config_argument(argument) for argument in arguments]
    with exit_on_error():
        _register_models(arguments)
    try:
        with exit_on_error():
            return flags.FLAGS(arguments)
    except (AttributeError, KeyError) as error:
        keys = [
            argument.partition("=")[0] for argument in arguments if argument.startswith("--config.")
        ]
        sys.exit(f"error: the config has no such key ({error.args[0]}) among {', '.join(keys)}.")
    except flags.Error as error:
        sys.exit(f"error: {error}")


def _register_models(arguments: list[str]) -> None:
    """Registers the models in `--config.model`, so that the config has settings to override."""
    for argument in arguments:
        flag, _, names = argument.partition("=")
        if flag == "--config.model":
            for name in names.split(","):
                registry.register_model(name)


def _resolve_config_argument(argument: str) -> str:
    """Resolves a `--config` path against the working directory, then against this package."""
    flag, _, name = argument.partition("=")
    if flag != "--config":
        return argument
    package_directory = Path(__file__).parents[1]
    for path in (Path(name), package_directory / name):
        if path.is_file():
            return f"--config={path}"
    config_names = sorted(
        {p.stem for p in package_directory.glob("configs/*.py")} - {"__init__", "base"}
    )
    sys.exit(f"error: there is no config file {name}. configs/ has {', '.join(config_names)}.")
