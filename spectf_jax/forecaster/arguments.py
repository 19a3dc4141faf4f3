"""Validates the arguments of `Forecaster`, and resolves their defaults."""

import numbers
import os
from collections.abc import Sequence
from typing import Any

from spectf_jax.errors import InputError, format_option
from spectf_jax.models.catalog import MODELS
from spectf_jax.pretrained.backbone import PRECISIONS
from spectf_jax.tables.options import ReadOptions
from spectf_jax.text.encoder import MULTILINGUAL, EncoderConfig

MAX_HORIZON = 2000


def validate_arguments(
    horizon: int, model: str, precision: str, seed: int, options: ReadOptions
) -> None:
    """Raises `InputError` if an argument is out of range or is not supported by `model`."""
    if not isinstance(horizon, numbers.Integral) or not 1 <= int(horizon) <= MAX_HORIZON:
        raise InputError(f"{format_option('horizon')} must be an integer from 1 to {MAX_HORIZON}.")
    for name, value, allowed in (("model", model, MODELS), ("precision", precision, PRECISIONS)):
        if value not in allowed:
            raise InputError(f"{format_option(name)} must be one of {', '.join(allowed)}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"{format_option('seed')} must be from 0 to {2**32 - 1}.")
    for name in ("known_cols", "past_cols", "holidays"):
        if getattr(options, name) and model == "spectf":
            raise InputError(f"The published network takes no {format_option(name)}.")


def parse_components(value: str | Sequence[Any] | None) -> tuple[Any, ...] | None:
    """Returns `value` as a tuple. A string is split at its commas."""
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    return None if value is None else tuple(value)


def resolve_encoder(
    model: str, encoder: str | os.PathLike[str] | EncoderConfig | None
) -> EncoderConfig:
    """Returns the config of `encoder`, or the default config for `model` if it is None."""
    encoder = encoder or (MULTILINGUAL if model == "spectf_plus" else EncoderConfig())
    return encoder if isinstance(encoder, EncoderConfig) else EncoderConfig(str(encoder))
