import jax
import numpy as np
import pytest

from spectf_jax import InputError, SpecTF
from spectf_jax.data.windows import Split
from spectf_jax.inference import checkpoint
from spectf_jax.models.interface import FittedModel, find_complete_cutoffs
from spectf_jax.training.loop import TrainConfig, init_params, train_network
from tests import helpers

MODEL = SpecTF(8, dim=4, text_dim=8, dropout=0, input_dropout=0, text_dropout=0)


def train_model(config):
    dataset = helpers.build_dataset(*helpers.generate_dataset())
    windows = dataset.build_windows(MODEL.window_shape)
    cutoffs = [
        find_complete_cutoffs(windows, split, 24) for split in (Split.TRAIN, Split.VALIDATION)
    ]
    initial_params = init_params(MODEL, windows.get_inputs(cutoffs[0][:1]), 0)
    result = train_network(MODEL, initial_params, windows, *cutoffs, config, 0)
    forecast = FittedModel(MODEL, result.params, dataset.scaling).predict_scaled(
        dataset, cutoffs[1]
    )
    return result, np.mean((forecast - windows.get_targets(cutoffs[1])[0]) ** 2)


def test_stops_early_and_restores_the_best_weights():
    result, error = train_model(TrainConfig(learning_rate=0.02, epochs=200, patience=4))
    errors = result.validation_errors
    assert len(errors) == np.argmin(errors) + 5
    assert error == pytest.approx(min(errors), rel=1e-4)
    assert error != pytest.approx(errors[-1], rel=1e-4)
    assert result.training_errors[-1] < 0.8 * result.training_errors[0]


def test_four_devices_match_one_also_with_an_indivisible_batch(tmp_path):
    script = """
import sys, jax, numpy as np
from tests.training.test_loop import MODEL, FittedModel, TrainConfig, checkpoint, train_model
from spectf_jax.data.scaling import Scaling
assert jax.local_device_count() == 4
for size in (32, 30):
    configs = [TrainConfig(epochs=3, batch_size=size, devices=count) for count in (1, 4)]
    expected, actual = (train_model(config)[0] for config in configs)
    np.testing.assert_allclose(actual[1:], expected[1:], rtol=1e-4)
    for a, b in zip(jax.tree.leaves(expected.params), jax.tree.leaves(actual.params)):
        np.testing.assert_allclose(a, b, atol=1e-3)
replicated = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "devices"), jax.P())
params = jax.device_put(actual.params, replicated)
checkpoint.save(sys.argv[1], FittedModel(MODEL, params, Scaling(np.zeros(1), np.ones(1))), {})
"""
    result = helpers.run_python(
        "-c", script, tmp_path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4"
    )
    assert result.returncode == 0, result.stderr
    restored = checkpoint.load(tmp_path, [SpecTF])[0].params["series"]["weight"]
    expected = train_model(TrainConfig(epochs=3, batch_size=30))[0].params["series"]["weight"]
    np.testing.assert_allclose(restored, expected, atol=1e-3)


def test_a_nan_loss_raises():
    with pytest.raises(InputError, match="diverged"):
        train_model(TrainConfig(learning_rate=1e30))


def test_a_too_short_series_raises_with_its_length():
    with pytest.raises(InputError, match=r"too short .* 21 values"):
        MODEL.fit(
            helpers.build_dataset(helpers.build_weekly_frame(np.arange(30.0))), TrainConfig(), 0
        )


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"devices": 99}])
def test_an_invalid_setting_is_named_in_the_error(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        TrainConfig(**setting)


def test_training_stays_in_float32_with_x64(x64):
    result, error = train_model(TrainConfig(epochs=4, learning_rate=0.01))
    assert {x.dtype.name for x in jax.tree.leaves(result.params)} == {"float32", "complex64"}
    assert result.training_errors[-1] < result.training_errors[0]
    assert error == pytest.approx(min(result.validation_errors), rel=1e-4)
