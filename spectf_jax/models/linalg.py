"""Maps a function that calls LAPACK over a batch."""

import functools
from collections.abc import Callable
from typing import Any

import jax


def map_factorization(function: Callable[..., Any], *arrays: Any) -> Any:
    """Returns `jax.vmap(function)(*arrays)`, computed as a loop on a CPU.

    jaxlib's batched LAPACK kernels block a thread of XLA's pool while they wait for other threads
    of that pool, so one concurrent call for each core deadlocks. Unbatched kernels run inline.
    """
    loop = functools.partial(jax.lax.map, lambda items: function(*items))
    return jax.lax.platform_dependent(*arrays, cpu=lambda *x: loop(x), default=jax.vmap(function))
