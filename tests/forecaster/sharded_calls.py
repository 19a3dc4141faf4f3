"""Calls pickled pure functions on sharded batches. test_pure.py runs it with 4 CPU devices."""

import pickle
import sys
from pathlib import Path

import jax
import numpy as np


def check_sharded_calls(function, params, batch, expected, executed_modes):
    """Lowers `function` in each mode, and compares it with `expected` in `executed_modes`."""
    auto_mesh = jax.sharding.Mesh(jax.devices(), "batch")
    explicit_mesh = jax.make_mesh((4,), ("batch",), axis_types=(jax.sharding.AxisType.Explicit,))
    spec = jax.P("batch")
    manual_function = jax.shard_map(
        function, mesh=explicit_mesh, in_specs=(jax.P(), spec), out_specs=spec
    )
    modes = {
        "auto": (auto_mesh, function),
        "explicit": (explicit_mesh, function),
        "manual": (explicit_mesh, manual_function),
    }
    for mode, (mesh, mode_function) in modes.items():
        sharding = jax.NamedSharding(mesh, spec)
        arguments = params, jax.device_put(batch, sharding)
        lowered = jax.jit(mode_function).lower(*arguments)
        if mode not in executed_modes:
            continue
        compiled = lowered.compile({"xla_backend_optimization_level": 0})
        assert "all-gather" not in compiled.as_text(), mode
        outputs = jax.tree.leaves(compiled(*arguments))
        for actual, reference in zip(outputs, jax.tree.leaves(expected), strict=True):
            assert actual.sharding.is_equivalent_to(sharding, actual.ndim), mode
            np.testing.assert_allclose(actual, reference, rtol=1e-4, atol=1e-4, err_msg=mode)


def apply_chronos(network, variables, rows):
    return network.apply(variables, *rows)


if __name__ == "__main__":
    for case in pickle.loads(Path(sys.argv[1]).read_bytes()):
        check_sharded_calls(*case)
