import functools
import pickle
import re

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

from spectf_jax import Chronos2, Forecaster, SpecTF, Window
from spectf_jax.forecaster.pure import PureForecast
from spectf_jax.models.distribution import Distribution
from spectf_jax.training.loop import init_params
from tests import helpers
from tests.forecaster.saved import make
from tests.forecaster.sharded_calls import apply_chronos

QUANTILE_LEVELS = [0.1, 0.5, 0.975]


@pytest.fixture(scope="module")
def pure(encoder, backbone):
    """The pure function of a model with all component types, and the output of `predict`."""
    options = {"encoder": encoder, "backbone": backbone, "precision": "float32"}
    model = Forecaster(helpers.HORIZON, known_cols="promo", **options)
    model.fit(**make.build_tables("notes_events_promo_categories_gaps"))
    apply, params = model.as_jax(QUANTILE_LEVELS)
    assert {"inputs", "events", "notes"} <= set(apply.model.effects)
    assert "backbone" in params
    frame = model.predict(quantiles=QUANTILE_LEVELS).filter(like="SpecTF")
    return apply, params, model.jax_inputs(), frame.to_numpy()


def stack_outputs(forecast):
    return np.concatenate([forecast.mean[..., None], forecast.quantiles], axis=-1)


def test_matches_predict_under_jit_and_vmap(pure):
    apply, params, inputs, expected = pure
    for function in (apply, jax.vmap(apply, (None, 0))):
        actual = stack_outputs(jax.jit(function)(params, inputs))
        np.testing.assert_allclose(actual, expected[None], rtol=1e-5)


def test_returns_the_mean_under_scan(fitted_forecaster):
    apply, params = fitted_forecaster.as_jax()
    actual = jax.lax.scan(
        lambda _, row: (None, apply(params, row)), None, fitted_forecaster.jax_inputs()
    )[1]
    np.testing.assert_allclose(actual[0], fitted_forecaster.predict()["SpecTF"], rtol=1e-5)


@pytest.mark.slow
def test_gradients_are_finite_and_match_finite_differences(pure):
    apply, params, inputs, _ = pure

    def sum_outputs(params, history):
        actual = apply(params, inputs._replace(window=inputs.window._replace(history=history)))
        return actual.mean.sum() + actual.quantiles[..., 0].sum()

    history = inputs.window.history
    with_gradients = jax.jit(jax.value_and_grad(sum_outputs, (0, 1)))
    param_gradients, history_gradient = with_gradients(params, history)[1]
    assert all(
        jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((param_gradients, history_gradient))
    )
    assert any(leaf.any() for leaf in jax.tree.leaves(param_gradients["backbone"]))
    perturbation = jnp.zeros_like(history).at[0, -1].set(0.02)
    above, below = (with_gradients(params, history + x)[0] for x in (perturbation, -perturbation))
    assert float(history_gradient[0, -1]) == pytest.approx(float(above - below) / 0.04, rel=0.1)


def test_a_sharded_batch_gives_the_unsharded_result(pure, backbone, tmp_path):
    apply, params, inputs, _ = pure
    random = np.random.default_rng(0)
    inputs = jax.tree.map(lambda x: np.repeat(x, 8, axis=0), inputs)
    history = random.normal(inputs.window.history, 0.3).astype(np.float32)
    inputs = inputs._replace(window=inputs.window._replace(history=history))
    # Single windows reuse the program that another test compiles.
    windows = [jax.tree.map(lambda x, i=i: x[i : i + 1], inputs) for i in range(8)]
    outputs = [jax.jit(apply)(params, window) for window in windows]
    expected = jax.tree.map(lambda *x: np.concatenate(x), *outputs)
    cases = [(apply, params, inputs, expected, ["auto"])]  # SpecTF+ is slow to compile.

    network = SpecTF(helpers.HORIZON, inputs.window.text.shape[1], dim=2, text_dim=2)
    network = network.clone(prior_season=history.shape[1])  # Gives it the same window shape.
    spectf_inputs = inputs._replace(window=Window(*inputs.window[:8]))
    spectf_params = init_params(network, spectf_inputs.window, 0)
    chronos, variables = Chronos2.from_pretrained(backbone)
    rows = history[:, :80].reshape(8, 2, 40), np.full((8, 2, 5), np.nan, np.float32)
    for function, *arguments in [
        (PureForecast(network, apply.feature_dims, None), spectf_params, spectf_inputs),
        (functools.partial(apply_chronos, chronos), variables, rows),
    ]:
        expected = jax.jit(function)(*arguments)
        cases.append((function, *arguments, expected, ["auto", "explicit", "manual"]))

    path = tmp_path / "cases.pickle"
    path.write_bytes(pickle.dumps(jax.device_get(cases)))
    result = helpers.run_python(
        "-m", "tests.forecaster.sharded_calls", path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4"
    )
    assert result.returncode == 0, result.stderr


def test_exports_for_any_batch_and_every_platform(pure):
    apply, params, inputs, expected = pure
    shapes = jax.export.symbolic_args_specs(inputs, "batch, ...")
    unflatten = jax.tree.structure(inputs).unflatten
    function = jax.jit(lambda *arrays: tuple(apply(params, unflatten(arrays))))
    exported = jax.export.export(function, platforms=["cpu", "cuda", "tpu"])(
        *jax.tree.leaves(shapes)
    )
    assert not re.search(r"[x<]f64>", exported.mlir_module())
    tiled_inputs = [jnp.repeat(array, 3, axis=0) for array in jax.tree.leaves(inputs)]
    result = Distribution(*jax.export.deserialize(exported.serialize()).call(*tiled_inputs))
    np.testing.assert_allclose(stack_outputs(result), [expected] * 3, rtol=1e-5)


def test_shape_error_names_the_array(pure):
    apply, params, inputs, _ = pure
    short = inputs.window._replace(history=inputs.window.history[:, 1:])
    with pytest.raises(ValueError, match=r"Expected history of shape \(1, 512\), got \(1, 511\)"):
        apply(params, inputs._replace(window=short))


def test_import_has_no_side_effects_or_optional_dependencies():
    script = """
import sys, jax
options = dict(jax.config.values)
from spectf_jax import *
assert all(jax.config.values[name] == value for name, value in options.items())
jax.config.update("jax_num_cpu_devices", 3)  # Refused once a backend has started.
assert not {"transformers", "matplotlib", "spectf_jax.statements"} & set(sys.modules)
"""
    result = helpers.run_python("-c", script)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
