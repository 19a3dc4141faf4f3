"""Compiles the stages of a forecast separately, so that fits and models share their programs."""

from collections.abc import Callable, Hashable
from typing import Any

import jax

from spectf_jax.devices import COMPILER_OPTIONS


def _call_stage(function: Callable[..., Any], static: Hashable, *arguments: Any) -> Any:
    with jax.default_matmul_precision("highest"):
        return function(static, *arguments)


_top_level_stage = jax.jit(_call_stage, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
_nested_stage = jax.jit(_call_stage, static_argnums=(0, 1))  # JAX refuses nested compiler options.


def run_stage(function: Callable[..., Any], static: Hashable, *arguments: Any) -> Any:
    """Returns `function(static, *arguments)`, jitted and at full float32 precision.

    Called eagerly, it runs the stage's own program and leaves the result on the device. Under a
    caller's transformation, the stage becomes part of the caller's program.
    """
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments))
    return (_nested_stage if is_traced else _top_level_stage)(function, static, *arguments)


def run_method(method: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `run_stage` on a bound method of a hashable object."""
    return run_stage(method.__func__, method.__self__, *arguments)  # type: ignore[attr-defined]
