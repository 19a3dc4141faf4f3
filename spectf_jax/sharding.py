"""Runs a batched function on each device's shard of the batch."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax.sharding import AbstractMesh, PartitionSpec


def map_over_shards(
    function: Callable[..., Any], static: Hashable, params: Any, batch: Any, batch_ndim: int = 1
) -> Any:
    """Returns `function(static, params, batch)`, under `shard_map` if the arrays are on a mesh.

    `function` then sees only local arrays, so it needs no sharding annotations, and XLA need not
    partition its FFTs. With no mesh, or inside a caller's `shard_map`, it is called directly.

    Args:
        function: Must treat the elements of the batch independently.
        static: A compile-time constant.
        params: A pytree, which is replicated.
        batch: A pytree whose leaves, like those of the result, start with the batch axes.
        batch_ndim: The number of batch axes.
    """
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves((batch, params))]
    mesh = next((x for x in (jax.sharding.get_abstract_mesh(), *meshes) if not x.empty), None)
    if mesh is None or not (mesh.auto_axes or mesh.explicit_axes):
        return function(static, params, batch)
    return _call_sharded(function, static, mesh, batch_ndim, params, batch)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _call_sharded(
    function: Callable[..., Any],
    static: Hashable,
    mesh: AbstractMesh,
    batch_ndim: int,
    params: Any,
    batch: Any,
) -> Any:
    types = [jax.typeof(leaf) for leaf in jax.tree.leaves(batch)]
    # An array's type has its Explicit axes only. Unsharded leaves follow the first sharded one.
    specs = [jax.P(*x.sharding.spec[:batch_ndim]) for x in types]
    spec = next((x for x in specs if any(x)), specs[0])
    if mesh.explicit_axes:
        params = jax.sharding.reshard(params, jax.NamedSharding(mesh, jax.P()))
        batch = jax.sharding.reshard(batch, jax.NamedSharding(mesh, spec))
    if batch_ndim and not any(spec):
        spec = _choose_auto_spec(mesh, types[0].shape[0])
    return jax.shard_map(
        functools.partial(function, static),
        mesh=mesh,
        in_specs=(jax.P(), spec),
        out_specs=spec,
        axis_names={*mesh.auto_axes, *mesh.explicit_axes} if mesh.manual_axes else set(),
        check_vma=False,  # A user's own base model need not declare its varying axes.
    )(params, batch)


def _choose_auto_spec(mesh: AbstractMesh, batch_size: int) -> PartitionSpec:
    """Returns a spec that splits the first axis over the Auto axes that divide `batch_size`."""
    names: list[str] = []
    for name in mesh.auto_axes:
        if batch_size % math.prod(mesh.shape[x] for x in (*names, name)) == 0:
            names.append(name)
    return jax.P(tuple(names) or None)
