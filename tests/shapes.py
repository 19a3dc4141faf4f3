"""Checks the jaxtyping annotations of a function's arrays, also inside named tuples."""

import functools
import operator
import types
import typing

import beartype
import jaxtyping


def check_shapes(function):
    """Returns `function` with run-time checks of shapes and dtypes. mypy checks other types."""
    function.__annotations__ = {
        name: _select_array_hints(x) for name, x in function.__annotations__.items()
    }
    return beartype.beartype(function)


def _select_array_hints(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, map(_select_array_hints, arguments))
    if origin is tuple and ... not in arguments:
        return tuple[tuple(map(_select_array_hints, arguments))]
    if origin is not None or not isinstance(hint, type):
        return object
    if issubclass(hint, tuple) and hasattr(hint, "_fields"):
        return _select_array_hints(tuple[tuple(hint.__annotations__.values())])
    return hint if issubclass(hint, jaxtyping.AbstractArray | types.NoneType) else object
