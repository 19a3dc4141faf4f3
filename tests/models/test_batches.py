import jax
import numpy as np
import pandas as pd

from spectf_jax import Chronos2, Forecaster
from spectf_jax.models.batches import map_batches
from spectf_jax.models.ensemble.runner import EnsembleRunner
from tests import helpers


def test_batches_have_one_size_and_results_are_in_order():
    sizes = set()

    def double_batch(batch):
        sizes.add(len(batch))
        return {"twice": 2 * batch}

    assert map_batches(double_batch, np.arange(301))["twice"].tolist() == list(range(0, 602, 2))
    assert len(sizes) == 1


def build_stores(count):
    noise = np.random.default_rng(0).normal(size=(count, 30))
    return pd.concat(
        helpers.build_weekly_frame(50 + n + row).assign(store=n) for n, row in enumerate(noise)
    )


def forecast_on_all_devices(directory):
    """Writes a saved model's forecast, and checks where its stages ran."""
    devices = {"network": set(), "ensemble": set()}

    def record_devices(cls, method, name):
        original = getattr(cls, method)

        def call_and_record(*arguments, **options):
            result = original(*arguments, **options)
            for leaf in jax.tree.leaves(result if name == "ensemble" else arguments[1]):
                devices[name] |= leaf.devices()
            return result

        setattr(cls, method, call_and_record)

    record_devices(Chronos2, "forecast_rows", "network")
    record_devices(EnsembleRunner, "run_batch", "ensemble")
    model = Forecaster.load(f"{directory}/model")
    model.predict(build_stores(75), level=80).to_csv(f"{directory}/out.csv")
    assert [len(device_set) for device_set in devices.values()] == [4, 4], devices


def test_four_devices_match_one_on_uneven_batches(backbone, tmp_path):
    model = Forecaster(2, backbone=backbone, precision="float32").fit(build_stores(1))
    model.save(tmp_path / "model")
    script = f"from tests.models.test_batches import *; forecast_on_all_devices({str(tmp_path)!r})"
    result = helpers.run_python("-c", script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
    assert result.returncode == 0, result.stderr
    expected = model.predict(build_stores(75), level=80).filter(like="SpecTF")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv")[list(expected)], expected, rtol=1e-5
    )
