"""Base models and transforms that users define outside the package."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import spectf_jax
from spectf_jax import Forecaster, InputError, SpecTFPlus
from tests import helpers
from tests.helpers import DAYS, WEEK

PERIOD = 45


@dataclasses.dataclass(frozen=True)
class LagRepeater(spectf_jax.BaseModel):
    lag: int

    def fit(self, sample, config, seed):
        errors = sample.target - sample.get_features(self)
        return {"scale": np.float32(np.median(np.abs(errors[sample.scored])))}

    def extract_features(self, batch):
        return batch.values[:, -self.lag : batch.horizon - self.lag]

    def predict(self, params, features):
        offsets = 4 * params["scale"] * jnp.asarray(spectf_jax.LEVELS - 0.5)[None, None]
        return spectf_jax.Distribution(features, features[..., None] + offsets)


@dataclasses.dataclass(frozen=True)
class Payday(spectf_jax.RowEffectTransform):
    day: int

    effect_keys = ("size",)

    def fit_state(self, data):
        segments = data.segments
        mask = (segments.panel.times.dt.day == self.day).to_numpy()[segments.rows]
        size = segments.residuals[mask & segments.observed].mean()
        return spectf_jax.TransformState(arrays={"size": np.float32(size)}, effect=size * mask)

    def compute_row_effects(self, arrays, panel):
        return arrays["size"] * (panel.times.dt.day == self.day).to_numpy()


@pytest.fixture(scope="module")
def components():
    return {"members": ["statistical", LagRepeater(PERIOD)], "effects": [Payday(2)]}


@pytest.fixture(scope="module")
def series():
    """A random pattern that repeats, times 1.5 on the second of each month."""
    rng = np.random.default_rng(0)
    frame = helpers.build_daily_frame(np.resize(rng.normal(500, 20, PERIOD), DAYS + WEEK))
    frame["sales"] *= np.where(frame["date"].dt.day == 2, 1.5, 1) * rng.normal(1, 0.004, len(frame))
    return frame


@pytest.fixture(scope="module")
def model(series, components):
    return Forecaster(WEEK, **components).fit(series[:DAYS])


def test_custom_components_are_fitted_weighted_and_explained(model, series):
    np.testing.assert_allclose(model.predict()["SpecTF"], series["sales"][DAYS:], rtol=0.05)
    assert LagRepeater(PERIOD) in model.as_jax()[0].model.members
    effects = model.explain().effects.query("kind == 'Payday' and effect != 0")
    assert effects["date"].tolist() == [pd.Timestamp("2023-03-02")]
    assert effects["effect"].item() == pytest.approx(series["sales"][DAYS + 3] / 3, rel=0.15)


def test_pure_function_includes_custom_components(model):
    apply, params = model.as_jax()
    actual = jax.jit(apply)(params, model.jax_inputs())
    np.testing.assert_allclose(actual[0], model.predict()["SpecTF"], rtol=1e-5)


def test_load_requires_the_custom_objects(model, series, components, tmp_path):
    model.save(tmp_path)
    with pytest.raises(InputError, match=r"your own LagRepeater.*`members`"):
        Forecaster.load(tmp_path)
    loaded = Forecaster.load(tmp_path, **components)
    pd.testing.assert_frame_equal(loaded.predict(series[:DAYS]), model.predict())


def test_members_string_is_parsed_and_validated_in_the_constructor():
    assert Forecaster(WEEK, members="statistical, fusion").members == ("statistical", "fusion")
    with pytest.raises(InputError, match=r"members must be among .* not 'oracle'"):
        Forecaster(WEEK, members="oracle")
    with pytest.raises(InputError, match="name of its own"):
        Forecaster(WEEK, members=[LagRepeater(7), LagRepeater(14)])
    with pytest.raises(InputError, match="published network takes no"):
        Forecaster(WEEK, model="spectf", members="fusion")


def test_the_config_is_saved_with_the_model(series, tmp_path, monkeypatch):
    model = Forecaster(WEEK)
    custom = SpecTFPlus(WEEK, backbone="none", config={"calibration": {"prior_scale": 3.0}})
    monkeypatch.setattr(model, "_create_model", lambda: custom)
    model.fit(series[:DAYS]).save(tmp_path)
    assert Forecaster.load(tmp_path).as_jax()[0].model.config.calibration.prior_scale == 3
