"""The contract of `Model`, for the library's models and the baselines."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.runner import registry
from spectf_jax.inference import checkpoint
from spectf_jax.models.interface import apply_network
from tests import helpers

SMALL_SETTINGS = {"width": 16, "heads": 2, "blocks": 1, "prototypes": 8, "head_dim": 4, "epochs": 1}
SMALL_SETTINGS |= {"prior_weight": 0.3, "prior_season": 5, "prior_cycles": 6, "season": 5}
SMALL_SETTINGS |= {"backbone": "none"}
TEXT_MODELS = {"spectf", "spectf_plus", "tats", "mm_tsf", "timexer"}
CUTOFFS = np.array([30, 420])


@pytest.fixture(scope="module")
def dataset(synthetic_dataset):
    return helpers.build_dataset(*synthetic_dataset)


@pytest.mark.parametrize("name", registry.MODELS)
def test_contract(name, dataset, encoder, tmp_path):
    defaults = registry.get_default_settings(name)
    settings = {
        key: (SMALL_SETTINGS | {"encoder": encoder.name}).get(key, x) for key, x in defaults.items()
    }
    model, training = registry.build_model(name, helpers.HORIZON, settings)
    fitted = model.fit(dataset, training, 0).final
    window = fitted.get_runner(dataset).build_batch(CUTOFFS)

    def predict_windows(fitted, dataset):
        return fitted.predict_scaled(dataset, CUTOFFS)

    expected = predict_windows(fitted, dataset)
    assert (expected.shape, expected.dtype) == ((2, helpers.HORIZON), np.float32)

    def sum_forecast(params, history):
        return apply_network(fitted.model, params, window._replace(history=history)).forecast.sum()

    gradients = jax.jit(jax.grad(sum_forecast, (0, 1)))(fitted.params, window.history)
    assert all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert jnp.any(gradients[1])

    is_future = np.arange(len(dataset.splits)) > CUTOFFS[-1]
    panel = dataset.panel.shuffle_notes(
        np.where(is_future, len(is_future), np.arange(len(is_future))), 0
    )
    panel = dataclasses.replace(panel, values=np.where(is_future, 1e6, panel.values))
    np.testing.assert_array_equal(
        predict_windows(fitted, dataclasses.replace(dataset, panel=panel)), expected
    )

    other_text = dataclasses.replace(dataset, embeddings=-dataset.embeddings)
    assert (not np.allclose(predict_windows(fitted, other_text), expected)) == (name in TEXT_MODELS)

    checkpoint.save(tmp_path, fitted, {})
    loaded, _ = checkpoint.load(tmp_path, registry.MODELS.values())
    np.testing.assert_array_equal(predict_windows(loaded, dataset), expected)
