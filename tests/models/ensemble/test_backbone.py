"""SpecTF+ with a backbone: its cost, and how a saved model refers to it."""

import itertools
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, InputError, SpecTFPlus, Window
from spectf_jax.pretrained import backbone as backbones
from tests import helpers
from tests.helpers import HORIZON


@pytest.fixture
def loaded_backbone(backbone):
    """The backbone as models share it."""
    return backbones.load_backbone(*backbones.resolve_backbone(backbone, ""), "float32")


@pytest.fixture
def create_forecaster(backbone, encoder):
    settings = {"backbone": backbone, "precision": "float32", "encoder": encoder}
    return lambda **changes: Forecaster(HORIZON, **settings | changes)


@pytest.fixture
def computed_windows(loaded_backbone, monkeypatch):
    """Lists the inputs of every window that reaches the network."""
    windows, original = [], type(loaded_backbone.network).forecast_rows

    def record_windows(network, variables, context, future):
        batch = [
            a.tobytes() + b.tobytes()
            for a, b in zip(np.array(context), np.array(future), strict=True)
        ]
        windows.extend(window for window, _ in itertools.groupby(batch))  # Without padding.
        return original(network, variables, context, future)

    monkeypatch.setattr(type(loaded_backbone.network), "forecast_rows", record_windows)
    return windows


def test_the_module_initialises_and_applies_also_under_jit(backbone):
    model, rng = SpecTFPlus(4, backbone=backbone, precision="float32"), np.random.default_rng(0)

    def draw_normal(*shape):
        return rng.normal(size=(2, *shape)).astype(np.float32)

    ones = np.ones((2, 64), np.float32)
    notes = draw_normal(64, 3), ones, draw_normal(64, 4) / 9
    window = Window(
        draw_normal(64), ones > 0, *notes, draw_normal(68, 1), 9 * ones[:, 0], ones[:, 0]
    )
    variables = jax.jit(model.init)(jax.random.key(0), window)
    assert {"backbone", "weights", "transforms", "learner", "statistical"} <= set(
        variables["params"]
    )
    output = jax.jit(model.apply)(variables, window)
    assert output.forecast.shape == (2, 4)
    assert np.abs(output.forecast).max() < 2
    assert (np.diff(output.quantiles) > 0).all()
    staged = model.apply(variables, window)
    np.testing.assert_allclose(staged.quantiles, output.quantiles, atol=1e-4)


def test_bucketing_skips_padding_and_gives_the_pure_result_for_each_variant(
    loaded_backbone, computed_windows
):
    context = np.random.default_rng(0).normal(size=(5, 1, 128)).astype(np.float32)
    context[1, :, :100], context[3, :, :120] = np.nan, np.nan
    future = np.full((5, 1, HORIZON), np.nan, np.float32)
    variants = [(context, future), (np.exp(context[..., -32:]), future)]
    actual = loaded_backbone.forecast_targets(None, variants, np.array([128, 28, 128, 8, 0]))
    assert len(computed_windows) == 8
    for quantiles, expected in zip(
        actual, loaded_backbone.forecast_targets(None, variants, None), strict=True
    ):
        np.testing.assert_allclose(quantiles[:4], expected[:4], atol=1e-4)
        assert not quantiles[4].any()


def test_a_second_pass_that_only_repeats_the_first_is_left_out(create_forecaster):
    """Values of both signs have no logarithm, so both passes have the same inputs."""
    model = create_forecaster().fit(
        helpers.build_weekly_frame(np.random.default_rng(0).normal(size=30))
    )
    assert "pretrained" in model.remarks[-1]
    assert "pretrained_recent" not in model.remarks[-1]


def test_no_window_is_computed_twice_within_one_evaluation(
    create_forecaster, synthetic_dataset, computed_windows
):
    model = create_forecaster().fit(*synthetic_dataset)
    model.predict(level=80)
    count = len(computed_windows)
    model.predict(quantiles=0.3)
    assert 0 < len(set(computed_windows)) == len(computed_windows) == count
    computed_windows.clear()
    model.text_effect(n_windows=10)
    assert 0 < len(set(computed_windows)) == len(computed_windows)


def test_no_window_is_computed_twice_across_seeds(backbone, synthetic_dataset, computed_windows):
    dataset, model = (
        helpers.build_dataset(*synthetic_dataset),
        SpecTFPlus(HORIZON, backbone=backbone, precision="float32"),
    )
    model.fit(dataset, model.training, 0)
    count = len(computed_windows)
    model.fit(dataset, model.training, 1)
    assert 0 < len(computed_windows) == count


def test_a_fit_spends_no_more_passes_on_more_series(create_forecaster, computed_windows):
    passes = []
    for count in (6, 24):
        frames = (
            helpers.generate_dataset(seed, effect=0)[0].assign(store=seed) for seed in range(count)
        )
        computed_windows.clear()
        create_forecaster().fit(pd.concat(frames))
        passes.append(len(computed_windows))
    assert 0 < passes[1] < 1.2 * passes[0]


@pytest.fixture(scope="module")
def saved_model(backbone, tmp_path_factory):
    """A saved model whose backbone has since moved, and the forecast that it gave."""
    directory, series = (
        tmp_path_factory.mktemp("saved"),
        helpers.build_weekly_frame(50 + np.sin(np.arange(30))),
    )
    shutil.copytree(backbone, directory / "chronos")
    model = Forecaster(2, backbone=directory / "chronos", precision="float32").fit(series)
    assert "pretrained" in model.remarks[-1]
    model.save(directory / "model")
    forecast = model.predict(level=80)
    (directory / "chronos").rename(directory / "moved")
    backbones._read_backbone.cache_clear()
    return directory, series, forecast


def test_a_saved_model_refers_to_the_backbone_and_does_not_hold_it(saved_model):
    manifest = json.loads((saved_model[0] / "model/model.json").read_text())
    assert manifest["config"]["backbone"] == str(saved_model[0] / "chronos")
    assert manifest["config"]["backbone_revision"]
    assert not [name for name in manifest["arrays"] if "backbone" in name or "block" in name]


def test_a_backbone_that_has_moved_is_reported_and_can_be_named(saved_model):
    directory, series, forecast = saved_model
    with pytest.raises(InputError, match="pretrained member cannot be loaded"):
        Forecaster.load(directory / "model").predict(series)
    moved = Forecaster.load(directory / "model", backbone=directory / "moved")
    pd.testing.assert_frame_equal(moved.predict(series, level=80), forecast)


def test_a_fitted_model_cannot_do_without_its_backbone(saved_model):
    with pytest.raises(InputError, match="fit again"):
        Forecaster.load(saved_model[0] / "model", backbone="none")


@pytest.mark.parametrize(
    "setting", [{"members": ("oracle",)}, {"effects": ("moon",)}, {"precision": "int4"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be among"):
        SpecTFPlus(4, **setting)
