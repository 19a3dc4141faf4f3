"""A model of each released format must reproduce the forecast recorded at its release."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError, SpecTFPlus
from spectf_jax.inference.checkpoint import FORMAT_VERSION
from tests.forecaster.saved import make

NAMES = sorted(path.stem for path in make.DIRECTORY.glob("*.csv"))


def test_every_format_has_a_model():
    assert {int(name.split("_")[1]) for name in NAMES} == set(range(1, FORMAT_VERSION + 1))


def test_format_3_has_a_model_with_each_effect_and_base_model():
    paths = make.DIRECTORY.glob("version_3_*/model.json")
    configs = [json.loads(path.read_text())["config"] for path in paths]
    effects, members = ({x for c in configs for x in c[key]} for key in ("effects", "members"))
    assert effects == set(SpecTFPlus.effects) - {"month_days", "regimes", "weekdays"}
    assert members == {*SpecTFPlus.members, "fusion"} - {"gaussian_process"}


@pytest.mark.parametrize("key", ["arrays", "horizon", "below", "shared_error", "targets"])
def test_a_damaged_key_in_a_format_with_no_checksum_is_refused(key, tmp_path):
    directory = shutil.copytree(make.DIRECTORY / "version_3_idle_advisories", tmp_path / "model")
    path = directory / "model.json"
    path.write_text(path.read_text().replace(f'"{key}"', f'"{key}x"'))
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        Forecaster.load(directory)


@pytest.mark.parametrize("name", NAMES)
def test_saved_model_forecast_is_unchanged_after_load_and_resave(name, encoder, backbone, tmp_path):
    options = {"backbone": backbone} if "backbone" in name else {}
    model = Forecaster.load(make.DIRECTORY / name, encoder=encoder.name, **options)
    actual = make.predict_case(model, name)
    np.testing.assert_allclose(
        actual, make.read_expected_forecast(name), atol=0.2
    )  # One step's noise is 20.
    assert ("(promo) have an effect" in model.remarks[-1]) == ("promo" in name)
    model.save(tmp_path)
    pd.testing.assert_frame_equal(make.predict_case(Forecaster.load(tmp_path), name), actual)
