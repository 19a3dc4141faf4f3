import json
import shutil

import jax
import numpy as np
import pytest

from experiments.benchmarks import parity
from spectf_jax import Chronos2, InputError
from tests.helpers import export_module

CONTEXT = np.random.default_rng(0).normal(5, 2, size=(2, 3, 40)).astype(np.float32)


def build_nan_future(horizon, context=CONTEXT):
    return np.full((*context.shape[:2], horizon), np.nan, np.float32)


@pytest.fixture(scope="module")
def tiny_model(backbone):
    return Chronos2.from_pretrained(backbone)


@pytest.fixture(scope="module")
def run_forecast(tiny_model):
    network, variables = tiny_model
    return lambda context, future: np.asarray(network.apply(variables, context, future))


@pytest.mark.slow
def test_matches_pytorch_alone_and_padded_in_a_batch(parity_dir):
    errors = parity.measure_chronos_errors(parity_dir / "chronos2.npz")
    assert len(errors) == 8
    assert max(errors.values()) < 1e-3, errors


@pytest.mark.parametrize("rows", [1, 3])
def test_eager_stages_equal_one_jitted_program(tiny_model, run_forecast, rows):
    network, variables = tiny_model
    context = CONTEXT[:, :rows]
    expected = jax.jit(network.apply)(variables, context, build_nan_future(5, context))
    assert expected.shape == (2, rows, 5, 21)
    np.testing.assert_allclose(
        run_forecast(context, build_nan_future(5, context)), expected, atol=1e-4
    )


def test_rows_attend_only_within_their_group(run_forecast):
    changed = CONTEXT.copy()
    changed[0, 1] = CONTEXT[0, 1, ::-1]
    before, after = (
        run_forecast(CONTEXT, build_nan_future(5)),
        run_forecast(changed, build_nan_future(5)),
    )
    np.testing.assert_array_equal(after[1], before[1])
    assert np.abs(after[0, 0] - before[0, 0]).max() > 0.01


def test_a_future_covariate_changes_the_forecast_of_the_target(run_forecast):
    future = build_nan_future(5)
    future[:, 2] = 50
    assert (
        np.abs(run_forecast(CONTEXT, future) - run_forecast(CONTEXT, build_nan_future(5)))[
            :, 0
        ].max()
        > 0.01
    )


def test_empty_rows_change_nothing(run_forecast):
    padded = np.where(np.arange(3)[None, :, None] == 0, CONTEXT, np.nan)
    expected = run_forecast(CONTEXT[:, :1], build_nan_future(5)[:, :1])
    np.testing.assert_allclose(
        run_forecast(padded, build_nan_future(5))[:, :1], expected, atol=1e-4
    )


def test_is_equivariant_to_scale_and_shift(run_forecast):
    expected = run_forecast(CONTEXT, build_nan_future(5)) * 1000 - 7
    np.testing.assert_allclose(
        run_forecast(CONTEXT * 1000 - 7, build_nan_future(5)), expected, atol=0.1
    )


def test_a_long_horizon_pools_the_continuations_of_nine_decile_paths(tiny_model, run_forecast):
    pass_length, levels = tiny_model[0].longest_future, np.array(tiny_model[0].levels)
    future = build_nan_future(pass_length + 5)
    future[:, 2] = 3
    actual, first = run_forecast(CONTEXT, future), run_forecast(CONTEXT, future[..., :pass_length])
    np.testing.assert_allclose(actual[:, :, :pass_length], first, atol=1e-4)
    continuations = []
    for decile in np.moveaxis(np.sort(first)[..., 2:-2:2], -1, 0):
        path = np.concatenate([CONTEXT, decile], axis=-1)
        path[:, 2, -pass_length:] = 3
        continuations.append(run_forecast(path, future[..., pass_length:]))
    masses = np.outer([0.15, *[0.1] * 7, 0.15], np.diff([0, *(levels[1:] + levels[:-1]) / 2, 1]))
    samples = np.concatenate(continuations, axis=-1)[..., None, :]
    cdf = ((samples <= actual[:, :, pass_length:, :, None]) * masses.ravel()).sum(axis=-1)
    np.testing.assert_allclose(cdf, np.broadcast_to(levels, cdf.shape), atol=0.005)
    np.testing.assert_allclose(
        jax.jit(tiny_model[0].apply)(tiny_model[1], CONTEXT, future), actual, atol=1e-3
    )


def test_bfloat16_stays_near_float32(backbone, run_forecast):
    network, variables = Chronos2.from_pretrained(backbone, precision="bfloat16")
    error = np.abs(
        network.apply(variables, CONTEXT, build_nan_future(5))
        - run_forecast(CONTEXT, build_nan_future(5))
    )
    assert 0 < error.max() < 0.2


def test_a_constant_row_has_finite_gradients(tiny_model):
    network, variables = tiny_model
    context = np.where(np.arange(40) % 7, np.float32(3), np.nan)[None, None]
    compute_gradient = jax.grad(
        lambda context: network.apply(variables, context, build_nan_future(5, context)).sum()
    )
    assert np.isfinite(jax.jit(compute_gradient)(context)).all()


@pytest.mark.parametrize("rows", [1, 3])
def test_the_published_size_lowers_for_gpu_and_tpu(rows):
    network, inputs = Chronos2(blocks=2), (CONTEXT[:, :rows], build_nan_future(5)[:, :rows])
    export_module(network.apply, jax.eval_shape(network.init, jax.random.key(0), *inputs), *inputs)


def test_another_kind_of_model_is_refused(backbone, encoder, tmp_path):
    directory = shutil.copytree(backbone, tmp_path / "model")
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"dense_act_fn": "gelu"}))
    for name in (str(directory), encoder.name):
        with pytest.raises(InputError, match="does not have the form of Chronos-2"):
            Chronos2.from_pretrained(name)
